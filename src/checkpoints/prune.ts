/** Drops checkpoints by age and by size, and then whatever only they needed. */

import { readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Oid } from "../git/git.ts";
import { missingFromRepository, readContents } from "./contents.ts";
import { objectFiles, objectFolders, openObjects } from "./kept-objects.ts";
import { LIMITS } from "./limits.ts";
import type { Checkpoint, Store, Subject } from "./store.ts";

/** The ids of all listings and contents that the checkpoints, and the memory of the last scan, lead to. */
function reachable(store: Store): Set<Oid> {
  const reached = new Set<Oid>();
  const listed = new Set<Oid>();
  const visit = (listing: Oid): void => {
    if (listed.has(listing)) return;
    listed.add(listing);
    reached.add(listing);
    for (const { kind, id } of store.listing(listing).values()) {
      if (kind === "folder") visit(id);
      else if (kind === "file" || kind === "link") reached.add(id);
    }
  };
  for (const [json] of store.database.query("SELECT json FROM scanned").values()) visit(JSON.parse(json as string).id);
  for (const { files, repository } of store.checkpoints()) {
    visit(files);
    if (!repository) continue;
    visit(repository.files);
    if (repository.shared) visit(repository.shared);
    reached.add(repository.refs);
  }
  store.dropListings();
  return reached;
}

function drop(store: Store, checkpoints: Checkpoint[]): void {
  const { database } = store;
  store.inTransaction(() => {
    for (const { number } of checkpoints) database.query("DELETE FROM checkpoints WHERE number = ?").run(number);
    const reached = reachable(store);
    for (const [id] of database.query("SELECT id FROM blobs").values() as Oid[][]) {
      if (!reached.has(id as Oid)) database.query("DELETE FROM blobs WHERE id = ?").run(id as Oid);
    }
  });
}

/** The object files that only the store still has, each with its size and the time when that was first seen. */
function orphanedObjects(store: Store, common: string): { path: string; bytes: number; sinceMs: number }[] {
  using kept = openObjects(store.gitFolder);
  using objects = openObjects(common);
  const seen = store.note<Record<string, number>>("orphaned") ?? {};
  const orphans = (kept ? objectFolders(kept) : []).flatMap((name) => {
    using ours = kept?.child(name);
    using theirs = objects?.child(name);
    const present = new Set(theirs?.names());
    return (ours ? objectFiles(ours) : [])
      .filter((file) => !present.has(file))
      .map((file) => ({ path: `${name}/${file}`, bytes: ours?.stat(file)?.size ?? 0 }));
  });
  const dated = orphans.map((orphan) => ({ ...orphan, sinceMs: seen[orphan.path] ?? Date.now() }));
  store.setNote("orphaned", Object.fromEntries(dated.map(({ path, sinceMs }) => [path, sinceMs])));
  return dated;
}

/** Lets go of the files that git had dropped before the oldest checkpoint. Returns the size of the other orphans. */
async function releaseObjects(store: Store, subject: Subject): Promise<number> {
  if (!subject.git) return 0;
  const oldestMs = store.checkpoints()[0]?.timeMs ?? 0;
  const { old = [], needed = [] } = Object.groupBy(orphanedObjects(store, subject.git.common), ({ sinceMs }) =>
    sinceMs < oldestMs ? "old" : "needed",
  );
  if (old.length > 0) {
    // A file that has not changed since is still listed by the id under which git once had it.
    const borrowed = [...reachable(store)].filter((id) => !store.has(id));
    const missing = await missingFromRepository(store, subject, borrowed);
    for await (const [id, content] of readContents(store, subject, missing)) store.put(id, content);
    for (const { path } of old) rmSync(join(store.gitFolder, "objects", path), { force: true });
  }
  return needed.reduce((sum, { bytes }) => sum + bytes, 0);
}

/** The stores of projects in which nothing has run for too long. */
function removeIdleStores(own: Store, nowMs: number): void {
  const folder = dirname(own.path);
  for (const name of readdirSync(folder).filter((name) => join(folder, name) !== own.path)) {
    const times = ["", "store.db", "store.db-wal"].map(
      (file) => statSync(join(folder, name, file), { throwIfNoEntry: false })?.mtimeMs ?? 0,
    );
    if (Math.max(...times) + LIMITS.ageMs < nowMs) rmSync(join(folder, name), { recursive: true, force: true });
  }
}

/** `latest` stays whatever its age and size, and so does the first checkpoint of its run. Returns how many went. */
export async function prune(store: Store, latest: Checkpoint): Promise<number> {
  const all = store.checkpoints();
  const first = all.find(({ run }) => run === latest.run);
  const candidates = all.filter(({ number }) => number !== first?.number && number < latest.number);
  const expired = candidates.filter(({ timeMs }) => timeMs + LIMITS.ageMs < latest.timeMs).length;
  let dropped = 0;
  for (let count = expired; ; count = Math.ceil((candidates.length - dropped) / 4)) {
    drop(store, candidates.slice(dropped, dropped + count));
    dropped += count;
    const bytes = (await releaseObjects(store, latest.subject)) + store.bytes;
    if (bytes <= LIMITS.storeBytes || dropped === candidates.length) break;
  }
  removeIdleStores(store, latest.timeMs);
  return dropped;
}
