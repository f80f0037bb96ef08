// What an agent does unasked, and the environment that it gives its tools, must not trip the policy from `init`.
import { expect, test } from "bun:test";
import { AGENT_NAMES } from "../../src/agents/catalogue.ts";
import { confineWorkspace } from "../host/workspace.ts";
import { BINARY } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { drive, HEADLESS } from "./drive.ts";

test.each(AGENT_NAMES)("%s edits, tests, commits and pushes with one refusal", async (agent) => {
  const files = { Makefile: "test:\n\ttrue\n" };
  const project = await createProject({
    files,
    setup: "actplane init; cat ~/.gitconfig >>.git/config",
    ordinaryUser: false,
  });
  confineWorkspace(project);
  const { status, stderr } = await drive({
    agent,
    command: [BINARY, "exec", "--log", `${project.top}/log`, "--", agent, ...HEADLESS[agent]],
    cwd: project.root,
    home: project.home,
    env: { TMPDIR: `${project.top}/tmp` },
    script: [
      { write: project.path("src/new.go"), content: "package main" },
      { shell: "git add -A" },
      { shell: "git commit -m Early" },
      { shell: "make test" },
      { shell: "git commit -m Tested" },
      { shell: "git push origin HEAD:fix" },
    ],
  });
  expect(status, stderr).toBe(0);
  const log = Bun.JSONL.parse(project.read("../log")).filter((record) => record.effect);
  const violations = new Set(log.map(({ rule, target }) => `${rule}: ${target}`));
  expect([...violations], log.map(({ reason }) => reason).join("\n")).toEqual(["tests-before-commit: main"]);
  expect(await project.shell("git -C ../remote.git log -1 --format=%s fix")).toBe("Tested\n");
});
