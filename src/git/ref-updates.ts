/** Works out what a rename in a git folder is about to do to its refs. */

import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Bytes, fromBytes, toBytes } from "../evaluate/operation.ts";
import { ownFoldersOf } from "../project/git.ts";
import { isOpenFor } from "../system/lease.ts";
import { linesOf, pathIn, readBytes } from "./files.ts";
import { parseLooseRef, parsePackedRefs, type Refs, readReftables, readStoredRefs } from "./refs.ts";

/** The values are those of `Refs`. */
export interface RefUpdate {
  name: Bytes;
  before?: string;
  after?: string;
}

/** A file of a git folder, by its name from there. */
export interface RefFile {
  folder: string;
  name: Bytes;
}

export const TABLE_LIST = "reftable/tables.list";

export function refFileIn(common: string, path: Bytes): RefFile | undefined {
  const prefix = `${toBytes(common)}/`;
  const [, worktree = "", name] = /^(worktrees\/[^/]+\/)?(.+)$/s.exec(path.slice(prefix.length)) ?? [];
  return path.startsWith(prefix) && name
    ? { folder: join(common, fromBytes(worktree)).replace(/\/$/, ""), name }
    : undefined;
}

/** Undefined if someone has the file open for writing. With `inode`, it must be that file, and have no other name. */
function readFinishedDraft(path: Buffer, inode?: string): Bytes | undefined {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    const stat = fstatSync(descriptor, { bigint: true });
    const same = inode === undefined || (String(stat.ino) === inode && stat.nlink === 1n);
    return stat.isFile() && same && !isOpenFor(descriptor, "writing") ? readFileSync(descriptor, "latin1") : undefined;
  } finally {
    closeSync(descriptor);
  }
}

function differences(before: Refs, after: Refs): RefUpdate[] {
  const names = [...new Set([...before.keys(), ...after.keys()])];
  return names.map((name) => ({ name, before: before.get(name), after: after.get(name) })).filter(moves);
}

const moves = ({ before, after }: RefUpdate): boolean => before !== after;
const packedRefsOf = (folder: string): Refs => parsePackedRefs(readBytes(join(folder, "packed-refs")));
const looseRefOf = ({ folder, name }: RefFile): string | undefined => parseLooseRef(readBytes(pathIn(folder, name)));

function packedUpdates(folder: string, content: Bytes): RefUpdate[] {
  // A packed value that a loose file hides comes into force when that file is deleted, so it counts now.
  return differences(packedRefsOf(folder), parsePackedRefs(content))
    .map((update) => ({ ...update, before: looseRefOf({ folder, name: update.name }) ?? update.before }))
    .filter(moves);
}

function tableUpdates(folder: string, list: Bytes): RefUpdate[] | undefined {
  const listed = linesOf(readBytes(join(folder, TABLE_LIST)));
  const isSettled = (name: Bytes): boolean =>
    /^[\w-]+\.(ref|log)$/.test(name) && readFinishedDraft(pathIn(folder, `reftable/${name}`)) !== undefined;
  if (!linesOf(list).every((name) => listed.includes(name) || isSettled(name))) return undefined;
  return differences(readReftables(folder), readReftables(folder, list));
}

/** Undefined if the refs could come to differ from what is read here. Only git's own drafts are kept from changing. */
export function updatesByRename(file: RefFile, source: { path: Bytes; inode: string }): RefUpdate[] | undefined {
  const { folder, name } = file;
  if (name.startsWith("reftable/") && name !== TABLE_LIST) {
    return linesOf(readBytes(join(folder, TABLE_LIST))).includes(name.slice("reftable/".length)) ? undefined : [];
  }
  const isDraft = [".lock", ".new"].some((suffix) => source.path === `${toBytes(folder)}/${name}${suffix}`);
  const settled = isDraft && (name === "packed-refs" || source.path.endsWith(".lock")) && name !== "commondir";
  const content = settled ? readFinishedDraft(Buffer.from(source.path, "latin1"), source.inode) : undefined;
  if (content === undefined) return undefined;
  if (name === "packed-refs") return packedUpdates(folder, content);
  if (name === TABLE_LIST) return tableUpdates(folder, content);
  const before = looseRefOf(file) ?? (name === "HEAD" ? undefined : packedRefsOf(folder).get(name));
  return [{ name, before, after: parseLooseRef(content) }].filter(moves);
}

export function updatesByUnlink(file: RefFile): RefUpdate[] {
  const before = file.name.startsWith("refs/") ? looseRefOf(file) : undefined;
  return before ? [{ name: file.name, before, after: packedRefsOf(file.folder).get(file.name) }].filter(moves) : [];
}

/** The git folder of the worktree that has the branch checked out. */
export const worktreeOnBranch = (common: string, branch: Bytes): string | undefined =>
  ownFoldersOf(common).find((own) => readStoredRefs(own, common).get("HEAD") === `ref: ${branch}`);
