"""Each way of seeing or inheriting a thread's processors, straight after the opens that have it pinned."""

import os
import re
import subprocess
import sys
import threading
import time

from raw import in_child

ALL = os.sched_getaffinity(0)
# Reading this again makes no trapped call, so it alone shows a pin.
status = os.open("/proc/self/status", os.O_RDONLY)


def listed(text):
    return re.search(rb"Cpus_allowed_list:\t(.*)", text)[1].decode()


def untrapped():
    return listed(os.pread(status, 8192, 0))


def burst():
    for _ in range(10):
        os.close(os.open("written", os.O_WRONLY | os.O_CREAT))


def after_each_burst(look):
    found = set()
    for _ in range(10):
        burst()
        found.add(str(look()))
    return sorted(found)


def in_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(os.sched_getaffinity(0)))
    thread.start()
    thread.join()
    return found


def after_a_while():
    burst()
    deadline = time.monotonic() + 60
    while untrapped() != UNPINNED and time.monotonic() < deadline:
        time.sleep(0.01)
    return untrapped()


def own_choice(processor):
    burst()
    os.sched_setaffinity(0, {processor})
    found = after_each_burst(lambda: os.sched_getaffinity(0))
    os.sched_setaffinity(0, ALL)
    return found


UNPINNED = untrapped()
if sys.argv[1] == "governed":
    assert any(each.isdigit() for each in after_each_burst(untrapped)), "it was never pinned"
print("asked", after_each_burst(lambda: os.sched_getaffinity(0)))
print("status", after_each_burst(lambda: listed(open("/proc/self/status", "rb").read())))
print("fork", after_each_burst(lambda: in_child(lambda: os.sched_getaffinity(0))))
print("vfork", after_each_burst(lambda: subprocess.check_output("nproc")))
print("thread", after_each_burst(in_thread))
print("idle", after_a_while())
print("own choice", [own_choice(each) for each in (min(ALL), max(ALL))], flush=True)
burst()
os.execvp("nproc", ["nproc"])
