"""Prints the outcome of many calls that the supervisor makes for a process. Each must be as it is without one."""

import array
import fcntl
import itertools
import os
import pty
import resource
import signal
import socket
import stat
import struct
import sys
import threading
import time

from raw import CWD, EMPTY_PATH, checked, in_child, libc, openat2, outcome, syscall

PATHS = """file file/ file/x folder folder/ folder/. folder/.. missing missing/ missing/x link link/ to-folder to-folder/
to-folder/../file dangling dangling/ loop closed/x unreadable . / /proc/self/cwd/file""".split() + ["", "x" * 256, "x/" * 2048]
FLAGS = [os.O_RDONLY, os.O_WRONLY, os.O_RDWR | os.O_CREAT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, os.O_NOFOLLOW]
FLAGS += [os.O_CREAT | os.O_NOFOLLOW, os.O_WRONLY | os.O_APPEND | os.O_TRUNC, os.O_TMPFILE | os.O_RDWR]
folders = itertools.count()


def show(name, action):
    print(name, outcome(action), flush=True)


def in_new_tree(action):
    """The outcome of an action on a small tree, and the tree afterwards."""
    top = f"{home}/{next(folders)}"
    os.makedirs(f"{top}/folder")
    os.chdir(top)
    os.mkdir("closed", 0)
    for name, mode in ("file", 0o666), ("unreadable", 0):
        os.close(os.open(name, os.O_CREAT, mode))
    for name, text in ("link", "file"), ("to-folder", "folder"), ("dangling", "missing"), ("loop", "loop"):
        os.symlink(text, name)
    result = outcome(action)
    os.chdir(top)
    return result, [f"{each.name}:{each.stat(follow_symlinks=False).st_mode:o}" for each in sorted(os.scandir(), key=str)]


def describe(fd):
    flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK)
    facts = fd, flags, os.get_inheritable(fd), stat.filemode(os.fstat(fd).st_mode)
    os.close(fd)
    return facts


def paths():
    actions = {f"open {flags:o}": lambda path, flags=flags: describe(os.open(path, flags)) for flags in FLAGS}
    actions |= {each.__name__: each for each in (os.mkdir, os.rmdir, os.unlink, os.mkfifo)}
    actions |= {
        "symlink": lambda path: os.symlink("x", path),
        "link from": lambda path: os.link(path, "new", follow_symlinks=False),
        "link to": lambda path: os.link("file", path),
        "rename from": lambda path: os.rename(path, "new"),
        "rename to": lambda path: os.rename("file", path),
        "rename folder to": lambda path: os.rename("folder", path),
        "exchange": lambda path: syscall("renameat2", CWD, b"file", CWD, path.encode(), 2),
        "no replace": lambda path: syscall("renameat2", CWD, b"file", CWD, path.encode(), 1),
        "truncate": lambda path: os.truncate(path, 0),
        "exec": lambda path: os.execv(path, ["x"]),
    }
    for (name, action), path in itertools.product(actions.items(), PATHS):
        print(name, path[:20], in_new_tree(lambda: action(path)))
    for path in "file", "link", "dangling", "missing", "file/":
        for follow in True, False:
            print("utime", path, in_new_tree(lambda: (os.utime(path, (1, 2), follow_symlinks=follow), os.lstat(path).st_mtime == 2)))
            print("chown", path, in_new_tree(lambda: os.chown(path, os.getuid(), -1, follow_symlinks=follow)))
        print("chmod", path, in_new_tree(lambda: os.chmod(path, 0o751)))
    inside = ["/file", "../file", "link", "folder/../file", "dangling", "/proc/self/cwd/file", "/dev/null"]
    for path, resolve, flags in itertools.product(inside, (0, 1, 2, 4, 8, 16, 24), (os.O_RDONLY, os.O_PATH, os.O_CREAT)):
        if not (flags == os.O_CREAT and resolve < 8 and path in ("/file", "../file")):
            print("openat2", path, resolve, flags, in_new_tree(lambda: describe(openat2(CWD, path, flags, resolve))))


def surroundings():
    os.umask(0o027)
    print("umask", in_new_tree(lambda: (open("new", "w").close(), os.mkdir("made"), socket.socket(socket.AF_UNIX).bind("s"))))
    show("self", lambda: int(open("/proc/self/stat").read().split()[0]) == os.getpid())
    show("self by a link", lambda: open("/proc/mounts").read() == open(f"/proc/{os.getpid()}/mounts").read())
    thread = threading.Thread(target=show, args=("thread-self", lambda: int(open("/proc/thread-self/stat").read().split()[0]) == threading.get_native_id()))
    thread.start()
    thread.join()
    reader, writer = os.pipe()
    show("/dev/fd", lambda: (open(f"/dev/fd/{writer}", "w").write("x"), os.read(reader, 1)))
    show("a closed descriptor", lambda: os.open("x", os.O_RDONLY, dir_fd=99))
    show("a bad pointer", lambda: checked(libc.open(None, 0)))
    show("no terminal", lambda: open("/dev/tty"))
    print("out of descriptors", in_child(lambda: (resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)), open("/dev/null"))))
    pid, terminal = pty.fork()
    if pid == 0:
        os.closerange(0, 3)
        os._exit(os.write(os.open("/dev/tty", os.O_WRONLY), b"own terminal"))
    print(os.waitpid(pid, 0)[1], os.read(terminal, 99))
    name = os.ttyname(os.openpty()[1])
    print("taking a terminal", in_child(lambda: (os.setsid(), os.tcgetpgrp(os.open(name, os.O_RDWR)) == os.getpid())))
    show("unreadable while written", lambda: describe(os.open("placeholder", os.O_WRONLY | os.O_CREAT, 0)))


class Alarm(Exception):
    pass


def interrupt(name, action):
    def ring(*_):
        raise Alarm

    signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        show(name, action)
    except Alarm:
        print(name, "interrupted")


def later(action):
    threading.Timer(0.1, action).start()


def waiting():
    os.mkfifo("fifo")
    show("no reader", lambda: os.open("fifo", os.O_WRONLY | os.O_NONBLOCK))
    interrupt("no writer", lambda: open("fifo"))
    show("still no reader", lambda: os.open("fifo", os.O_WRONLY | os.O_NONBLOCK))
    later(lambda: open("fifo", "w").write("through"))
    show("fifo", lambda: open("fifo").read())
    server = socket.create_server(("127.0.0.1", 0))
    interrupt("no client", server.accept)
    later(lambda: socket.create_connection(server.getsockname()).send(b"hello"))
    peer, (host, _) = server.accept()
    print(host, peer.recv(9), peer.getblocking(), os.get_blocking(server.fileno()))
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 50_000))
    show("timeout", server.accept)
    address = server.getsockname()
    server.close()
    show("refused", lambda: socket.socket().connect(address))


def unix_sockets():
    server = socket.socket(socket.AF_UNIX)
    server.bind("./server")
    server.listen(0)
    first, second = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    first.connect("server")
    print(server.getsockname(), first.getpeername())
    later(server.accept)
    show("full backlog", lambda: second.connect("server"))
    for path in "server", "fifo", "missing/x":
        show(f"bind {path}", lambda: socket.socket(socket.AF_UNIX).bind(path))
        show(f"connect {path}", lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect(path))
    near, far = socket.socketpair()
    received = []
    drain = threading.Thread(target=lambda: (time.sleep(0.1), received.append(far.recv(2_000_000, socket.MSG_WAITALL))))
    drain.start()
    show("a large message", lambda: near.sendmsg([b"a" * 999_999, b"", b"b" * 1_000_001]))
    drain.join()
    print(received == [b"a" * 999_999 + b"b" * 1_000_001])
    reader, writer = os.pipe()
    near.sendmsg([b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [writer]))])
    os.write(socket.recv_fds(far, 1, 1)[1][0], b"passed")
    print(os.read(reader, 9))


def out_of_descriptors():
    server = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(server.getsockname())
    with open("precious", "w") as file:
        file.write("kept")

    def attempts():
        last = os.dup(0)
        resource.setrlimit(resource.RLIMIT_NOFILE, (last + 1, last + 1))
        failed = [outcome(each) for each in (lambda: open("precious", "w"), lambda: open("unborn", "x"), server.accept)]
        os.close(0)
        return failed, os.open("born", os.O_CREAT)

    print("EMFILE", in_child(attempts), open("precious").read(), os.path.exists("unborn"))
    server.settimeout(5)
    show("the connection still waits", lambda: server.accept()[1] == client.getsockname())


def closing():
    """A copy that the supervisor had not yet closed would show in some of the rounds."""
    other, server = os.open("lock", os.O_RDWR | os.O_CREAT), socket.create_server(("127.0.0.1", 0))
    whole_file = lambda kind: struct.pack("hhqqi", kind, 0, 0, 0, 0)
    os.mkfifo("stream")
    reader = os.open("stream", os.O_RDONLY | os.O_NONBLOCK)

    def whole_lock():
        with open("lock") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(other, fcntl.LOCK_UN)

    def range_lock():
        with open("lock", "a") as held:
            fcntl.fcntl(held, fcntl.F_OFD_SETLKW, whole_file(fcntl.F_WRLCK))
        return fcntl.fcntl(other, fcntl.F_OFD_GETLK, whole_file(fcntl.F_WRLCK))[0] == fcntl.F_UNLCK

    def sent():
        near, far = socket.socketpair()
        near.sendmsg([b"x"])
        near.close()
        return far.recv(1), far.recv(1, socket.MSG_DONTWAIT)

    def accepted():
        client = socket.create_connection(server.getsockname())
        os.close(server._accept()[0])
        return client.recv(1, socket.MSG_DONTWAIT)

    def fifo():
        os.close(os.open("stream", os.O_WRONLY | os.O_NONBLOCK))
        return os.read(reader, 1)

    for each in whole_lock, range_lock, sent, accepted, fifo:
        print(each.__name__, {outcome(each) for _ in range(50)})


def leases():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
    with open("leased", "w") as file:
        file.write("#!/bin/true")
    os.chmod("leased", 0o755)
    actions = {
        "open": lambda: os.close(os.open("leased", os.O_WRONLY)),
        "exec": lambda: os.execv("leased", ["leased"]),
        "truncate": lambda: os.truncate("leased", 0),
    }
    for name, action in actions.items():
        held = os.open("leased", os.O_RDONLY)
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        if (child := os.fork()) == 0:
            os.close(held)
            os._exit(action() or 0)
        signal.sigwait([signal.SIGIO])
        show("beside a lease", lambda: os.open("leased", os.O_WRONLY | os.O_NONBLOCK))
        signal.sigtimedwait([signal.SIGIO], 0)
        print(name, "still waits", os.waitpid(child, os.WNOHANG))
        os.close(held)
        print(name, "went on", os.waitpid(child, 0)[1])


def newer_flags():
    only_regular, only_check = 1 << 32, 0x10000
    for path, flags in itertools.product(("file", "folder", "link", "missing", "/dev/null"), FLAGS[:5]):
        print("regular", path, flags, in_new_tree(lambda: describe(openat2(CWD, path, flags | only_regular))))
    os.chdir(home)
    for path in "/bin/false", "0/file", "missing":
        show(f"check {path}", lambda: syscall("execveat", CWD, path.encode(), None, None, only_check))
    show("times by descriptor", lambda: syscall("utimensat", os.open("0/file", os.O_RDONLY), None, None, EMPTY_PATH))

    def truncations():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
        os.truncate("0/file", 500)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        return [(outcome(lambda: os.truncate("0/file", size)), signal.sigpending()) for size in (400, 50, 100, 101)]

    def path_beside_a_thread():
        threading.Thread(target=time.sleep, args=(9,)).start()
        return os.fstat(openat2(CWD, "0/file", os.O_PATH)).st_size

    print("file size limit", in_child(truncations), in_child(path_beside_a_thread))


def sandboxes():
    def landlocked():
        ruleset = syscall("landlock_create_ruleset", struct.pack("Q", 1 << 1 | 1 << 8), 8, 0)
        syscall("landlock_add_rule", ruleset, 1, struct.pack("=Qi", 1 << 1 | 1 << 8, os.open("0", os.O_PATH)), 0)
        checked(libc.prctl(38, 1, 0, 0, 0))
        syscall("landlock_restrict_self", ruleset, 0)
        return [in_child(lambda: open(path, "w").close()) for path in ("0/inside", "outside", "1/file")]

    def landlocked_thread():
        inside = []
        thread = threading.Thread(target=lambda: inside.extend(landlocked()))
        thread.start()
        thread.join()
        return inside, outcome(lambda: open("outside", "w").close())

    def as_root_of_a_namespace():
        uid = os.getuid()
        checked(libc.unshare(0x10000000 | 0x20000 | 0x40000000))
        for name, text in ("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {uid} 1"):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        checked(libc.mount(b"0/folder", b"0/folder", None, 0x1000, None))
        checked(libc.mount(None, b"0/folder", None, 0x1021, None))
        actions = [
            lambda: open("0/unreadable").read(),
            lambda: os.chown("0/file", 0, 0),
            lambda: open("0/folder/x", "w"),
            lambda: os.rename("0/folder", "0/moved"),
            lambda: open("/proc/sys/net/ipv4/ip_default_ttl", "w").write("9"),
            lambda: (os.chroot("0"), os.chdir("/"), open("../../link").read(), os.symlink("/file", "abs"), open("abs").read()),
        ]
        return [outcome(action) for action in actions]

    print("landlock", in_child(landlocked))
    print("landlock on one thread", in_child(landlocked_thread))
    print("namespace", in_child(as_root_of_a_namespace))


home = os.path.abspath(sys.argv[1])
os.mkdir(home)
for part in paths, surroundings, waiting, unix_sockets, out_of_descriptors, closing, leases, newer_flags, sandboxes:
    os.chdir(home)
    part()
