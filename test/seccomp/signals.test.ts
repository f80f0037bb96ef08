import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { compare, PYTHON, scripts, WATCHFUL_POLICY } from "./scripts.ts";

test("a signal fails only the calls that wait, and debuggers can still attach", async () => {
  const project = await createProject({ policy: WATCHFUL_POLICY, files: scripts("signals.py") });
  const printed = await compare(project, () => [...PYTHON, "signals.py"]);
  expect(printed).toContain("under_a_timer {0}");
  expect(printed).toContain("calls_that_wait ['EINTR', 'EINTR', 'EINTR', 'EINTR', 'EINTR', 'EINTR']");
});

test("under a debugger, a shell's fork does not fail because an earlier child has ended", async () => {
  const project = await createProject({
    policy: WATCHFUL_POLICY,
    files: { "pipelines.sh": "for _ in $(seq 150); do true | true | true | true; done; echo done" },
  });
  expect(await compare(project, () => ["strace", "-o", "/dev/null", "dash", "pipelines.sh"])).toBe("done\n");
});
