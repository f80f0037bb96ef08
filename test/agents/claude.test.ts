import { expect, test } from "bun:test";
import { goThroughSession, ownHook } from "./scenario.ts";

const STATUS_TOOL = "mcp__plugin_actplane_actplane__status";
const HEADLESS = ["-p", "go", "--permission-mode", "acceptEdits", "--allowedTools", `Bash,Read,Write,${STATUS_TOOL}`];

test("Claude Code hears every reason, and keeps the hooks of the user's file and --settings", async () => {
  const settings = (name: string) => JSON.stringify({ hooks: { PostToolUse: ownHook(name) } });
  const { project } = await goThroughSession("claude", STATUS_TOOL, {
    args: [...HEADLESS, "--settings", settings("flag-hook")],
    files: { ".claude/settings.json": settings("file-hook") },
  });
  expect(project.exists("../home/flag-hook")).toBe(true);
  expect(project.exists("../home/file-hook")).toBe(true);
  expect(project.read("../home/.claude/settings.json")).toBe(settings("file-hook"));
});
