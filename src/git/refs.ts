/** Refs are read from git's files, so that a file which is about to replace one of them can be read the same way. */

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Bytes } from "../evaluate/operation.ts";
import type { Repository } from "../project/git.ts";
import { isMissing, linesOf, pathIn, readBytes, readRegularFile } from "./files.ts";
import type { Oid } from "./git.ts";
import { refsOfTable } from "./reftable.ts";

/** By full name: an object's id, or `ref: NAME`. */
export type Refs = Map<Bytes, string>;

export const BRANCHES = "refs/heads/";
/** Git's own limit on a chain of symbolic refs. */
const MOST_STEPS = 5;

/** What the file of a loose ref says, read as generously as git reads it. */
export function parseLooseRef(content: Bytes): string | undefined {
  const symbolic = /^ref:\s*([^\0]*?)\s*(\0|$)/.exec(content)?.[1];
  return symbolic ? `ref: ${symbolic}` : /^([0-9a-f]{64}|[0-9a-f]{40})(?![^\s\0])/i.exec(content)?.[1]?.toLowerCase();
}

export function parsePackedRefs(content: Bytes): Refs {
  const lines = content.matchAll(/^([0-9a-f]{64}|[0-9a-f]{40})\s(.+)$/gim);
  return new Map(lines.map(([, id = "", name = ""]) => [name, id.toLowerCase()]));
}

/** The refs of the reftable stack in a git folder, with `list` as its `tables.list`. */
export function readReftables(folder: string, list = readBytes(join(folder, "reftable/tables.list"))): Refs {
  const refs: Refs = new Map();
  for (const name of linesOf(list)) {
    const table = readRegularFile(pathIn(folder, `reftable/${name}`));
    if (!table) {
      // Git may have merged the tables since the list was read.
      const newer = readBytes(join(folder, "reftable/tables.list"));
      if (newer === list || linesOf(newer).includes(name)) throw new Error(`the reftable ${name} is missing`);
      return readReftables(folder, newer);
    }
    for (const [ref, value] of refsOfTable(table)) value === undefined ? refs.delete(ref) : refs.set(ref, value);
  }
  return refs;
}

function looseNames(folder: string, below: Bytes): Bytes[] {
  try {
    return readdirSync(pathIn(folder, below), { encoding: "latin1", withFileTypes: true }).flatMap((entry) => {
      const name = `${below}/${entry.name}`;
      return entry.isDirectory() ? looseNames(folder, name) : name.endsWith(".lock") ? [] : name;
    });
  } catch (error) {
    if (isMissing(error)) return [];
    throw error;
  }
}

/** HEAD and the refs that have a file of their own in one git folder. */
function readLooseRefs(folder: string): Refs {
  const refs: Refs = new Map();
  for (const name of ["HEAD", ...looseNames(folder, "refs")]) {
    const value = parseLooseRef(readBytes(pathIn(folder, name)));
    if (value) refs.set(name, value);
  }
  return refs;
}

export const usesReftable = (common: string): boolean =>
  existsSync(join(common, "reftable")) && /^\s*refstorage\s*=\s*"?reftable/im.test(readBytes(join(common, "config")));

/** HEAD and the refs that one git folder stores. A linked worktree's stores little but its HEAD. */
export function readStoredRefs(folder: string, common: string): Refs {
  if (usesReftable(common)) return readReftables(folder);
  // Git packs a ref before it deletes the loose file, so in this order none is missed.
  const loose = readLooseRefs(folder);
  return new Map([...parsePackedRefs(readBytes(join(folder, "packed-refs"))), ...loose]);
}

/** Every ref as one worktree sees it, with its `HEAD`. */
export function readRefs({ own, common }: Pick<Repository, "own" | "common">): Refs {
  const shared = readStoredRefs(common, common);
  return own === common ? shared : new Map([...shared, ...readStoredRefs(own, common)]);
}

/** Follows symbolic refs. A branch without commits has a name and no id. */
export function resolveRef(refs: Refs, start: Bytes): { name: Bytes; id?: Oid } {
  let name = start;
  for (let step = 0; step <= MOST_STEPS; step++) {
    const value = refs.get(name);
    if (!value?.startsWith("ref: ")) return { name, id: value };
    name = value.slice("ref: ".length);
  }
  return { name };
}
