/** Small by default. With `LOAD=full`: a million operations, 100,000 processes and 100,000 labelled files. */

import { beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { readFileSync } from "node:fs";
import { ENGINE } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { audit, POLICY, PROGRAM, WORKERS } from "./load.ts";
import { buildProgram } from "./native.ts";

const FULL = process.env.LOAD === "full";
const SHRINK = FULL ? 1 : ENGINE === "bpf" ? 200 : 50;
const DEADLINE_MS = FULL ? 3_600_000 : 240_000;

setDefaultTimeout(DEADLINE_MS);

let load: string;

beforeAll(async () => {
  load = await buildProgram("load", PROGRAM);
});

const makeProject = () => createProject({ policy: POLICY, setup: "mkdir work pool" });

test.each([
  ["operations from 64 processes at once", "mixed", 1_000_000, 1],
  ["processes, half of them orphaned at birth", "storm", 100_000, 0.5],
  ["processes, in trees that gain a label halfway down", "trees", 12_800, 1],
  ["labelled files, among clean ones", "pool", 100_000, 2],
])("many %s", async (what, workload, fullSize, operationsEach) => {
  const project = await makeProject();
  const count = Math.ceil(fullSize / SHRINK / WORKERS) * WORKERS;
  const startMs = performance.now();
  const figures = audit(
    await project.exec([load, workload, `${count}`], { flags: ["--quiet"], deadlineMs: DEADLINE_MS }),
  );
  expect(figures.tried).toBeGreaterThanOrEqual(count * operationsEach);
  expect(await project.shell("ls vendor; cat vendor/lib/lib.go")).toBe("lib\npackage lib\n");
  if (FULL) console.log(`${count} ${what}:`, figures, `${Math.round((performance.now() - startMs) / 1000)} s`);
});

// Only a long run shows in the size of a process. For a short one, each engine's memory.test.ts counts objects.
if (FULL)
  test("the supervisor's memory stays flat when the run is ten times longer", async () => {
    const project = await makeProject();
    const count = 1000;
    const script = `${load} churn ${count}; echo short; read line; ${load} churn ${9 * count}; echo long; read line`;
    const { running, finished } = project.start(["sh", "-ec", script], {
      stdin: "pipe",
      flags: ["--quiet"],
      deadlineMs: DEADLINE_MS,
    });
    const megabytes: number[] = [];
    for (const mark of ["short", "long"]) {
      await running.waitFor(`${mark}\n`);
      const [{ supervisorPid }] = JSON.parse((await project.actplane(["ps", "--json"])).stdout);
      megabytes.push(Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${supervisorPid}/status`, "utf8"))?.[1]) >> 10);
      running.child.stdin.write("\n");
      await running.child.stdin.flush();
    }
    audit(await finished);
    console.log(`memory after ${count} and ${10 * count} commands: ${megabytes.join(" and ")} MB`);
    // The allowance is for the JIT and for garbage that has yet to be collected.
    expect(megabytes[1] - megabytes[0]).toBeLessThan(32);
  });
