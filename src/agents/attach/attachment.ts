import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Environment } from "../../run/command-line.ts";
import { quoteWord } from "../../text/display.ts";
import type { AgentHome } from "../state.ts";

export interface Launch extends AgentHome {
  /** The agent's own arguments. */
  args: string[];
  /** The folder that the agent works in. */
  cwd: string;
  /** The command that runs this actplane. */
  self: string[];
  /** A folder that the run can read, and that goes when the run ends. */
  folder: string;
}

/** What a launch needs for the agent to call `actplane hook` and offer `actplane mcp`. */
export interface Attachment {
  args: string[];
  environment?: Environment;
  /** Removes what had to be put outside `Launch.folder`. */
  detach?(): void;
}

/** Claude Code's names for the events that actplane hooks, which most agents have taken over. */
export const HOOK_EVENTS = [
  "SessionStart",
  "SubagentStart",
  "UserPromptSubmit",
  "PreToolUse",
  "PostToolUse",
  "PostToolUseFailure",
  "Stop",
];

/** `dialect` names an agent whose JSON cannot be told from another's, and differs. */
export const hookCommand = (self: string[], ...dialect: string[]): string =>
  [...self, "hook", ...dialect].map(quoteWord).join(" ");

/** The `hooks` setting that runs `command` on each of the events. */
export function hooksSetting(events: string[], command: string): Record<string, object[]> {
  return Object.fromEntries(
    events.map((event) => [event, [{ hooks: [{ type: "command", name: "actplane", command }] }]]),
  );
}

export function mcpServer([command = "", ...args]: string[]): { command: string; args: string[] } {
  return { command, args: [...args, "mcp"] };
}

/** Text is written as it is, and anything else as JSON. */
export function writeFiles(folder: string, files: Record<string, object | string>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  }
}
