/** What a checkout holds now, as its differences from an index. */

import { constants, lstatSync, readlinkSync, type Stats } from "node:fs";
import { open } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { type Bytes, fromBytes } from "../evaluate/operation.ts";
import { findRepository, type Repository } from "../project/git.ts";
import { readConfig } from "./config.ts";
import { isMissing, pathIn, readBytes, readRegularFile, splitAtNul } from "./files.ts";
import { blobId, type Git, type HashName, type Oid } from "./git.ts";
import { readRefs, resolveRef } from "./refs.ts";

export const MODE = { file: "100644", program: "100755", link: "120000", submodule: "160000" } as const;

/** What a tree or an index has under one path. */
export interface Entry {
  mode: string;
  id: Oid;
}

/** A file on disk. `id` is the hash of its very bytes. */
export interface FileEntry extends Entry {
  /** The ids under which git may store the same file: with LF for CRLF, with `$Id$` bare, or as an LFS pointer. */
  storedAs: Oid[];
}

/** A path from the top level, with what it held on each side. */
export interface Difference<After = Entry> {
  path: Bytes;
  before?: Entry;
  after?: After;
}

/** Git converts only text, and no text is this long. */
const LONGEST_TEXT_BYTES = 32 << 20;
const CHUNK_BYTES = 1 << 20;

/** The output of a git diff with `--raw -z --no-renames`. A file on disk has an id of zeros. */
export function parseRawDiff(fields: Bytes[]): Difference[] {
  const entry = (mode = "", id = ""): Entry | undefined => (Number(mode) ? { mode, id } : undefined);
  const differences: Difference[] = [];
  for (let at = 0; at + 1 < fields.length; at += 2) {
    const [oldMode, newMode, oldId, newId] = (fields[at] as Bytes).slice(1).split(" ");
    differences.push({ path: fields[at + 1] as Bytes, before: entry(oldMode, oldId), after: entry(newMode, newId) });
  }
  return differences;
}

/** Has `git` ignore what the repository's `info/exclude` and the user's own list name, besides each `.gitignore`. */
export async function adoptIgnoreLists(git: Git, { own, top }: Repository): Promise<void> {
  const home = process.env.HOME || homedir();
  const named = (await readConfig(own)).get("core.excludesfile")?.replace(/^~(?=\/)/, () => home);
  const usual = join(process.env.XDG_CONFIG_HOME || join(home, ".config"), "git/ignore");
  const lists = [named ? resolve(top, named) : usual, join(git.common, "info/exclude")];
  git.keep("info/exclude", lists.map(readBytes).join("\n"));
}

/**
 * The paths that may differ from `index`: those whose times or size do, and those that it lacks and git does not
 * ignore. No file is read, so this takes as long as `git status`. A nested repository is one path.
 */
export async function listPossibleChanges(git: Git, top: string, index: string): Promise<Difference<true>[]> {
  const [tracked, untracked] = await Promise.all([
    // To find a submodule dirty, git would run `git status` there, with the submodule's settings.
    git.run(["diff-files", "--raw", "-z", "--no-renames", "--ignore-submodules=dirty"], { top, index }),
    git.run(["ls-files", "-z", "--others", "--exclude-standard"], { top, index }),
  ]);
  const found = new Map<Bytes, Difference<true>>();
  for (const { path, before, after } of parseRawDiff(splitAtNul(tracked))) {
    found.set(path, { path, before, after: after && true });
  }
  for (const path of splitAtNul(untracked).map((name) => name.replace(/\/$/, ""))) {
    found.set(path, { ...found.get(path), path, after: true });
  }
  return [...found.values()];
}

/** The forms in which git may store a text, the first with every conversion. */
function storedForms(content: Buffer): Buffer[] {
  if (content.length > LONGEST_TEXT_BYTES || !(content.includes("\r\n") || content.includes("$Id:"))) return [];
  const bareIdent = (text: Bytes): Bytes => text.replace(/\$Id: [0-9a-f]+ \$/g, () => "$Id$");
  const text = content.toString("latin1");
  const withLf = text.replaceAll("\r\n", "\n");
  return [bareIdent(withLf), withLf, bareIdent(text)].map((form) => Buffer.from(form, "latin1"));
}

const lfsPointer = (sha256: string, size: number): Buffer =>
  Buffer.from(`version https://git-lfs.github.com/spec/v1\noid sha256:${sha256}\nsize ${size}\n`);

async function hashFile(hash: HashName, path: Buffer, size: number): Promise<Omit<FileEntry, "mode">> {
  const [asBlob, forLfs] = [new Bun.CryptoHasher(hash), new Bun.CryptoHasher("sha256")];
  let forms: Buffer[] = [];
  if (size <= LONGEST_TEXT_BYTES) {
    const content = readRegularFile(path) ?? Buffer.alloc(0);
    asBlob.update(`blob ${content.length}\0`).update(content);
    forLfs.update(content);
    forms = storedForms(content);
  } else {
    asBlob.update(`blob ${size}\0`);
    const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
    for await (const chunk of file.createReadStream({ highWaterMark: CHUNK_BYTES, end: size })) {
      for (const hasher of [asBlob, forLfs]) hasher.update(chunk);
    }
  }
  forms.push(lfsPointer(forLfs.digest("hex"), size));
  return { id: asBlob.digest("hex"), storedAs: forms.map((form) => blobId(hash, form)) };
}

export function statOf(top: string, path: Bytes): Stats | undefined {
  try {
    return lstatSync(pathIn(top, path), { throwIfNoEntry: false });
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error;
  }
}

/** Undefined where there is nothing that git could store. */
export async function readEntry(hash: HashName, top: string, path: Bytes): Promise<FileEntry | undefined> {
  const stat = statOf(top, path);
  if (stat?.isFile()) {
    const mode = stat.mode & 0o100 ? MODE.program : MODE.file;
    return { mode, ...(await hashFile(hash, pathIn(top, path), stat.size)) };
  }
  if (stat?.isSymbolicLink()) {
    return { mode: MODE.link, id: blobId(hash, readlinkSync(pathIn(top, path), "buffer")), storedAs: [] };
  }
  const folder = join(top, fromBytes(path));
  const nested = stat?.isDirectory() ? findRepository(folder) : undefined;
  const id = nested?.top === folder && resolveRef(readRefs(nested), "HEAD").id;
  return id ? { mode: MODE.submodule, id, storedAs: [] } : undefined;
}

/** Whether the file is what git has stored as `entry`. Whether it is executable does not count. */
export function holds(file: (Entry & Partial<FileEntry>) | undefined, entry: Entry | undefined): boolean {
  if (!file || !entry) return !file && !entry;
  const sameKind = (file.mode === MODE.link) === (entry.mode === MODE.link);
  return sameKind && (file.id === entry.id || (file.storedAs?.includes(entry.id) ?? false));
}

/** The wanted files whose content or mode is not what `index` says, the untracked among them. */
export async function changedFiles(
  git: Git,
  top: string,
  index: string,
  wanted: (path: Bytes) => boolean = () => true,
): Promise<Difference<FileEntry>[]> {
  const changed: Difference<FileEntry>[] = [];
  for (const { path, before, after: exists } of await listPossibleChanges(git, top, index)) {
    if (!wanted(path)) continue;
    const after = exists && (await readEntry(git.hash, top, path));
    if (!holds(after, before) || after?.mode !== before?.mode) changed.push({ path, before, after });
  }
  return changed;
}
