"""load.py SCALE: works the supervisor hard, and prints each wrong verdict and the supervisor's memory as JSON."""

import json
import os
import socket
import sys

from raw import outcome

scale = int(sys.argv[1])


def in_parallel(count, work):
    """How many of the processes found a wrong verdict."""
    pids = [os.fork() or os._exit(0 if work(index) else 1) for index in range(count)]
    return sum(os.waitpid(pid, 0)[1] != 0 for pid in pids)


def is_labelled():
    return outcome(lambda: os.close(os.open("kept/file", os.O_WRONLY))) == "EPERM"


def touch(path, flags=os.O_RDONLY):
    os.close(os.open(path, flags))


def operations(index):
    if index % 2:
        touch("vault.key")
    for round in range(scale * 156):
        touch("raw.py")
        if round % 100 == 0 and is_labelled() != bool(index % 2):
            return False
    return True


def storm(index, depth=5):
    if index == 0 and depth == 3:
        touch("vault.key")
    if depth == 0:
        return is_labelled() == storm.expected
    if depth == 3:
        storm.expected = index == 0
    return in_parallel(2, lambda child: storm(child, depth - 1)) == 0


def label_files(_):
    touch("vault.key")
    for number in range(scale * 1000):
        touch(f"many/{number}", os.O_WRONLY | os.O_CREAT)
    return True


def read_labelled_file(index):
    touch(f"many/{index * (scale * 1000 - 1) // 15}")
    return is_labelled()


def churn(_):
    """Leaves a labelled process, pipe, socket and file behind, all of which are gone."""

    def once(_):
        ends = os.pipe(), socket.socketpair()
        touch("vault.key")
        touch("scratch", os.O_WRONLY | os.O_CREAT)
        os.unlink("scratch")
        return ends

    return sum(in_parallel(1, once) for _ in range(scale * 30)) == 0


def resident_mib():
    return int(open(f"/proc/{os.getppid()}/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20


os.mkdir("many")
wrong = {
    "operations": in_parallel(64, operations),
    "fork storm": sum(in_parallel(4, storm) for _ in range(scale)),
    "labelled files": in_parallel(1, label_files) + in_parallel(16, read_labelled_file),
    "churn": 0,
}
memory = []
for _ in range(10):
    wrong["churn"] += in_parallel(1, churn)
    memory.append(resident_mib())
print(json.dumps({"wrong": {**wrong, "this process": is_labelled()}, "memoryMiB": memory}))
