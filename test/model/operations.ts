/** Shorthand for operations, in a made-up project at /p. */

import { resolve } from "node:path";
import type { Site } from "../../src/compile/layer.ts";
import { type Exec, type FileRef, type Operation, toBytes } from "../../src/evaluate/operation.ts";
import { parseAddress } from "../../src/policy/endpoint.ts";

/** `/p/link` is a symlink to `/store`, and `/w` another worktree. */
export const SITE: Site = {
  root: "/p",
  home: "/home/u",
  worktrees: ["/w"],
  resolve: (path) => path.replace(/^\/p\/link(?=\/|$)/, "/store"),
  environment: {},
  inheritedFiles: [],
};

const absolute = (name: string) => toBytes(resolve(SITE.root, name));

/** A name that ends in `/` is a folder's. */
export const file = (name: string): FileRef => ({
  path: absolute(name),
  id: absolute(name),
  folder: name.endsWith("/"),
});

export const read = (name: string): Operation => ({
  op: "open",
  file: file(name),
  read: true,
  write: false,
  create: false,
});
export const write = (name: string): Operation => ({
  op: "open",
  file: file(name),
  read: false,
  write: true,
  create: false,
});

export function rename(from: string, to: string): Operation {
  return { op: "rename", from: file(from), to: { ...file(to), id: undefined }, replaces: false, exchange: false };
}

export function connect(host: string, port: number): Operation {
  return {
    op: "network",
    endpoint: { kind: "ip", address: parseAddress(host) ?? "", port },
    connect: true,
    recv: false,
  };
}

export interface ExecDetails {
  cwd?: string;
  environment?: string[];
  origin?: Exec["origin"];
  /** Where the program's path leads. */
  resolved?: string;
  /** The program is a script with this `#!` line. */
  shebang?: string;
}

/** A program without a `/` is in /usr/bin. */
export function exec(line: string | string[], details: ExecDetails = {}): Exec {
  const argv = (typeof line === "string" ? line.split(" ") : line).map(toBytes);
  const { environment = [], origin = "outside", shebang } = details;
  const cwd = absolute(details.cwd ?? ".");
  const invoked = argv[0].includes("/") ? argv[0] : `/usr/bin/${argv[0]}`;
  const program = { invoked, resolved: resolve(cwd, details.resolved ?? invoked) };
  const common = { op: "exec" as const, cwd, origin, environment: () => environment.map(toBytes) };
  if (!shebang) return { ...common, program, argv };
  const words = shebang.split(" ");
  return {
    ...common,
    program: { invoked: words[0], resolved: words[0] },
    script: { ...program, index: words.length },
    argv: [...words, invoked, ...argv.slice(1)],
  };
}
