import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../run/command-line.ts";
import { Refusal } from "../text/refusal.ts";
import {
  type AgentHome,
  findOption,
  hooksFile,
  type Launch,
  mcpServer,
  optionsOf,
  type Profile,
  writeJsonFiles,
} from "./profile.ts";

const EVENTS = ["SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"];
const NAME = "actplane-run";

const DENIED_DOTENV_IS_EMPTY = `const fs = require("node:fs");
const read = fs.readFileSync;
fs.readFileSync = (path, options) => {
  try {
    return read(path, options);
  } catch (error) {
    if (error.code === "EPERM" && String(path).endsWith("/.env")) return "";
    throw error;
  }
};
require("node:module").syncBuiltinESMExports();`;

const geminiHome = ({ home, environment }: AgentHome): string => join(environment.GEMINI_CLI_HOME || home, ".gemini");

export const gemini: Profile = {
  title: "Gemini CLI",
  state: (where) => [geminiHome(where)],
  model: {
    hosts: ["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"],
    variable: "GOOGLE_GEMINI_BASE_URL",
  },
  harness: ({ environment }) => (environment.GEMINI_CLI_NO_RELAUNCH ? [] : ["gemini", "gemini.js"]),
  elsewhere: [],
  hookless: [],
  oneShot: ["--prompt", ""],

  // No option or variable gives Gemini hooks from a file that an ordinary user owns. An extension does, and it
  // is only looked for in one folder, so ours lives there for as long as some run needs it.
  attach(launch) {
    const extension = join(geminiHome(launch), "extensions", NAME);
    try {
      writeJsonFiles(extension, {
        [`runs/${process.pid}`]: {},
        "gemini-extension.json": { name: NAME, version: "1.0.0", mcpServers: { actplane: mcpServer(launch.self) } },
        "hooks/hooks.json": hooksFile(EVENTS, launch.self),
      });
    } catch (error) {
      throw new Refusal(`cannot give Gemini CLI its hooks: ${(error as Error).message}`);
    }
    // `--extensions` names the only ones to load.
    const chosen = findOption(launch.args, ["-e", "--extensions"]) ? [`--extensions=${NAME}`] : [];
    return {
      args: launch.args.toSpliced(optionsOf(launch.args).length, 0, ...chosen),
      environment: existsSync(".env") ? tolerateDotenv(launch) : {},
      detach: () => release(extension),
    };
  },
};

/**
 * Gemini loads no extension if it cannot read the project's `.env`, which many policies deny. This preload has it
 * find the file empty instead. The read is still denied and logged, and tools do not inherit the option.
 */
function tolerateDotenv({ folder, environment }: Launch): Environment {
  const preload = join(folder, "dotenv.cjs");
  const before = environment.NODE_OPTIONS;
  const restore = before ? `process.env.NODE_OPTIONS = ${JSON.stringify(before)}` : "delete process.env.NODE_OPTIONS";
  writeFileSync(preload, `${DENIED_DOTENV_IS_EMPTY}\nif (process.env.GEMINI_CLI_NO_RELAUNCH) ${restore};\n`);
  return { NODE_OPTIONS: `${before ?? ""} --require=${JSON.stringify(preload)}`.trim() };
}

function release(extension: string): void {
  const runs = join(extension, "runs");
  rmSync(join(runs, String(process.pid)), { force: true });
  const needed = existsSync(runs) && readdirSync(runs).some((pid) => existsSync(`/proc/${pid}`));
  if (!needed) rmSync(extension, { recursive: true, force: true });
}
