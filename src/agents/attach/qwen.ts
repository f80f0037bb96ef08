import { basename, dirname, join } from "node:path";
import { readSmallFile } from "../../project/files.ts";
import { Refusal } from "../../text/refusal.ts";
import {
  type Attachment,
  HOOK_EVENTS,
  hookCommand,
  hooksSetting,
  type Launch,
  mcpServer,
  writeFiles,
} from "./attachment.ts";

const OURS = "actplane-defaults.json";
/** Qwen Code tries to rewrite a file that names an older version, or none. */
const SETTINGS_VERSION = 4;
const LARGEST_SETTINGS = 1 << 20;

interface Settings {
  hooks?: Record<string, object[]>;
  mcpServers?: object;
}

/** Qwen Code adds the hooks of a machine-wide file of defaults to the user's. It is given a copy with ours added. */
export function attachQwen({ args, self, folder, environment }: Launch): Attachment {
  const beside = dirname(environment.QWEN_CODE_SYSTEM_SETTINGS_PATH || "/etc/qwen-code/settings.json");
  const file = environment.QWEN_CODE_SYSTEM_DEFAULTS_PATH || join(beside, "system-defaults.json");
  // Inside another run of Qwen Code, the variable names that run's copy, which has the hooks already.
  if (basename(file) === OURS) return { args };
  const { hooks = {}, mcpServers, ...rest } = readSettings(file);
  for (const [event, ours] of Object.entries(hooksSetting(HOOK_EVENTS, hookCommand(self)))) {
    hooks[event] = [...(hooks[event] ?? []), ...ours];
  }
  writeFiles(folder, {
    [OURS]: { $version: SETTINGS_VERSION, ...rest, hooks, mcpServers: { actplane: mcpServer(self), ...mcpServers } },
  });
  return { args, environment: { QWEN_CODE_SYSTEM_DEFAULTS_PATH: join(folder, OURS) } };
}

function readSettings(file: string): Settings {
  try {
    return { ...(Bun.JSONC.parse(readSmallFile(file, LARGEST_SETTINGS) || "{}") as Settings) };
  } catch (error) {
    throw new Refusal(`${file} is not JSON: ${(error as Error).message}`);
  }
}
