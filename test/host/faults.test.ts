import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { BINARY, ENGINE, IS_ROOT } from "../support/process.ts";
import { createProject } from "../support/project.ts";

test("a launcher killed at 100 moments, start-up included, lifts nothing, and the next run clears up", async () => {
  const project = await createProject({ policy: 'rule vendored: block write file "vendor/**"' });
  // The subshell is no child of the launcher's, so it outlives it and keeps trying.
  const script = "(for i in {1..300}; do : >vendor/x; done 2>/dev/null; echo tried) & wait";
  const startedMs = performance.now();
  expect((await project.exec(["bash", "-c", script])).stdout).toBe("tried\n");
  const wholeMs = performance.now() - startedMs;

  for (let moment = 0; moment < 100; moment++) {
    // Its log is not read, since SIGKILL can land in the middle of a record.
    const running = project.spawn([BINARY, "exec", "--engine", ENGINE, "--", "bash", "-c", script]);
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
  expect(readdirSync(`${project.home}/.local/state/actplane`)).not.toContainEqual(expect.stringMatching(/jsonl$/));

  expect((await launch("auto")).stderr).toContain("(seccomp engine)");
  expect([project.exists("started"), project.exists("vendor/x")]).toEqual([true, false]);
});

/** Runs shell text with the state folder on a small disk of its own, which `fill` fills and `rm $FULL` frees. */
async function onSmallDisk(options, script) {
  const project = await createProject({ policy: 'rule vendored: block write file "vendor/**"', ordinaryUser: false });
  project.write({ "../bin/fill": "#!/bin/sh\ncat /dev/zero >$FULL 2>/dev/null; true" });
  const prepare = `chmod +x $TOP/bin/fill; mount -t tmpfs -o ${options} none $TOP/elsewhere`;
  const env = { XDG_STATE_HOME: `${project.top}/elsewhere`, FULL: `${project.top}/elsewhere/full` };
  const unshare = ["unshare", "--mount", ...(IS_ROOT ? [] : ["--map-root-user"])];
  const outcome = await project.spawn([...unshare, "bash", "-ec", `${prepare}\n${script}`], { env }).finished;
  expect(project.exists("vendor/x")).toBe(false);
  return { ...outcome, started: project.exists("started") };
}

test.each([
  ["at launch", "fill;", ""],
  ["in mid-run", "", "fill;"],
])("a disk that is full %s lifts no rule, and the log counts what it misses", async (_when, before, during) => {
  const { stdout, stderr } = await onSmallDisk(
    "size=2m",
    `${before} actplane exec --engine seccomp -- bash -c '${during}
      for i in {1..100}; do true >vendor/x; done 2>/dev/null
      rm $FULL; true >vendor/last; touch started'
    actplane log --json`,
  );
  const log = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const unlogged = 101 - log.filter(({ type }) => type === "violation").length;
  expect(unlogged).toBeGreaterThan(50);
  expect([log[0], ...log.slice(-3)]).toMatchObject([
    { type: "start" },
    { type: "unlogged", count: unlogged },
    { target: expect.stringMatching(/vendor.last$/) },
    { type: "end", status: 0, violations: 101, unlogged },
  ]);
  expect(stderr).toContain("cannot write the log, and the rules still hold: the disk is full");
  expect(stderr).toContain(`${unlogged} records could not be written`);
});

test("a launch that cannot create its state folder starts nothing, and says what to do", async () => {
  const run = await onSmallDisk("nr_inodes=1", "actplane exec -- touch started");
  expect(run).toMatchObject({ status: 125, started: false });
  expect(run.stderr).toMatch(/the disk is full\n.*XDG_STATE_HOME/);
});
