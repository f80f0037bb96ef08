import { join } from "node:path";
import { hooksFile, mcpServer, type Profile, writeJsonFiles } from "./profile.ts";

const EVENTS = [
  "SessionStart",
  "SubagentStart",
  "UserPromptSubmit",
  "PreToolUse",
  "PostToolUse",
  "PostToolUseFailure",
  "Stop",
];

export const claude: Profile = {
  title: "Claude Code",
  state: ({ home, environment }) => [
    ...(environment.CLAUDE_CONFIG_DIR ? [environment.CLAUDE_CONFIG_DIR] : [`${home}/.claude`, `${home}/.claude.json*`]),
    join(environment.CLAUDE_CODE_TMPDIR || environment.TMPDIR || "/tmp", "claude-*"),
  ],
  model: { hosts: ["api.anthropic.com"], variable: "ANTHROPIC_BASE_URL" },
  // Its `grep` and `find` are its own binary too, so a pattern for that binary would hand them the label.
  harness: () => [],
  elsewhere: ["--bg", "--background", "--cloud", "--desktop", "--environment"],
  hookless: ["--bare", "--safe-mode"],
  oneShot: ["--print", "--no-session-persistence", "--strict-mcp-config", "--tools", ""],

  // A plugin adds to the user's hooks and servers, where a second `--settings` would replace the first.
  attach({ args, self, folder }) {
    const plugin = join(folder, "claude-plugin");
    writeJsonFiles(plugin, {
      ".claude-plugin/plugin.json": { name: "actplane" },
      ".mcp.json": { mcpServers: { actplane: mcpServer(self) } },
      "hooks/hooks.json": hooksFile(EVENTS, self),
    });
    return { args: [`--plugin-dir=${plugin}`, ...args] };
  },
};
