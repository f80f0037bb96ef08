import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { PYTHON, scripts } from "./scripts.ts";

/** 100 makes a million operations, 100,000 labelled files and 55,000 processes. */
const SCALE = process.env.ACTPLANE_LOAD_SCALE ?? "2";

test("verdicts stay right under load, and memory flat", async () => {
  const project = await createProject({
    policy: 'source SECRET = file "vault.key"\nrule kept: block write file "kept/**" if SECRET',
    files: { ...scripts("load.py"), "vault.key": "key", "kept/file": "" },
  });
  const run = await project.exec([...PYTHON, "load.py", SCALE]);
  expect(run.status, run.stderr.slice(-2000)).toBe(0);
  const { wrong, memoryMiB } = JSON.parse(run.stdout);

  expect(wrong).toEqual({ operations: 0, "fork storm": 0, "labelled files": 0, churn: 0, "this process": false });
  expect(run.fired).toEqual(["kept"]);
  expect(memoryMiB.at(-1), `${memoryMiB}`).toBeLessThan(memoryMiB[0] * 1.5);
});
