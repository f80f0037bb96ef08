import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { SETUPS } from "./drive.ts";
import { goThroughSession, launch } from "./scenario.ts";

const CONFIG = ".codex/config.toml";
const STATUS_TOOL = "mcp__actplane.status";

test("Codex hears every reason, and keeps the hooks of the user's own -c", async () => {
  const theirs = `hooks.PostToolUse=[{hooks=[{type="command",command='touch "$HOME/flag-hook"'}]}]`;
  const args = ["exec", "-s", "danger-full-access", "--dangerously-bypass-hook-trust", "-c", theirs, "go"];
  const { project } = await goThroughSession("codex", STATUS_TOOL, { args, editReasonIsLate: true });
  expect(project.exists("../home/flag-hook")).toBe(true);
});

// Without the bypass above, this also pins the hash by which Codex trusts our hooks.
test("Codex hears every reason from inside its own sandbox, and keeps the hooks that the user trusted", async () => {
  const command = 'touch "$HOME/file-hook"';
  const normal = { event_name: "stop", hooks: [{ async: false, command, timeout: 600, type: "command" }] };
  const config = `${SETUPS.codex.files[CONFIG]}
[[hooks.Stop]]
hooks = [{ type = "command", command = '${command}' }]
[hooks.state."{HOME}/${CONFIG}:stop:0:0"]
trusted_hash = "sha256:${Bun.SHA256.hash(JSON.stringify(normal), "hex")}"
`;
  const args = ["exec", "-s", "workspace-write", "go"];
  const { project } = await goThroughSession("codex", STATUS_TOOL, { args, files: { [CONFIG]: config } });
  expect(project.exists("../home/file-hook")).toBe(true);
});

test("a model that runs its tools from a script hears a reason that the script kept to itself", async () => {
  const project = await createProject({ policy: 'rule no-push: block exec "git" "push"' });
  const script = [
    { tool: "exec", input: { freeform: 'await tools.exec_command({ cmd: "git push" }); text("quiet");' } },
  ];
  const args = ["exec", "-m", "gpt-6-sol", "-s", "danger-full-access", "go"];
  expect((await launch(project, "codex", script, { args })).requests[1]).toContain("blocked `git push`");
});
