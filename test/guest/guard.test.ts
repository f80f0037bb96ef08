import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { NR } from "../../src/system/syscalls.ts";
import { createProject } from "../support/project.ts";

const PRELUDE = `
raw() { eperm "
libc = ctypes.CDLL(None, use_errno=True)
def call(number, *arguments):
    result = libc.syscall(number, *(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0: raise OSError(ctypes.get_errno(), 'system call')
    return result
$1"; }
group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)`;

test("a run as root cannot leave its domain, or touch the engine, its supervisors or an outside process", async () => {
  const project = await createProject({ policy: 'rule vendored: block write file "vendor/**"' });
  const outsider = project.spawn(["sleep", "600"]).child.pid;
  const run = await project.steps(`${PRELUDE}
    helper=$(pgrep --parent $PPID --full engine-helper)
    denied 'echo $$ >/sys/fs/cgroup/cgroup.procs'
    denied 'mkdir $group/mine'
    denied 'rm /sys/fs/bpf/actplane/*/links/file_open'
    denied 'mv /sys/fs/bpf/actplane /sys/fs/bpf/moved'
    raw 'call(${NR.bpf}, 11, ctypes.create_string_buffer(128), 128)'
    raw 'os._exit(3 if call(${NR.clone3}, (ctypes.c_uint64 * 11)(1 << 33, 0, 0, 0, 17, 0, 0, 0, 0, 0, os.open("/sys/fs/cgroup", 0)), 88) else 0)'

    denied 'kill -STOP $PPID'
    denied 'kill -KILL $helper'
    denied 'prlimit --pid $PPID --fsize=0'
    allowed 'kill -0 $PPID'
    allowed 'py "
import fcntl
ours, theirs = os.pipe()
for command, value in (fcntl.F_SETOWN, $helper), (fcntl.F_SETSIG, 9), (fcntl.F_SETFL, os.O_ASYNC): fcntl.fcntl(ours, command, value)
os.write(theirs, bytes(1))"'

    raw 'call(${NR.ptrace}, 0x4206, ${outsider}, 0, 0)'
    # ps and pgrep try these on every process, so the denial is not reported. Root outside the run can open them.
    for file in mem environ; do
      fails_with 'Permission denied' ": </proc/${outsider}/$file"
      outside ": </proc/${outsider}/$file"
    done
    eperm 'import fcntl, termios; fcntl.ioctl(os.openpty()[1], termios.TIOCSTI, b"x")'

    mkdir merged
    allowed 'unshare -m -U --keep-caps -c mount -t tmpfs none merged'
    denied ': >vendor/x'`);
  const guarded = run.violations.filter(({ rule }) => rule === "actplane-self").map(({ op }) => op);
  expect(guarded).toEqual(expect.arrayContaining(["tamper", "signal", "type"]));
  expect(run.fired).toEqual(["actplane-self", "vendored"]);
});

test("ordinary work with processes raises no alarm", async () => {
  const project = await createProject({ policy: 'rule vendored: block write file "vendor/**"' });
  const outsider = project.spawn(["sleep", "600"]).child.pid;
  const run = await project.steps(`
    allowed 'ps axe >/dev/null; cat /proc/${outsider}/{stat,status,cmdline} >/dev/null; cat /sys/fs/cgroup/cgroup.procs'
    allowed 'sleep 600 & cat /proc/$!/environ; : </proc/$!/mem; kill $!'
    allowed 'kill ${outsider}'
    allowed 'kill -CONT -1 || true'`);
  expect(run.fired).toEqual([]);
});
