/** Writes the `use` line that makes a pack leave one file or host alone. */
import { homedir } from "node:os";
import { type Firing, fromBytes } from "../evaluate/operation.ts";
import { escapeGlob } from "../policy/glob.ts";
import type { Clause } from "../policy/policy.ts";

/** In the home folder a tool has one entry, and needs all of it. */
const TOOL_ENTRY = /^~\/(\.config\/|\.local\/share\/)?\.?[^/]+/;
/** The name under which a file is written before it is renamed. */
const DRAFT = /(?<=[^/])\.(lock|tmp|new)\b[^/]*$/;

function filePattern({ op, target }: Pick<Firing, "op" | "target">, root: string, home: string): string {
  const path = fromBytes(target);
  if (path.startsWith(`${root}/`)) return escapeGlob(`.${path.slice(root.length)}`);
  const short = path.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;
  if (op === "read") return escapeGlob(short);
  const entry = (/^~\/\.(?!ssh|local\/bin)/.test(short) && TOOL_ENTRY.exec(short)?.[0]) || short;
  if (DRAFT.test(entry)) return `${escapeGlob(entry.replace(DRAFT, ""))}*`;
  // What is created may be a folder.
  return escapeGlob(entry) + (op === "create" || entry !== short ? "/" : "");
}

/** An endpoint is reported as `NAME:PORT (ADDRESS)`, `ADDRESS:PORT`, `NAME` or `unix:PATH`. */
function endpointPattern(target: string): string {
  return !/:\d+( |$)/.test(target) ? escapeGlob(target) : target.replace(/:\d+ \(.*/, "");
}

/** The pattern that spares the file or host. */
export function exceptionPattern(firing: Pick<Firing, "op" | "target">, root: string, home = homedir()): string {
  const isEndpoint = firing.op === "connect" || firing.op === "recv" || firing.op === "signal";
  return isEndpoint ? endpointPattern(fromBytes(firing.target)) : filePattern(firing, root, home);
}

/** Undefined unless the clause belongs to a pack that takes its exceptions as a parameter. */
export function exceptionLine(
  { exceptions }: Clause,
  firing: Pick<Firing, "op" | "target">,
  root: string,
  home = homedir(),
): string | undefined {
  if (!exceptions) return undefined;
  const { pack, parameter, values } = exceptions;
  const pattern = exceptionPattern(firing, root, home);
  return `use "${pack}" ${parameter} = ${[...values, pattern].map((value) => `"${value}"`).join(" ")}`;
}
