import { expect, test } from "bun:test";
import { spawnSync } from "node:child_process";
import { createProject } from "../support/project.ts";
import { compare, PYTHON, scripts, WATCHFUL_POLICY } from "./scripts.ts";

test("a thread that shares the supervisor's processor neither sees that nor passes it on", async () => {
  const project = await createProject({ policy: WATCHFUL_POLICY, files: scripts("processors.py") });
  const printed = await compare(project, (name) => [...PYTHON, "processors.py", name]);
  expect(printed).toEndWith(await project.shell("nproc"));
});

test.skipIf(spawnSync("chrt", ["--fifo", "1", "true"]).status !== 0 || process.getuid() !== 0)(
  "a real-time thread is not pinned, since it could keep the supervisor from running",
  async () => {
    const script = `
import os, re, time
status = os.open("/proc/self/status", os.O_RDONLY)
open("pid", "w").write(f"{os.getpid()}\\n")
while os.sched_getscheduler(0) != os.SCHED_FIFO: time.sleep(0.01)
processors = lambda: re.search(rb"Cpus_allowed:.*", os.pread(status, 8192, 0))[0]
os.sched_getaffinity(0)
seen = {processors()}
for _ in range(100):
    os.close(os.open("written", os.O_WRONLY | os.O_CREAT))
    seen.add(processors())
print(len(seen))`;
    const project = await createProject({ policy: WATCHFUL_POLICY });
    const { finished } = project.start([...PYTHON, "-c", script]);
    await project.shell("until [ -s pid ]; do sleep 0.01; done; chrt --fifo --pid 1 $(<pid)", { ordinaryUser: false });
    expect((await finished).stdout).toBe("1\n");
  },
);
