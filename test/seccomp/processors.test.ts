import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { compare, PYTHON, scripts, WATCHFUL_POLICY } from "./scripts.ts";

test("a thread that shares the supervisor's processor neither sees that nor passes it on", async () => {
  const project = await createProject({ policy: WATCHFUL_POLICY, files: scripts("processors.py") });
  const printed = await compare(project, (name) => [...PYTHON, "processors.py", name]);
  expect(printed).toEndWith(await project.shell("nproc"));
});
