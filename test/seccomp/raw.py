"""System calls that Python does not wrap, for the scripts beside this one."""

import ctypes
import errno
import os
import platform
import struct

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
ARM64 = platform.machine() == "aarch64"
CWD = -100
EMPTY_PATH = 0x1000
NUMBERS = {
    "io_uring_setup": 425,
    "pidfd_getfd": 438,
    "clone3": 435,
    "openat2": 437,
    "fchmodat2": 452,
    "setxattrat": 463,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
    "renameat2": 276 if ARM64 else 316,
    "execveat": 281 if ARM64 else 322,
    "open_by_handle_at": 265 if ARM64 else 304,
    "utimensat": 88 if ARM64 else 280,
    "seccomp": 277 if ARM64 else 317,
    "clone": 220 if ARM64 else 56,
}


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(name, *arguments):
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return checked(libc.syscall(ctypes.c_long(NUMBERS[name]), *wide))


def openat2(folder, path, flags, resolve=0, mode=0):
    how = bytearray(struct.pack("QQQ", flags, mode, resolve))
    return syscall("openat2", folder, path.encode(), (ctypes.c_char * 24).from_buffer(how), 24)


def outcome(action):
    """What the action returns, or the name of its errno."""
    try:
        return action()
    except OSError as error:
        return errno.errorcode.get(error.errno, repr(error))


def in_child(action):
    """The text of the action's outcome, in a process of its own."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.write(writer, str(outcome(action)).encode())
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as answer:
        text = answer.read()
    return text or f"status {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}"
