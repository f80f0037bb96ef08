import { join } from "node:path";
import { withOptions } from "../options.ts";
import {
  type Attachment,
  HOOK_EVENTS,
  hookCommand,
  hooksSetting,
  type Launch,
  mcpServer,
  writeFiles,
} from "./attachment.ts";

/** A plugin in Claude Code's format. It adds to the user's hooks and servers, where settings would replace them. */
export function attachPlugin({ args, self, folder }: Launch, ...dialect: string[]): Attachment {
  const plugin = join(folder, "plugin");
  writeFiles(plugin, {
    ".claude-plugin/plugin.json": { name: "actplane" },
    ".mcp.json": { mcpServers: { actplane: mcpServer(self) } },
    "hooks/hooks.json": { hooks: hooksSetting(HOOK_EVENTS, hookCommand(self, ...dialect)) },
  });
  const option = `--plugin-dir=${plugin}`;
  // A subcommand is looked for in the first place only, and anywhere else would be taken for a prompt.
  return { args: /^[a-z][a-z-]*$/.test(args[0] ?? "") ? withOptions(args, [option]) : [option, ...args] };
}
