/** Turns commands, paths and endpoints that a person wrote out into the operations that an engine would see. */

import { resolve } from "node:path";
import type { Site } from "../compile/layer.ts";
import type { Monitor } from "../evaluate/monitor.ts";
import { type Endpoint, type Exec, type Operation, type Program, toBytes } from "../evaluate/operation.ts";
import { parseEndpoint } from "../policy/endpoint.ts";
import type { FileOp, Span } from "../policy/policy.ts";
import { followLinks, readSmallFile } from "./files.ts";

interface CommandContext {
  cwd: string;
  environment: Record<string, string | undefined>;
}

const HTTPS_PORT = 443;
/** What the kernel reads of a script to find its interpreter. */
const SHEBANG_BYTES = 256;
const NOWHERE: Span = { file: "", line: 1, column: 1, start: 0, end: 0 };

/** The absolute path of a name that starts from the project root, `~` or `/`. */
export function locate(name: string, { root, home }: Site): string {
  return /^~(\/|$)/.test(name) ? resolve(home + name.slice(1)) : resolve(root, name);
}

/** The exec of a command by its name alone, the same on every machine. A bare name stands for `/usr/bin/NAME`. */
export function namedCommand(argv: string[], { cwd, environment }: CommandContext): Exec {
  const [name = ""] = argv;
  const path = toBytes(resolve(name.includes("/") ? cwd : "/usr/bin", name));
  const entries = Object.entries(environment).filter(([, value]) => value !== undefined);
  return {
    op: "exec",
    program: { invoked: path, resolved: path, id: path },
    argv: argv.map(toBytes),
    environment: () => entries.map(([key, value]) => toBytes(`${key}=${value}`)),
    cwd: toBytes(cwd),
    origin: "outside",
  };
}

/** The exec of a command on this machine: found on PATH, through symlinks, and with a script's interpreter. */
export function commandOperation(argv: string[], context: CommandContext): Exec {
  const { cwd, environment } = context;
  const [name = "", ...args] = argv;
  const named = namedCommand(argv, context);
  const path = name.includes("/") ? resolve(cwd, name) : Bun.which(name, { cwd, PATH: environment.PATH ?? "" });
  if (!path) return named;
  const programAt = (invoked: string): Program => ({
    invoked: toBytes(invoked),
    resolved: toBytes(followLinks(resolve(cwd, invoked))),
  });
  const [, interpreter, option] = /^#![ \t]*(\S+)[ \t]*(.*\S)?/.exec(readSmallFile(path, SHEBANG_BYTES)) ?? [];
  if (!interpreter) return { ...named, program: programAt(path) };
  const lead = option ? [interpreter, option] : [interpreter];
  const script = { ...programAt(path), index: lead.length };
  return { ...named, program: programAt(interpreter), script, argv: [...lead, path, ...args].map(toBytes) };
}

/** An operation on an absolute path, which also serves as the file's id. */
export function fileOperation(op: FileOp, path: string, folder = false): Operation {
  const file = { path: toBytes(path), id: toBytes(path), folder };
  if (op === "unlink" || (folder && op === "create")) return { op, file };
  return { op: "open", file, read: op === "read" || op === "open", write: op !== "read", create: op === "create" };
}

/**
 * The endpoint that `HOST`, `HOST:PORT` or `unix:/PATH` names. Nothing is looked up: the monitor is told
 * that a name has an address of its own, from the range set aside for documentation.
 */
export function literalEndpoint(text: string, monitor: Monitor): Endpoint {
  if (text.startsWith("unix:")) return { kind: "unix", path: toBytes(text.slice("unix:".length)) };
  const [host] = parseEndpoint({ value: text, span: NOWHERE });
  if (!host || host.kind === "unix") throw new Error(`"${text}" is no endpoint`);
  const port = host.port ?? HTTPS_PORT;
  if (host.kind === "range") {
    // `localhost` is a range, and a connection goes to its first address.
    return { kind: "ip", address: host.bits < 128 ? host.address.replace(/0$/, "1") : host.address, port };
  }
  const address = `20010db8ffffffff${Bun.hash(host.name).toString(16).padStart(16, "0")}`;
  monitor.learnName(host.name, [address]);
  return { kind: "ip", address, port };
}
