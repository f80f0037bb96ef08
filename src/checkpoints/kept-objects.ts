/**
 * A checkpoint names what git has by its id, and copies none of it. So that `git gc` or the loss of `.git` takes
 * nothing away, the store has a hard link to each of the repository's object files, which git never changes.
 */

import { toBytes } from "../evaluate/operation.ts";
import { S } from "../system/constants.ts";
import { Folder } from "../system/folder.ts";
import { ERRNO } from "../system/libc.ts";
import { LIMITS } from "./limits.ts";
import { isSettled } from "./stamp.ts";
import type { Store } from "./store.ts";

const OBJECT_FOLDER = /^([0-9a-f]{2}|pack)$/;
const OBJECT_FILE = /^([0-9a-f]{38,62}|(pack|loose)-[0-9a-f]+\.(pack|idx|promisor))$/;
const READ_ONLY = 0o444;

export const objectFolders = (objects: Folder): string[] =>
  (objects.names() ?? []).filter((name) => OBJECT_FOLDER.test(name));

/** Git finds a pack by its index, which therefore comes last. */
export const objectFiles = (folder: Folder): string[] =>
  (folder.names() ?? [])
    .filter((name) => OBJECT_FILE.test(name))
    .sort((a, b) => Number(a.endsWith(".idx")) - Number(b.endsWith(".idx")));

export const openObjects = (gitFolder: string, create = false): Folder | undefined =>
  Folder.open(toBytes(`${gitFolder}/objects`), create);

/** Gives `to` the files of one subfolder that it lacks. Returns false if some did not fit in `room`. */
function share(from: Folder, to: Folder, subfolder: string, room: { bytes: number }): boolean {
  using source = from.child(subfolder);
  using target = source && to.descend(subfolder, true);
  if (!source || !target) return false;
  const present = new Set(target.names());
  let whole = true;
  for (const name of objectFiles(source)) {
    if (present.has(name) || source.stat(name)?.type !== S.IFREG) continue;
    if (name.endsWith(".idx") && !target.stat(name.replace(/idx$/, "pack"))) continue;
    const failure = -source.linkInto(target, name);
    if (!failure || failure === ERRNO.EEXIST || failure === ERRNO.ENOENT) continue;
    // It is on another file system, or another user's.
    const content = source.read(name, room.bytes);
    whole &&= content !== undefined;
    if (!content) continue;
    room.bytes -= content.length;
    target.remove("tmp_actplane");
    target.create("tmp_actplane", content, READ_ONLY);
    target.rename("tmp_actplane", name, true);
  }
  return whole;
}

/** Returns false if some objects could be neither linked nor copied, so that checkpoints rely on the repository. */
export function keepObjects(store: Store, common: string): boolean {
  using objects = openObjects(common);
  using kept = openObjects(store.gitFolder, true) as Folder;
  if (!objects) return false;
  const last = store.note<Record<string, [changedMs: number, whole: boolean]>>("objects") ?? {};
  const now: typeof last = {};
  const [room, nowMs] = [{ bytes: LIMITS.copiedObjectBytes }, Date.now()];
  for (const name of objectFolders(objects)) {
    const stat = objects.stat(name);
    if (!stat) continue;
    const known = last[name];
    now[name] =
      known?.[0] === stat.changedMs
        ? known
        : [isSettled(stat, nowMs) ? stat.changedMs : 0, share(objects, kept, name, room)];
  }
  if (!Bun.deepEquals(now, last)) store.setNote("objects", now);
  return Object.values(now).every(([, whole]) => whole);
}

/** Gives the repository back every object file that it no longer has. */
export function returnObjects(store: Store, common: string): void {
  using kept = openObjects(store.gitFolder);
  using objects = openObjects(common, true);
  if (!kept || !objects) return;
  for (const name of objectFolders(kept)) share(kept, objects, name, { bytes: Number.POSITIVE_INFINITY });
}
