import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Environment } from "../run/command-line.ts";
import { quoteWord } from "../text/display.ts";

/** What decides where an agent keeps its files and finds its model. */
export interface AgentHome {
  home: string;
  environment: Environment;
}

export interface Launch extends AgentHome {
  /** The agent's own arguments. */
  args: string[];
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

export interface Profile {
  title: string;
  /** The files and folders that it cannot work without writing. */
  state(where: AgentHome): string[];
  /** Patterns for what its own sandbox creates around each command, if that is likely to be on. */
  sandboxFiles?(launch: Launch): string[];
  /** Where its model is by default, and the variable whose URL replaces that. */
  model: { hosts: string[]; variable?: string };
  /** Program patterns of the real process, for when the command is a script that starts it. */
  harness(where: AgentHome): string[];
  /** Options that make its tools run in some other process tree, where no rule would bind them. */
  elsewhere: string[];
  /** Options that switch its hooks off. */
  hookless: string[];
  /** Arguments with which it answers a prompt from stdin on stdout, and changes nothing. */
  oneShot: string[];
  attach(launch: Launch): Attachment;
}

export const hookCommand = (self: string[]): string => [...self, "hook"].map(quoteWord).join(" ");

/** The `hooks.json` of a Claude Code plugin or a Gemini CLI extension. */
export function hooksFile(events: string[], self: string[]): object {
  const groups = [{ hooks: [{ type: "command", name: "actplane", command: hookCommand(self) }] }];
  return { hooks: Object.fromEntries(events.map((event) => [event, groups])) };
}

export function mcpServer([command = "", ...args]: string[]): { command: string; args: string[] } {
  return { command, args: [...args, "mcp"] };
}

export function writeJsonFiles(folder: string, files: Record<string, object>): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), JSON.stringify(content));
  }
}

/** The arguments before `--`, after which nothing is an option. */
export function optionsOf(args: string[]): string[] {
  return args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
}

export function findOption(args: string[], names: string[]): string | undefined {
  return names.find((name) => optionsOf(args).some((arg) => arg === name || arg.startsWith(`${name}=`)));
}
