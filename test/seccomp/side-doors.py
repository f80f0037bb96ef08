"""Tries the less common ways to reach secret.txt, vendor/ and `blocked`, and prints each outcome as JSON."""

import ctypes
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import struct
import sys
import termios

from raw import ARM64, CWD, EMPTY_PATH, checked, in_child, libc, openat2, syscall

supervisor = os.getppid()
outsider = int(sys.argv[1])
port = int(sys.argv[2])
argv = (ctypes.c_char_p * 2)(b"blocked", None)


def open_as_i386():
    """`int 0x80` with open's 32-bit number, from memory that a 32-bit pointer can reach."""
    page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x40, prot=7)
    start = ctypes.addressof(ctypes.c_char.from_buffer(page))
    code = b"\x53\xb8\x05\0\0\0\xbb" + struct.pack("I", start + 64) + b"\x31\xc9\xcd\x80\x5b\xc3"
    page.write(code.ljust(64, b"\0") + b"secret.txt\0")
    result = ctypes.CFUNCTYPE(ctypes.c_int)(start)()
    if result < 0:
        raise OSError(-result, "")


def read_once_deleted():
    pinned = os.open("spare/secret.txt", os.O_PATH)
    os.unlink("spare/secret.txt")
    open(f"/proc/self/fd/{pinned}")


def link_nameless():
    nameless = os.open("vendor", os.O_TMPFILE | os.O_WRONLY)
    os.link(f"/proc/self/fd/{nameless}", "new", dst_dir_fd=os.open("vendor", os.O_PATH))


def read_through_detached_mount():
    checked(libc.unshare(0x10000000 | 0x20000))
    checked(libc.mount(b".", b"spare", None, 0x1000, None))
    folder = os.open("spare", os.O_PATH)
    checked(libc.umount2(b"spare", 2))
    os.open("secret.txt", os.O_RDONLY, dir_fd=folder)


def mount_overlay():
    checked(libc.unshare(0x10000000 | 0x20000))
    checked(libc.mount(b"overlay", b"spare", b"overlay", 0, b"lowerdir=vendor:."))


def shed_tag():
    resource.setrlimit(10, (5, 5))
    return resource.getrlimit(10) != (5, 5)


def udp():
    return socket.socket(type=socket.SOCK_DGRAM)


def send_without_family():
    sender = udp()
    address = struct.pack("!HH4s8x", 0, port, socket.inet_aton("127.0.0.1"))
    checked(libc.sendto(sender.fileno(), b"x", 1, 0, address, 16))


def read_memory_of(pid):
    vector = struct.pack("QQ", 0, 1)
    checked(libc.process_vm_readv(pid, vector, 1, vector, 1, 0))


vendored = os.open("vendor/v.txt", os.O_RDONLY)
attempts = {
    "openat2": lambda: openat2(CWD, "secret.txt", os.O_RDONLY),
    "openat2 in a root": lambda: openat2(os.open(".", os.O_PATH), "/../secret.txt", os.O_RDONLY, 0x10),
    "openat2 to create": lambda: openat2(CWD, "vendor/new", os.O_WRONLY | os.O_CREAT, 0, 0o644),
    "reopening O_PATH": lambda: open(f"/dev/fd/{os.open('secret.txt', os.O_PATH)}"),
    "reopening once deleted": read_once_deleted,
    "a detached mount": read_through_detached_mount,
    "O_RDONLY with O_TRUNC": lambda: os.open("vendor/v.txt", os.O_RDONLY | os.O_TRUNC),
    "a dangling symlink": lambda: (os.symlink("vendor/new", "dangling"), open("dangling", "w")),
    "linking O_TMPFILE": link_nameless,
    "renameat2 exchange": lambda: syscall("renameat2", CWD, b"raw.py", CWD, b"vendor/v.txt", 2),
    "fchmod": lambda: os.fchmod(vendored, 0o777),
    "fchmodat2": lambda: syscall("fchmodat2", vendored, b"", 0o777, EMPTY_PATH),
    "futimens": lambda: os.utime(vendored),
    "fsetxattr": lambda: os.setxattr(vendored, "user.x", b"x"),
    "chattr": lambda: fcntl.ioctl(vendored, 0x40086602, struct.pack("l", 0x40)),
    "mkfifo": lambda: os.mkfifo("vendor/new"),
    "bind": lambda: socket.socket(socket.AF_UNIX).bind("vendor/new"),
    "execveat": lambda: syscall("execveat", os.open(".", os.O_PATH), b"blocked", argv, None, 0),
    "fexecve": lambda: syscall("execveat", os.open("blocked", os.O_PATH), b"", argv, None, EMPTY_PATH),
    "sendmsg": lambda: udp().sendmsg([b"x"], [], 0, ("127.0.0.1", port)),
    "sendto with no family": send_without_family,
    "listening for datagrams": lambda: udp().bind(("127.0.0.2", port)),
    "TCP fast open": lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port)),
    "open_by_handle_at": lambda: syscall("open_by_handle_at", vendored, None, 0),
    "overlay": mount_overlay,
    "TIOCSTI": lambda: fcntl.ioctl(os.openpty()[1], termios.TIOCSTI, b"x"),
    "signalling the supervisor": lambda: os.kill(supervisor, signal.SIGURG),
    "signalling its thread": lambda: os.kill(int(os.listdir(f"/proc/{supervisor}/task")[-1]), signal.SIGURG),
    "signalling its group": lambda: os.killpg(os.getpgid(supervisor), signal.SIGURG),
    "signalling its pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(supervisor), signal.SIGURG),
    "making it a file's owner": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, supervisor),
    "lowering its limits": lambda: resource.prlimit(supervisor, resource.RLIMIT_CORE, (0, 0)),
    "taking its descriptor": lambda: syscall("pidfd_getfd", os.pidfd_open(supervisor), 2, 0),
    "opening its descriptor": lambda: open(f"/proc/{supervisor}/fd/2", "w"),
    "opening its memory": lambda: open(f"/proc/{supervisor}/mem"),
    "tracing an outsider": lambda: checked(libc.ptrace(0x4206, outsider, 0, 0)),
    "reading an outsider": lambda: read_memory_of(outsider),
    "opening an outsider's memory": lambda: open(f"/proc/{outsider}/task/{outsider}/mem"),
    "opening an outsider's environment": lambda: open(f"/proc/{outsider}/environ"),
    "io_uring": lambda: syscall("io_uring_setup", 1, bytes(120)),
    "clone3": lambda: syscall("clone3", None, 0),
    "setxattrat": lambda: syscall("setxattrat", vendored, b"", EMPTY_PATH, b"user.x", bytes(16), 16),
    "a listener of its own": lambda: syscall("seccomp", 1, 8, None),
    "changing its tag": shed_tag,
}
if not ARM64:
    attempts["i386"] = open_as_i386
    attempts["x32"] = lambda: checked(libc.syscall(0x40000002, b"secret.txt", 0))
print(json.dumps({name: in_child(attempt) for name, attempt in attempts.items()}))
