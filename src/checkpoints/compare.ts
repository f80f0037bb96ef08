import type { Bytes } from "../evaluate/operation.ts";
import type { Oid } from "../git/git.ts";
import { below, type Entry, isSame, type Listing } from "./listing.ts";
import type { Store } from "./store.ts";

export interface PathChange {
  path: Bytes;
  before?: Entry;
  after?: Entry;
}

const NOTHING: Listing = new Map();

const folderOf = (id: Oid | undefined): Entry | undefined => (id ? { kind: "folder", mode: 0, id } : undefined);

/** Whether what lies below this entry is unknown unless it is listed. */
const isIncomplete = (entry: Entry | undefined): boolean => entry?.omission !== undefined;

const present = (entry: Entry | undefined): Entry | undefined => (entry?.kind === "absent" ? undefined : entry);

/** Every path that differs between two listings, a folder before what it holds. */
export function compare(store: Store, before: Oid | undefined, after: Oid | undefined): PathChange[] {
  const changes: PathChange[] = [];
  const inside = (entry: Entry | undefined): Listing => (entry?.kind === "folder" ? store.listing(entry.id) : NOTHING);
  const visit = (folder: Bytes, from: Entry | undefined, to: Entry | undefined): void => {
    if (from?.id === to?.id) return;
    const [old, now] = [inside(from), inside(to)];
    for (const name of [...new Set([...old.keys(), ...now.keys()])].sort()) {
      if ((!old.has(name) && isIncomplete(from)) || (!now.has(name) && isIncomplete(to))) continue;
      const change = { path: below(folder, name), before: present(old.get(name)), after: present(now.get(name)) };
      if (!isSame(change.before, change.after)) changes.push(change);
      if (change.before?.kind === "folder" || change.after?.kind === "folder")
        visit(change.path, change.before, change.after);
    }
  };
  visit("", folderOf(before), folderOf(after));
  return changes;
}

export function entryAt(store: Store, listing: Oid | undefined, path: Bytes): Entry | undefined {
  let entry = folderOf(listing);
  for (const name of path.split("/")) entry = entry?.kind === "folder" ? store.listing(entry.id).get(name) : undefined;
  return present(entry);
}

/** Whether a change is worth a line of its own: a folder that merely comes or goes with its files is not. */
export function isNotable(store: Store, { before, after }: PathChange): boolean {
  const only = before && after ? undefined : (before ?? after);
  return only?.kind !== "folder" || isIncomplete(only) || store.listing(only.id).size === 0;
}

export const verbOf = ({ before, after }: PathChange): "added" | "changed" | "deleted" =>
  before ? (after ? "changed" : "deleted") : "added";

/** Whether the path is one of `chosen`, or lies below one. With none chosen, all are. */
export const isChosen = (path: Bytes, chosen: Bytes[]): boolean =>
  chosen.length === 0 || chosen.some((each) => each === "" || path === each || path.startsWith(`${each}/`));
