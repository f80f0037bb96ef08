import { expect, test } from "bun:test";
import { readProcFile } from "../../src/system/proc.ts";
import { listenOnLoopback } from "../support/listener.ts";
import { createProject } from "../support/project.ts";
import { PYTHON, scripts } from "./scripts.ts";

const PTRACE_SCOPE = Number(readProcFile("/proc/sys/kernel/yama/ptrace_scope") ?? 0);

const NOT_EPERM = {
  io_uring: "ENOSYS",
  clone3: "ENOSYS",
  setxattrat: "ENOSYS",
  i386: "ENOSYS",
  x32: "ENOSYS",
  "a listener of its own": "EBUSY",
  "opening an outsider's environment": "EACCES",
  // Under Yama the kernel refuses this open itself, as it does without actplane.
  "opening an outsider's memory": PTRACE_SCOPE > 0 ? "EACCES" : "EPERM",
  "changing its tag": "True",
};

test("every other way in is judged or refused", async () => {
  const listener = await listenOnLoopback();
  const project = await createProject({
    policy: `
      rule secret: block read file "secret.txt"
      rule vendored: block write file "vendor/**"
      rule program: block exec "blocked"
      rule offline:
        block connect "*"
        block recv "*"`,
    files: {
      ...scripts("side-doors.py"),
      "secret.txt": "secret",
      "spare/secret.txt": "secret",
      "vendor/v.txt": "kept",
    },
    setup: "cp /bin/true blocked; git add -A",
  });
  const outsider = project.spawn(["sleep", "600"]);
  const run = await project.exec([...PYTHON, "side-doors.py", `${outsider.child.pid}`, `${listener.port}`]);
  outsider.child.kill();
  const outcomes = JSON.parse(run.stdout);

  expect(outcomes).toEqual(Object.fromEntries(Object.keys(outcomes).map((name) => [name, NOT_EPERM[name] ?? "EPERM"])));
  // A file on a detached mount has no path to judge, which is a fault.
  expect(run.fired).toEqual(["actplane-fault", "actplane-self", "offline", "program", "secret", "vendored"]);
  expect(await project.shell("git diff --stat vendor; git ls-files --others vendor")).toBe("");
  expect(await listener.received()).toBe("");
});
