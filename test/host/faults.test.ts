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

test("an engine that governs without denying the probe is passed over, and with no other nothing starts", async () => {
  const project = await createProject({ policy: 'rule vendored: block write file "vendor/**"', ordinaryUser: false });
  const launch = (engine: string) =>
    project.spawn([process.execPath, `${import.meta.dir}/inert-engine.ts`, engine, "touch", "started", "vendor/x"])
      .finished;

  const refused = await launch("bpf");
  expect(refused.stderr).toContain(
    "the bpf engine cannot enforce here: a probe that it should have denied went through",
  );
  expect(project.exists("started")).toBe(false);
  expect(readdirSync(`${project.home}/.local/state/actplane`)).toEqual(["runs"]);

  expect((await launch("auto")).stderr).toContain("(seccomp engine)");
  expect([project.exists("started"), project.exists("vendor/x")]).toEqual([true, false]);
});
