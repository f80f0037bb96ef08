import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { createProject } from "../support/project.ts";

test("a launcher killed at 100 moments, start-up included, lifts nothing, and the next run clears up", async () => {
  const project = await createProject({ policy: 'rule vendored: block write file "vendor/**"' });
  // The subshell is no child of the launcher's, so it outlives it and keeps trying.
  const script = "(for i in {1..300}; do : >vendor/x; done 2>/dev/null; echo tried) & wait";
  const startedMs = performance.now();
  expect((await project.exec(["bash", "-c", script])).stdout).toBe("tried\n");
  const wholeMs = performance.now() - startedMs;

  for (let moment = 0; moment < 100; moment++) {
    const { running } = project.start(["bash", "-c", script]);
    await Bun.sleep((wholeMs * moment) / 100);
    running.child.kill("SIGKILL");
    await running.finished;
  }
  expect(project.exists("vendor/x")).toBe(false);
  expect((await project.steps("denied ': >vendor/x'")).fired).toEqual(["vendored"]);
  const left = readdirSync(`${project.home}/.local/state/actplane/runs`).filter((name) => !name.endsWith(".json"));
  expect([left, await project.shell("actplane ps --json")]).toEqual([[], "[]\n"]);
});
