"""Prints the modes of files that are made after each way of changing a umask."""

import itertools
import os
import signal
import sys
import threading

from raw import in_child, syscall

CLONE_FS = 0x200
numbers = itertools.count()


def new_mode():
    made = os.open(f"{sys.argv[1]}-{os.getpid()}-{next(numbers)}", os.O_WRONLY | os.O_CREAT, 0o666)
    return f"{os.fstat(made).st_mode & 0o777:o}"


def under(mask):
    os.umask(mask)
    return new_mode()


def set_by_thread():
    before = under(0o077)
    thread = threading.Thread(target=os.umask, args=[0o027])
    thread.start()
    thread.join()
    return f"{before} {new_mode()}"


def set_by_sharer():
    before = under(0o022)
    if (pid := syscall("clone", CLONE_FS | signal.SIGCHLD, 0, 0, 0, 0)) == 0:
        os.umask(0o077)
        os._exit(0)
    os.waitpid(pid, 0)
    return f"{before} {new_mode()}"


print("own", under(0o077), under(0o022), under(0))
print("thread", in_child(set_by_thread))
print("shared", in_child(set_by_sharer))
os.umask(0o027)
print("child", in_child(new_mode))
