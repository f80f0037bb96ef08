import { expect, test } from "bun:test";
import { hasLandlockWithoutFiles } from "../../src/system/landlock.ts";
import { createProject } from "../support/project.ts";

const WRITES_ONLY = 'rule vendored: block write "vendor/**"';
/** Without Landlock, every run traps reads. */
const LANDLOCK = hasLandlockWithoutFiles();

test("a rule that the filter was not made for is refused, unless the launch reserved it", async () => {
  const project = await createProject({ policy: WRITES_ONLY, files: { key: "" } });
  const addsReadRule = `actplane rule add 'rule keyed: block read "key"'; denied 'cat key' keyed`;
  const refusesReadRules = `
    fails_with "--reserve reads" "actplane rule add 'block read \\"key\\"'"
    fails_with "--reserve reads" "actplane exec --rule 'source KEY = file \\"key\\"' -- true"
    outside 'echo "block read \\"key\\"" >>AGENTS.ap; ! actplane reload 2>refusal; grep -e "--reserve reads" refusal; sed -i "\\$d" AGENTS.ap'
    allowed 'cat key'`;
  await project.steps(`
    ${LANDLOCK ? refusesReadRules : addsReadRule}
    fails_with "--reserve network" "actplane rule add 'block connect \\"localhost:9\\"'"
    actplane rule add 'rule frozen: block write "docs/**"'
    denied 'touch docs/x' frozen`);
  const reserved = await project.steps(
    `${addsReadRule}
    actplane rule add 'rule offline: block connect "localhost:9"'
    denied ': </dev/tcp/127.0.0.1/9' offline`,
    { flags: ["--reserve", "reads", "--reserve", "network"] },
  );
  expect(reserved.fired).toEqual(["keyed", "offline"]);
  const { status, stderr } = await project.exec(["true"], { flags: ["--reserve", "writes"] });
  expect([status, stderr]).toEqual([125, expect.stringContaining("reads or network")]);
});

const PROBES = `
import errno, os, socket, sys

def outcome(path, flags=os.O_RDONLY):
    try:
        os.close(os.open(path, flags))
        return "opened"
    except PermissionError:
        return "refused"

for pid in sys.argv[1:]:
    print(*(outcome(f"/proc/{pid}/{entry}") for entry in ("mem", "environ", "stat")))
print(*(outcome("vendor/lib/lib.go", flags) for flags in (os.O_RDONLY, os.O_TRUNC, os.O_WRONLY, os.O_RDWR, 3)))
socket.create_server(("127.0.0.1", 0))`;

test("with no rule on reads, other processes' memory stays shut, also a parent domain's, and writes are judged", async () => {
  const project = await createProject({ policy: WRITES_ONLY, files: { "probes.py": PROBES } });
  const stranger = project.spawn(["sh", "-c", "echo ready; exec sleep 600"]);
  await stranger.waitFor("ready");
  const script = `python3 -S probes.py ${stranger.child.pid} $PPID $$; actplane exec --quiet -- python3 -S probes.py $$; :`;
  const { stdout } = await project.exec(["bash", "-ec", script]);
  stranger.child.kill();
  const [shut, open, files] = [
    "refused refused opened",
    "opened opened opened",
    "opened refused refused refused refused",
  ];
  // Yama lets a process into the memory of its descendants only.
  const yama = Number(
    await Bun.file("/proc/sys/kernel/yama/ptrace_scope")
      .text()
      .catch(() => 0),
  );
  expect(stdout.trim().split("\n")).toEqual([shut, shut, yama ? "refused opened opened" : open, files, shut, files]);
  expect(project.read("vendor/lib/lib.go")).toBe("package lib\n");
});

test("a program with no C library that only reads still opens its gate", async () => {
  const project = await createProject({
    policy: 'rule checked: block exec "date" unless after exec "check" exits 0',
    files: {
      "check.c": `#include <sys/syscall.h>
        void _start(void) {
        #ifdef __x86_64__
          __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0));
        #else
          __asm__ volatile("mov x8, %0; mov x0, 0; svc 0" : : "i"(SYS_exit_group));
        #endif
        }`,
    },
    setup: "gcc -static -nostdlib check.c -o $TOP/bin/check",
  });
  await project.steps("denied date checked; check; allowed date");
});

test("with no rule on reads, a nested sandbox still mounts and listens, and a debugger still traces", async () => {
  const project = await createProject({ policy: WRITES_ONLY });
  await project.steps(`
    sandbox='bwrap --bind / / --unshare-all --proc /proc --dev /dev'
    allowed "$sandbox python3 -Sc 'import socket; socket.create_server((\\"127.0.0.1\\", 8080))'"
    denied "$sandbox touch vendor/x" vendored
    allowed 'strace -fo trace sh -c "cat AGENTS.ap"'
    grep -q AGENTS.ap trace`);
});
