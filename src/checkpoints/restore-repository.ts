/**
 * Refs are written as files, and not by git, which would run the hooks and follow the links that a run had left, and
 * would leave its locks behind if it were killed.
 */

import { type Bytes, toBytes } from "../evaluate/operation.ts";
import { linesOf } from "../git/files.ts";
import type { HashName, Oid } from "../git/git.ts";
import { forEachIndexEntry, INDEX_FIELD } from "../git/index-entries.ts";
import type { RefUpdate } from "../git/ref-updates.ts";
import { usesReftable } from "../git/refs.ts";
import { encodeReftable } from "../git/reftable-writer.ts";
import { S } from "../system/constants.ts";
import { Folder } from "../system/folder.ts";
import { entryAt } from "./compare.ts";
import { missingFromRepository } from "./contents.ts";
import { returnObjects } from "./kept-objects.ts";
import { LIMITS } from "./limits.ts";
import { splitPath } from "./listing.ts";
import type { Left } from "./plan-files.ts";
import { type RepositoryPlan, refsOf } from "./plan-repository.ts";
import { restoreFiles, tryStep } from "./restore-files.ts";
import type { Store, Subject } from "./store.ts";
import { TreeWriter } from "./tree-writer.ts";

const SUBMODULE_MODE = 0o160000;

/** Returns what failed. */
export async function restoreRepository(store: Store, subject: Subject, plan: RepositoryPlan): Promise<Left[]> {
  const { git, hash } = subject;
  if (!git || plan.steps.length + plan.shared.length + plan.refs.length === 0) return [];
  using own = Folder.open(toBytes(git.own), true);
  using common = Folder.open(toBytes(git.common), true);
  if (!own || !common) return [{ name: ".git", cause: "it is no longer a folder", matters: true }];
  const failed: Left[] = [];
  if ((await missingFromRepository(store, subject, namedObjects(store, hash, plan))).length > 0)
    tryStep(failed, ".git/objects", () => returnObjects(store, git.common));
  const files = await restoreFiles(store, subject, own, plan.steps, new Map([["index", plan.target.indexModifiedMs]]));
  files.push(...(await restoreFiles(store, subject, common, plan.shared)));
  const write = usesReftable(git.common) ? addReftable : writeRefFiles;
  const { head = [], shared = [] } = Object.groupBy(plan.refs, ({ name }) => (name === "HEAD" ? "head" : "shared"));
  tryStep(failed, "refs", () => failed.push(...write(common, shared, hash)));
  tryStep(failed, "HEAD", () => failed.push(...write(own, head, hash)));
  return [...failed, ...files.map((each) => ({ ...each, name: `.git/${each.name}` }))];
}

/** The objects that the checkpoint's refs and index name. */
function namedObjects(store: Store, hash: HashName, { target }: RepositoryPlan): Oid[] {
  const ids = [...refsOf(store, { files: "", repository: target }).values()].filter((id) => !id.startsWith("ref: "));
  const entry = entryAt(store, target.files, "index");
  const index = entry?.kind === "file" ? store.require(entry.id) : undefined;
  if (index?.toString("latin1", 0, 4) !== "DIRC") return ids;
  forEachIndexEntry(index, hash, (_, start, flagsAt) => {
    if (index.readUInt32BE(start + INDEX_FIELD.mode) !== SUBMODULE_MODE)
      ids.push(index.toString("hex", start + INDEX_FIELD.id, flagsAt));
  });
  return ids;
}

function putText(writer: TreeWriter, path: Bytes, content: Bytes | Buffer): void {
  const bytes = typeof content === "string" ? Buffer.from(content, "latin1") : content;
  writer.folder(splitPath(path)[0], true);
  writer.put(path, { bytes, mode: 0o666 & ~process.umask() }, true);
}

const readText = (folder: Folder, name: Bytes): Bytes => folder.read(name, LIMITS.fileBytes)?.toString("latin1") ?? "";

/** A ref cannot be made where another's folder is left over, and `refs/heads` itself must stay. */
function removeWithEmptyFolders(gitFolder: Folder, path: Bytes, keptDepth: number): void {
  for (let [parent, name] = splitPath(path); ; [parent, name] = splitPath(parent)) {
    using folder = gitFolder.descend(parent);
    folder?.remove(name);
    if (parent.split("/").length <= keptDepth || folder?.names()?.length !== 0) return;
  }
}

function removeEmptyTree(parent: Folder, name: Bytes): void {
  using folder = parent.child(name);
  if (!folder) return;
  for (const each of folder.names() ?? []) removeEmptyTree(folder, each);
  parent.remove(name);
}

function writeRefFiles(gitFolder: Folder, changes: RefUpdate[]): Left[] {
  const failed: Left[] = [];
  using writer = new TreeWriter(gitFolder);
  writer.folder("refs", true);
  const deleted = new Set(changes.filter(({ after }) => !after).map(({ name }) => name));
  const packed = readText(gitFolder, "packed-refs");
  // A line that begins with `^` belongs to the tag before it.
  const rest = packed.replace(/^[0-9a-f]+ (.+)\n(\^.*\n)?/gm, (lines, name) => (deleted.has(name) ? "" : lines));
  if (rest !== packed) putText(writer, "packed-refs", rest);
  for (const name of deleted) {
    tryStep(failed, name, () => {
      removeWithEmptyFolders(gitFolder, `logs/${name}`, 3);
      removeWithEmptyFolders(gitFolder, name, 2);
    });
  }
  for (const { name, after } of changes.filter(({ after }) => after)) {
    tryStep(failed, name, () => {
      const [parent, last] = splitPath(name);
      removeEmptyTree(writer.folder(parent, true), last);
      putText(writer, name, `${after}\n`);
    });
  }
  return failed;
}

function addReftable(gitFolder: Folder, changes: RefUpdate[], hash: HashName): Left[] {
  if (changes.length === 0) return [];
  using writer = new TreeWriter(gitFolder);
  // By these two, git knows a repository.
  writer.folder("refs", true);
  if (gitFolder.stat("HEAD")?.type !== S.IFREG) putText(writer, "HEAD", "ref: refs/heads/.invalid\n");
  const tables = linesOf(readText(writer.folder("reftable", true), "tables.list"));
  const update = Number(tables.at(-1)?.split("-")[1] ?? 0) + 1;
  const number = `0x${update.toString(16).padStart(12, "0")}`;
  const name = `${number}-${number}-${crypto.randomUUID().slice(0, 8)}.ref`;
  putText(writer, `reftable/${name}`, encodeReftable(new Map(changes.map((c) => [c.name, c.after])), update, hash));
  putText(writer, "reftable/tables.list", `${[...tables, name].join("\n")}\n`);
  return [];
}
