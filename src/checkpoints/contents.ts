import { join } from "node:path";
import { linesOf } from "../git/files.ts";
import { blobId, Git, type Oid } from "../git/git.ts";
import type { Store, Subject } from "./store.ts";

/** How much is asked of git at once. */
const BATCH_BYTES = 64 << 20;

/** A git that sees the objects which the store has kept, and the repository's. */
export const keptGit = (store: Store, { git, hash }: Subject): Git | undefined =>
  git && new Git(git.common, store.gitFolder, hash);

/** The size of each of these objects that git has. */
async function sizesOf(git: Git, ids: Oid[]): Promise<Map<Oid, number>> {
  if (ids.length === 0) return new Map();
  const output = await git.run(["cat-file", "--batch-check", "--buffer"], { input: `${ids.join("\n")}\n` });
  const fields = linesOf(output).map((line) => line.split(" "));
  return new Map(fields.flatMap(([id = "", , size]) => (size ? [[id, Number(size)]] : [])));
}

/** In batches of bounded size. A run can spoil git's files, so what does not match its id is left out. */
async function* readFromGit(git: Git, ids: Oid[]): AsyncGenerator<[Oid, Buffer]> {
  const batches: Oid[][] = [];
  let room = 0;
  for (const [id, size] of await sizesOf(git, ids).catch(() => [])) {
    if (size > room) {
      batches.push([]);
      room = BATCH_BYTES;
    }
    if (batches.length === 0) batches.push([]);
    batches.at(-1)?.push(id);
    room -= size;
  }
  for (const batch of batches) {
    for (const [id, { content }] of await git.read(batch).catch(() => [])) {
      if (blobId(git.hash, content) === id) yield [id, content];
    }
  }
}

/** The content for each id that the store or git has, once and in no particular order. */
export async function* readContents(store: Store, subject: Subject, ids: Iterable<Oid>): AsyncGenerator<[Oid, Buffer]> {
  const elsewhere: Oid[] = [];
  for (const id of new Set(ids)) {
    const content = store.get(id);
    if (content) yield [id, content];
    else elsewhere.push(id);
  }
  const git = elsewhere.length ? keptGit(store, subject) : undefined;
  if (git) yield* readFromGit(git, elsewhere);
}

/** Those of the objects that the repository itself does not have, whatever the store has kept. */
export async function missingFromRepository(store: Store, { git, hash }: Subject, ids: Oid[]): Promise<Oid[]> {
  const bare = git && new Git(git.common, join(store.path, "borrower"), hash);
  const present = await (bare && sizesOf(bare, [...new Set(ids)]).catch(() => undefined));
  return ids.filter((id) => !present?.has(id));
}
