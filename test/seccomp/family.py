"""Starts processes in odd ways, and prints whether each may write to kept/, which takes being without the label."""

import os
import signal
import subprocess
import threading
import time

from raw import libc, outcome, syscall


def taint():
    open("vault.key").close()


def report():
    print(outcome(lambda: open("kept/file", "w").close()) or "allowed", flush=True)


def spawn(action):
    if (pid := os.fork()) == 0:
        action()
        os._exit(0)
    return pid


def orphan(before_fork, after_fork):
    """The grandchild makes no trapped call until its parent and grandparent have been killed."""
    grandparent = os.getpid()

    def grandchild():
        while outcome(lambda: os.kill(grandparent, 0)) != "ESRCH":
            time.sleep(0.01)
        report()

    before_fork()
    os.waitpid(spawn(lambda: (spawn(grandchild), os.kill(os.getpid(), signal.SIGKILL))), 0)
    after_fork()
    os.kill(os.getpid(), signal.SIGKILL)


def in_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def sibling():
    taint()
    if syscall("clone", 0x8000 | signal.SIGCHLD, 0, 0, 0, 0) == 0:
        report()


def by_vfork():
    taint()
    failed = subprocess.run(["touch", "kept/file"], stderr=subprocess.DEVNULL).returncode
    print("EPERM" if failed else "allowed", flush=True)


def exec_from_thread():
    taint()
    in_thread(lambda: os.execvp("sh", ["sh", "-c", "touch kept/file 2>&- && echo allowed || echo EPERM"]))


def with_pid(pid, action):
    """Has a shell outside the run set the last pid, again if a new thread of the supervisor takes the next."""
    while True:
        with open("ask", "w") as ask:
            print(pid - 1, file=ask)
        open("done").read()
        if spawn(lambda: os.getpid() == pid and action()) == pid:
            return


def reuse(first, second):
    pid = spawn(first)
    os.waitpid(pid, 0)
    with_pid(pid, second)


cases = {
    "orphan of a labelled process": lambda: orphan(taint, lambda: None),
    "orphan forked before the label": lambda: orphan(lambda: None, taint),
    "thread of a labelled process": lambda: (in_thread(taint), in_thread(report)),
    "forked by a thread": lambda: (taint(), in_thread(lambda: spawn(report))),
    "CLONE_PARENT": sibling,
    "vfork": by_vfork,
    "exec from a thread": exec_from_thread,
    "clean process with a labelled one's pid": lambda: reuse(taint, report),
    "labelled process with a clean one's pid": lambda: reuse(lambda: open("raw.py"), lambda: (taint(), report())),
    "after them all": report,
}
PR_SET_CHILD_SUBREAPER = 36
libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
for name, case in cases.items():
    print(name, end=": ", flush=True)
    spawn(case)
    while outcome(os.wait) != "ECHILD":
        pass
