"""Trapped calls under a stream of signals whose handlers lack SA_RESTART. Prints the same as without actplane."""

import ctypes
import fcntl
import os
import queue
import random
import signal
import socket
import struct
import threading
import time

from raw import ARM64, checked, in_child, libc, outcome

ROUNDS = 40
random.seed(1)


def on_each(number):
    signal.signal(number, lambda *_: None)


def start_timer():
    signal.setitimer(signal.ITIMER_REAL, random.uniform(0.00001, 0.0003))


def failures(ask_for_signal=start_timer):
    """Each round gets one signal. The C library is called directly, since Python would try again after EINTR."""
    name = f"d{threading.get_native_id()}".encode()
    near, far = socket.socketpair(type=socket.SOCK_DGRAM)
    room, length = ctypes.create_string_buffer(128), ctypes.c_int(128)
    calls = [
        lambda: ask_for_signal() or 0,
        lambda: libc.mkdir(name, 0o777),
        lambda: libc.rmdir(name),
        lambda: libc.close(checked(libc.open(b"/dev/null", os.O_WRONLY))),
        lambda: min(libc.umask(0o022), 0),
        lambda: libc.send(near.fileno(), b"x", 1, 0) - 1,
        lambda: libc.recvfrom(far.fileno(), room, 1, 0, room, ctypes.byref(length)) - 1,
    ]
    return {outcome(lambda: checked(call())) for _ in range(ROUNDS) for call in calls}


def under_a_timer():
    on_each(signal.SIGALRM)
    return failures()


def in_a_forked_child():
    on_each(signal.SIGALRM)
    return in_child(failures)


def in_threads_old_and_new():
    go, found, asking = threading.Event(), [], queue.SimpleQueue()

    def work():
        go.wait()
        found.append(failures(lambda: asking.put(threading.get_native_id())))

    threads = [threading.Thread(target=work) for _ in range(2)]
    threads[0].start()
    on_each(signal.SIGUSR1)
    threads[1].start()
    go.set()
    for _ in range(2 * ROUNDS):
        libc.tgkill(os.getpid(), asking.get(), signal.SIGUSR1)
    for each in threads:
        each.join()
    return found


def sent_by_a_child(number):
    on_each(number)
    parent, (reader, writer) = os.getpid(), os.pipe()
    if (child := os.fork()) == 0:
        while os.read(reader, 1):
            os.kill(parent, number)
    found = failures(lambda: os.write(writer, b"x") - 1)
    os.kill(child, signal.SIGKILL)
    return found


def after_a_stop():
    reader, writer = os.pipe()
    on_each(signal.SIGALRM)
    if (child := os.fork()) == 0:
        os.kill(os.getpid(), signal.SIGSTOP)
        os._exit(os.write(writer, str(failures()).encode()))
    stopped = os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1])
    os.kill(child, signal.SIGCONT)
    return stopped, os.read(reader, 99)


def calls_that_wait():
    os.mkfifo(fifo := f"fifo{os.getpid()}".encode())
    lock = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
    holder, waiter = (os.open("locked", os.O_RDWR | os.O_CREAT) for _ in range(2))
    fcntl.flock(holder, fcntl.LOCK_EX)
    fcntl.fcntl(holder, fcntl.F_OFD_SETLK, lock)
    server, pair, pipe = socket.create_server(("127.0.0.1", 0)), socket.socketpair(), os.pipe()
    room, length = ctypes.create_string_buffer(128), ctypes.c_int(128)
    calls = [
        lambda: libc.read(pipe[0], room, 1),
        lambda: libc.open(fifo, os.O_RDONLY),
        lambda: libc.accept(server.fileno(), None, None),
        lambda: libc.recvfrom(pair[0].fileno(), room, 1, 0, room, ctypes.byref(length)),
        lambda: libc.flock(waiter, fcntl.LOCK_EX),
        lambda: libc.fcntl(waiter, fcntl.F_OFD_SETLKW, lock),
    ]
    on_each(signal.SIGALRM)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    return [outcome(lambda: checked(call())) for call in calls]


def a_long_write():
    """The reader sends a signal that is ignored before each piece that it takes."""
    on_each(signal.SIGALRM)
    data, (reader, writer) = random.randbytes(1 << 19), os.pipe()
    if (child := os.fork()) == 0:
        os.close(writer)
        taken = b""
        while piece := os.kill(os.getppid(), signal.SIGWINCH) or os.read(reader, 1 << 16):
            taken += piece
        os._exit(taken != data)
    written = os.write(writer, data)
    os.close(writer)
    return written, os.waitpid(child, 0)[1]


def debugged():
    """Children that inherit a handler can still be traced: at their own wish, and while they wait in a trapped call."""
    on_each(signal.SIGALRM)
    traceme, seize = 0, 0x4206
    server = socket.create_server(("127.0.0.1", 0))
    if (child := os.fork()) == 0:
        os._exit(len(server.accept()[0].recv(9)))
    time.sleep(0.1)
    seized = outcome(lambda: checked(libc.ptrace(seize, child, None, None)))
    socket.create_connection(server.getsockname()).send(b"four")
    return in_child(lambda: checked(libc.ptrace(traceme, 0, None, None))), seized, os.waitpid(child, 0)[1] >> 8


def untraced_after_exec():
    on_each(signal.SIGALRM)
    if os.fork() == 0:
        os.execvp("grep", ["grep", "TracerPid", "/proc/self/status"])
    return os.wait()[1]


cases = [under_a_timer, in_a_forked_child, in_threads_old_and_new, after_a_stop, calls_that_wait, debugged, untraced_after_exec]
for each in cases + ([] if ARM64 else [a_long_write]):
    print(each.__name__, in_child(each), flush=True)
for number in signal.SIGTERM, signal.SIGINT, signal.SIGRTMIN + 3:
    print("signal", int(number), in_child(lambda: sent_by_a_child(number)))
