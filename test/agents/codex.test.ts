import { expect, test } from "bun:test";
import { goThroughSession } from "./scenario.ts";

const STATUS_TOOL = "mcp__actplane.status";

test("Codex hears every reason, and keeps the hooks of the user's own -c", async () => {
  const theirs = `hooks.PostToolUse=[{hooks=[{type="command",command='touch "$HOME/flag-hook"'}]}]`;
  const args = ["exec", "-s", "danger-full-access", "--dangerously-bypass-hook-trust", "-c", theirs, "go"];
  const { project } = await goThroughSession("codex", STATUS_TOOL, { args });
  expect(project.exists("../home/flag-hook")).toBe(true);
});

// Without the bypass above, this also pins the hash by which Codex trusts our hooks.
test("Codex hears every reason from inside its own sandbox", async () => {
  await goThroughSession("codex", STATUS_TOOL, { args: ["exec", "-s", "workspace-write", "go"] });
});
