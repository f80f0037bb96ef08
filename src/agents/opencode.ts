import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Refusal } from "../text/refusal.ts";
import { opencodePlugin } from "./opencode-plugin.ts";
import type { Profile } from "./profile.ts";

const XDG = {
  XDG_DATA_HOME: ".local/share",
  XDG_STATE_HOME: ".local/state",
  XDG_CACHE_HOME: ".cache",
  XDG_CONFIG_HOME: ".config",
};

const PLUGIN = "actplane-hooks.js";
const RETRIES = "npm_config_fetch_retries";

interface Config {
  plugin?: unknown[];
  mcp?: object;
}

export const opencode: Profile = {
  title: "opencode",
  state: ({ home, environment }) =>
    Object.entries(XDG).map(([variable, usual]) => join(environment[variable] || join(home, usual), "opencode")),
  model: { hosts: ["opencode.ai", "api.anthropic.com", "api.openai.com", "openrouter.ai"] },
  harness: () => ["**/opencode-linux-*/bin/opencode"],
  elsewhere: ["attach", "--attach"],
  hookless: ["--pure"],
  oneShot: ["run", "--agent", "plan"],

  attach({ args, self, folder, environment }) {
    const plugin = join(folder, PLUGIN);
    const command = JSON.stringify([...self, "hook"]);
    // With any plugin, opencode first waits for an npm install of its own, and retries for over a minute where a rule
    // or the network is in the way. The setting goes once the plugin has loaded, so no tool inherits it.
    const restore = environment[RETRIES] === undefined ? `delete process.env.${RETRIES};` : "";
    const entry = `export const Actplane = async ({ client }) => (${opencodePlugin})(client, ${command});`;
    writeFileSync(plugin, `${restore}\n${entry}\n`);
    const config = userConfig(environment.OPENCODE_CONFIG_CONTENT);
    // Inside another run of opencode, the variable names that run's plugin, which would do everything a second time.
    const theirs = (config.plugin ?? []).filter((each) => !String(each).endsWith(`/${PLUGIN}`));
    config.plugin = [...theirs, Bun.pathToFileURL(plugin).href];
    config.mcp = { actplane: { type: "local", command: [...self, "mcp"] }, ...config.mcp };
    return {
      args,
      environment: { OPENCODE_CONFIG_CONTENT: JSON.stringify(config), [RETRIES]: environment[RETRIES] ?? "0" },
    };
  },
};

function userConfig(text: string | undefined): Config {
  try {
    return { ...(Bun.JSONC.parse(text || "{}") as Config) };
  } catch (error) {
    throw new Refusal(`OPENCODE_CONFIG_CONTENT is not JSON: ${(error as Error).message}`);
  }
}
