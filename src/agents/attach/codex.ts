import { Refusal } from "../../text/refusal.ts";
import { findOption, optionsOf } from "../options.ts";
import { type Attachment, hookCommand, type Launch, mcpServer } from "./attachment.ts";

const EVENTS = [
  "SessionStart",
  "SubagentStart",
  "UserPromptSubmit",
  "PreToolUse",
  "PermissionRequest",
  "PostToolUse",
  "Stop",
];
const DEFAULT_TIMEOUT_SECONDS = 600;

type Table = Record<string, unknown>;

export function attachCodex({ args, self }: Launch): Attachment {
  const { hooks, end } = userHooks(args);
  const overrides = [
    `hooks=${inlineToml(withOurHooks(hooks, hookCommand(self)))}`,
    `mcp_servers.actplane=${inlineToml(mcpServer(self))}`,
  ];
  // Without this flag the TUI hands its tools to a shared daemon, which may be outside the run.
  const inTree = findOption(args, ["--no-daemon"]) ? [] : ["--no-daemon"];
  return { args: [...inTree, ...args.toSpliced(end, 0, ...overrides.flatMap((override) => ["-c", override]))] };
}

/** The hooks that the user's own `-c` options set, and where the last of them ends: a later `-c` replaces them. */
function userHooks(args: string[]): { hooks: Table; end: number } {
  let root: Table = {};
  let end = 0;
  for (const [index, arg] of optionsOf(args).entries()) {
    const separate = ["-c", "--config"].includes(args[index - 1] ?? "");
    const override = separate ? arg : /^(?:-c=?|--config=)(.*)/s.exec(arg)?.[1];
    const [, key, value] = /^\s*(hooks(?:\.[^=]*?)?)\s*=(.*)/s.exec(override ?? "") ?? [];
    if (key === undefined) continue;
    root = withValue(root, key.split("."), parseValue(key, value ?? ""));
    end = index + 1;
  }
  return { hooks: (root.hooks ?? {}) as Table, end };
}

function withValue(table: Table, [name = "", ...rest]: string[], value: unknown): Table {
  return { ...table, [name]: rest.length > 0 ? withValue((table[name] ?? {}) as Table, rest, value) : value };
}

function parseValue(key: string, text: string): unknown {
  try {
    return (Bun.TOML.parse(`value = ${text}`) as Table).value;
  } catch (error) {
    throw new Refusal(`the value of \`-c ${key}\` is not TOML: ${(error as Error).message}`);
  }
}

/** Codex skips a hook unless `hooks.state` holds the hash of its normal form, under its position. */
function withOurHooks(hooks: Table, command: string): Table {
  const state = { ...(hooks.state as Table | undefined) };
  const merged: Table = { ...hooks, state };
  for (const event of EVENTS) {
    const theirs = [hooks[event] ?? []].flat();
    merged[event] = [...theirs, { hooks: [{ type: "command", command }] }];
    const name = event.replace(/\B[A-Z]/g, "_$&").toLowerCase();
    const normal = {
      event_name: name,
      hooks: [{ async: false, command, timeout: DEFAULT_TIMEOUT_SECONDS, type: "command" }],
    };
    state[`/<session-flags>/config.toml:${name}:${theirs.length}:0`] = {
      trusted_hash: `sha256:${Bun.SHA256.hash(JSON.stringify(normal), "hex")}`,
    };
  }
  return merged;
}

function inlineToml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inlineToml).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}=${inlineToml(item)}`);
  return `{${entries.join(",")}}`;
}
