import { join } from "node:path";
import { Refusal } from "../../text/refusal.ts";
import { type Attachment, type Launch, writeFiles } from "./attachment.ts";
import pluginText from "./opencode-plugin.js" with { type: "text" };

const PLUGIN = "actplane-hooks.js";
const RETRIES = "npm_config_fetch_retries";

interface Config {
  plugin?: unknown[];
  mcp?: object;
}

export function attachOpencode({ args, self, folder, environment }: Launch): Attachment {
  const plugin = join(folder, PLUGIN);
  // With any plugin, opencode first waits for an npm install of its own, and retries for over a minute where a rule
  // or the network is in the way. The plugin removes this setting again, so that no tool inherits it.
  const unset = environment[RETRIES] === undefined ? [RETRIES] : [];
  writeFiles(folder, { [PLUGIN]: pluginText, "launch.json": { self, unset } });
  const config = userConfig(environment.OPENCODE_CONFIG_CONTENT);
  // Inside another run of opencode, the variable names that run's plugin, which would do everything a second time.
  const theirs = (config.plugin ?? []).filter((each) => !String(each).endsWith(`/${PLUGIN}`));
  config.plugin = [...theirs, Bun.pathToFileURL(plugin).href];
  config.mcp = { actplane: { type: "local", command: [...self, "mcp"] }, ...config.mcp };
  return {
    args,
    environment: { OPENCODE_CONFIG_CONTENT: JSON.stringify(config), [RETRIES]: environment[RETRIES] ?? "0" },
  };
}

function userConfig(text: string | undefined): Config {
  try {
    return { ...(Bun.JSONC.parse(text || "{}") as Config) };
  } catch (error) {
    throw new Refusal(`OPENCODE_CONFIG_CONTENT is not JSON: ${(error as Error).message}`);
  }
}
