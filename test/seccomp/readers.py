"""Two threads read ordinary files until the supervisor's reader threads answer them. Each check is then made in between."""

import errno, glob, os, re, subprocess, threading
from concurrent.futures import ThreadPoolExecutor

LAUNCHER = os.getppid()
for index in range(50):
    with open(f"work/{index}", "w") as file:
        file.write(str(index))
WORK = os.open("work", os.O_DIRECTORY)


def read(path, **where):
    try:
        fd = os.open(path, os.O_RDONLY, **where)
    except OSError as error:
        return errno.errorcode[error.errno]
    assert os.get_blocking(fd) and not os.get_inheritable(fd)
    text = os.read(fd, 100).decode()
    os.close(fd)
    return text


def wakes_of_readers():
    statuses = [open(path).read() for path in glob.glob(f"/proc/{LAUNCHER}/task/*/status")]
    readers = [status for status in statuses if status.startswith("Name:\treader\n")]
    return sum(int(count) for status in readers for count in re.findall(r"ctxt_switches:\t(\d+)", status))


def search(barrier, then):
    for _ in range(4):
        barrier.wait()
        for index in range(50):
            assert read(f"work/{index}") == read(f"../project/work/{index}") == read(str(index), dir_fd=WORK) == str(index)
            assert read(f"work/{index}.missing") == "ENOENT"
    barrier.wait()
    return then()


def amid_reads(check, threads=ThreadPoolExecutor(2)):
    """The result of `check`, made right after reads that the readers answered."""
    while True:
        before, barrier = wakes_of_readers(), threading.Barrier(2)
        results = [threads.submit(search, barrier, then) for then in (check, lambda: None)]
        result, _ = [each.result() for each in results]
        if wakes_of_readers() > before + 100 or len(os.sched_getaffinity(0)) == 1:
            return result


def may_publish():
    try:
        open("public", "w").close()
        return True
    except PermissionError:
        return False


assert amid_reads(lambda: read("work/0/x")) == "ENOTDIR"
assert amid_reads(lambda: read("/proc/self/stat")).startswith(f"{os.getpid()} ")
assert amid_reads(lambda: read("own-stat")).startswith(f"{os.getpid()} ")
assert amid_reads(lambda: read("private.pem")) == "EPERM"
assert amid_reads(lambda: read("decoy")) == "EPERM"

# A rule that depends on a gate, which is closed and then opened by a read.
assert amid_reads(lambda: read("answers")) == "EPERM"
assert amid_reads(lambda: read("guide")) == "guide"
assert amid_reads(lambda: read("answers")) == "answers"
os.utime("guide")
assert amid_reads(lambda: read("answers")) == "EPERM"

# A rule that is added meanwhile.
subprocess.run(["actplane", "rule", "add", 'rule late: block read "later"'], check=True)
assert amid_reads(lambda: read("later")) == "EPERM"

# A file that no pattern names, and that has a label only because of what was written to it.
subprocess.run(["cp", "vault.key", "copy"], check=True)
assert amid_reads(may_publish)
assert amid_reads(lambda: read("copy")) == "key"
assert not may_publish()
print("done")
