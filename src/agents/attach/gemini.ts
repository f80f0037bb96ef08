import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { followLinks } from "../../project/files.ts";
import type { Environment } from "../../run/command-line.ts";
import { Refusal } from "../../text/refusal.ts";
import { PROFILES } from "../catalogue.ts";
import { findOption, withOptions } from "../options.ts";
import { speaksAcp } from "../recognise.ts";
import { statePaths } from "../state.ts";
import { type Attachment, hookCommand, hooksSetting, type Launch, mcpServer, writeFiles } from "./attachment.ts";
import emptyDotenv from "./empty-dotenv.cjs" with { type: "text" };

const EVENTS = ["SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"];
const NAME = "actplane-run";

/**
 * No option or variable gives Gemini hooks from a file that an ordinary user owns. An extension does, and it is only
 * looked for in one folder, so ours lives there for as long as some run needs it.
 */
export function attachGemini(launch: Launch): Attachment {
  const [state = ""] = statePaths(PROFILES.gemini, launch);
  const extension = join(followLinks(join(state, "extensions")), NAME);
  // Under an editor it never stops a server, and so would not exit when the editor closes its input.
  const mcpServers = speaksAcp(["gemini", ...launch.args]) ? {} : { actplane: mcpServer(launch.self) };
  const files = {
    [`runs/${process.pid}`]: {},
    "gemini-extension.json": { name: NAME, version: "1.0.0", mcpServers },
    "hooks/hooks.json": { hooks: hooksSetting(EVENTS, hookCommand(launch.self)) },
  };
  try {
    // A run can write here, and these writes are made from outside it.
    const linked = Object.keys(files).find((name) => followLinks(join(extension, name)) !== join(extension, name));
    if (linked) throw new Error(`${join(extension, linked)} leads through a symlink`);
    writeFiles(extension, files);
  } catch (error) {
    throw new Refusal(`cannot give Gemini CLI its hooks: ${(error as Error).message}`);
  }
  // `--extensions` names the only ones to load.
  const chosen = findOption(launch.args, ["-e", "--extensions"]) ? [`--extensions=${NAME}`] : [];
  return {
    args: withOptions(launch.args, chosen),
    environment: existsSync(join(launch.cwd, ".env")) ? preloadEmptyDotenv(launch) : {},
    detach: () => release(extension),
  };
}

function preloadEmptyDotenv({ folder, environment: { NODE_OPTIONS: before } }: Launch): Environment {
  writeFiles(folder, { "dotenv.cjs": emptyDotenv, "node-options.json": { before } });
  return { NODE_OPTIONS: `${before ?? ""} --require=${JSON.stringify(join(folder, "dotenv.cjs"))}`.trim() };
}

/** Removes the extension unless another run that is still alive has noted its pid there. */
function release(extension: string): void {
  const runs = join(extension, "runs");
  rmSync(join(runs, String(process.pid)), { force: true });
  const needed = existsSync(runs) && readdirSync(runs).some((pid) => existsSync(`/proc/${pid}`));
  if (!needed) rmSync(extension, { recursive: true, force: true });
}
