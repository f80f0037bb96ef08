// This file also runs on the bpf engine, in a guest where Codex takes minutes, so it is one short session.
import { expect, setDefaultTimeout, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { AGENT_DEADLINE_MS } from "./drive.ts";
import { launch } from "./scenario.ts";

setDefaultTimeout(AGENT_DEADLINE_MS);

const POLICY = `
rule no-push: block exec "git" "push"
rule vendored: block write "vendor/**"
rule docs: notify write "docs/**" if not HARNESS
rule tested: block finish
rule offline: block connect "localhost" except "*:53" unless HARNESS
`;

test("Codex hears of a denied command, a denied edit, a notice and an unmet finish", async () => {
  const project = await createProject({ policy: POLICY });
  const script = [
    { shell: "git push origin main 2>/dev/null; echo more >>docs/guide.md" },
    { write: project.path("vendor/new.go"), content: "package lib" },
  ];
  const args = ["exec", "-s", "danger-full-access", "--disable", "plugins", "--disable", "shell_snapshot", "go"];
  const { requests, fired } = await launch(project, "codex", script, { args });
  const heard = requests.map((request) => [...request.matchAll(/\(rule ([\w-]+),/g)].map(([, rule]) => rule).join(" "));
  const calls = "no-push docs";
  expect(heard).toEqual(["", calls, calls, `${calls} vendored tested`, `${calls} vendored tested tested`]);
  expect(fired).toEqual(["docs", "no-push", "tested", "vendored"]);
  expect(project.exists("vendor/new.go")).toBe(false);
  expect(await project.shell("git ls-remote origin")).toBe("");
});
