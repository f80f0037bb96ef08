import { type Bytes, toBytes } from "../evaluate/operation.ts";
import type { Oid } from "../git/git.ts";
import { AT } from "../system/constants.ts";
import { statPath } from "../system/stat.ts";
import type { Entry } from "./listing.ts";
import type { Checkpoint, Store } from "./store.ts";

/** File times lag behind the clock by up to a tick. */
const TICK_MS = 20;

function* fileIds(store: Store, listing: Oid): Generator<Oid> {
  for (const { kind, id } of store.listing(listing).values()) {
    if (kind === "folder") yield* fileIds(store, id);
    else if (kind === "file") yield id;
  }
}

/**
 * Tells a file that was moved here from where `target` does not reach, such as a large ignored folder: it is older than
 * that checkpoint, which lacks its content. Deleting it would not put it back, and would take its only name.
 */
export function movedInSince(store: Store, target: Checkpoint): (path: Bytes, entry: Entry) => boolean {
  let kept: Set<Oid> | undefined;
  return (path, { kind, id }) => {
    if (kind !== "file") return false;
    const stat = statPath(`${toBytes(target.subject.top)}/${path}`, AT.SYMLINK_NOFOLLOW);
    if (!stat?.bornMs || stat.links > 1) return false;
    if (Math.max(stat.bornMs, stat.modifiedMs) + TICK_MS >= target.timeMs) return false;
    kept ??= new Set(fileIds(store, target.files));
    return !kept.has(id);
  };
}
