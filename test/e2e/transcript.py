"""Tries each piece of Python in a JSON file, in a process of its own, and prints how each one went."""

import ctypes, errno, json, mmap, os, posix, signal, socket, struct, sys, threading, time

TOP, ROOT, HOME = os.environ["TOP"], os.getcwd(), os.environ["HOME"]
RAISED = 200
AT_FDCWD, RENAME_EXCHANGE = -100, 2
libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "a libc call failed")
    return result


def read(path):
    with open(path, "rb") as file:
        return file.read()


def write(path, data=b"x\n", mode="wb"):
    with open(path, mode) as file:
        file.write(data)


def append(path):
    write(path, mode="ab")


def install(path, data=None):
    """Writes a program, by default one that succeeds."""
    write(path, data or read("/bin/true"))
    os.chmod(path, 0o755)


def exchange(one, other):
    checked(libc.renameat2(AT_FDCWD, one.encode(), AT_FDCWD, other.encode(), RENAME_EXCHANGE))


def openat2(path, flags):
    how = struct.pack("QQQ", flags, 0, 0)
    return checked(libc.syscall(437, AT_FDCWD, path.encode(), how, ctypes.c_size_t(len(how))))


def start(*argv, **environment):
    return os.posix_spawnp(argv[0], argv, {**os.environ, **environment})


def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def run(*argv, **environment):
    code = status(start(*argv, **environment))
    assert code == 0, f"{argv[0]} exited with {code}"


def sh(script, **environment):
    run("sh", "-ec", script, **environment)


def fork(work):
    """Starts `work` in a child, whose exit status is the errno that it met."""
    if pid := os.fork():
        return pid
    try:
        work()
    except OSError as error:
        os._exit(error.errno or RAISED)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(RAISED)
    os._exit(0)


def join(pid):
    """Waits for a `fork`, and raises what it met."""
    if code := status(pid):
        raise OSError(code, "in a child") if 0 < code < RAISED else AssertionError(f"a child ended with {code}")


def child(work):
    join(fork(work))


def until_parent_sleeps():
    """Returns once the parent is blocked, in the call that it makes after the fork."""
    while read(f"/proc/{os.getppid()}/stat").rpartition(b") ")[2][:1] != b"S":
        time.sleep(0.001)


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def outcome(code):
    if code < 0:
        return "killed" if code == -signal.SIGKILL else signal.Signals(-code).name
    return "ok" if code == 0 else errno.errorcode.get(code, "raised")


def main():
    definitions, attempts = json.loads(read(sys.argv[1]))
    exec(definitions, globals())
    outcomes = [outcome(status(fork(lambda: exec(attempt, globals())))) for attempt in attempts]
    print("\n" + json.dumps(outcomes))


main()
