import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { createProject } from "../support/project.ts";
import { PYTHON } from "./scripts.ts";

const GATED = 'block write "release" unless after exec "date" since write "*.js"';

test("a write through a mapping counts for the next command, also where an unrelated one came in between", async () => {
  const project = await createProject({ policy: GATED });
  const script = `
import mmap, os, subprocess
def may_release(): return subprocess.run(["touch", "release"], stderr=subprocess.DEVNULL).returncode == 0
fd = os.open("a.js", os.O_RDWR | os.O_CREAT); os.write(fd, b"old"); mapped = mmap.mmap(fd, 3)
for text in (b"one", b"two"):
    subprocess.run(["date"], stdout=subprocess.DEVNULL)
    print(may_release())
    mapped[:] = text
    subprocess.run(["true"])
    print(may_release())`;
  expect((await project.exec([...PYTHON, "-c", script])).stdout).toBe("True\nFalse\nTrue\nFalse\n");
});

/** Runs the Python, and returns how many bytes the supervisor's thread read meanwhile. */
async function bytesReadFor(policy, script) {
  const project = await createProject({ policy, files: { ".env": "TOKEN=made-up" }, ordinaryUser: false });
  const { running, finished } = project.start([...PYTHON, "-uc", `${script}\nprint("done"); input()`], {
    stdin: "pipe",
  });
  await running.waitFor("done");
  const threads = [...new Bun.Glob("*/comm").scanSync(`/proc/${running.child.pid}/task`)];
  const comm = threads.find(
    (each) => readFileSync(`/proc/${running.child.pid}/task/${each}`, "utf8") === "supervisor\n",
  );
  const io = readFileSync(`/proc/${running.child.pid}/task/${comm.replace("comm", "io")}`, "utf8");
  running.child.stdin.end();
  await finished;
  return Number(/rchar: (\d+)/.exec(io)[1]);
}

// Only root may read that count, since the supervisor is not dumpable.
test.skipIf(process.getuid() !== 0)(
  "open files are not read again for each command that no gate bears on",
  async () => {
    const script = `
import os
held = [open(f"{index}.js", "w+b", 0) for index in range(10)]
for file in held: file.write(bytes(1 << 20))
for _ in range(20): os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)`;
    const megabytes = (await bytesReadFor(GATED, script)) / 2 ** 20;
    expect(megabytes).toBeGreaterThan(10);
    expect(megabytes).toBeLessThan(50);
  },
);
