import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

/** Stands in for an agent: it shows its arguments, and runs the last. Only a process with HARNESS may write `mine`. */
const AGENT = `#!/bin/bash
echo "$(basename $0) \${*:1:$#-1}" | sed 's/=[^ ]*//'
hook() { echo "{\\"hook_event_name\\":\\"$1\\"}" | actplane hook; }
label() { { : >mine; } 2>/dev/null && echo HARNESS || echo none; }
eval "\${!#}"
`;
const POLICY =
  'rule mine: block write "mine" unless HARNESS\nrule unfinished: block finish\nrule late: block write "late"';
const setUp = () => createProject({ policy: POLICY, programs: { claude: AGENT } });

test("an agent is recognised behind a script, and neither a tool call nor a copy can pose as it", async () => {
  const project = await setUp();
  const script = `
    env -i PATH=$PATH timeout 100 claude 'label; hook Stop | grep -ow block; claude "label;"'
    setsid -w claude 'label;'
    cp $TOP/bin/claude $TMPDIR/claude; $TMPDIR/claude 'label;'; bash $TMPDIR/claude 'label;'
    set -m; claude "echo $(printf '%0120000d' 0) | wc -c"; echo job $?; set +m
    claude --bg 'touch escaped'
    (: >late)`;
  const { stdout, stderr } = await project.exec(["bash", "-c", script]);
  expect(stdout.split("\n")).toEqual([
    ...["claude --plugin-dir", "HARNESS", "block", "claude ", "none"],
    ...["claude ", "none", "claude ", "none", "claude ", "none"],
    ...["claude --plugin-dir", "120001", "job 0", ""],
  ]);
  expect(stderr).toMatch(/no known agent found\n.*recognised Claude Code.*add --agent claude.*outside this run/s);
  // The agent has ended, so the script's own reason is shown at once.
  expect(stderr).toMatch(/outside this run.*blocked creating late.*late: Operation not permitted/s);
  expect(project.exists("escaped")).toBe(false);
});

test("--agent settles what cannot be told", async () => {
  const project = await setUp();
  const named = await project.exec(["sh", "-c", "setsid -w claude 'label;'"], { flags: ["--agent", "claude"] });
  expect(named.stdout).toBe("claude --plugin-dir\nHARNESS\n");
  expect(named.stderr).toContain("engine) for Claude Code\n");
  const none = await project.exec(["sh", "-c", "claude 'label;'; true"], { flags: ["--agent", "none"] });
  expect(none.stdout).toBe("claude \nnone\n");
});
