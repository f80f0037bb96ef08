import type { Bytes } from "../evaluate/operation.ts";
import type { Oid } from "../git/git.ts";
import { LIMITS, mebibytes } from "./limits.ts";

/** Why a checkpoint knows only that something was there. */
export const OMISSIONS = {
  large: `over ${mebibytes(LIMITS.fileBytes)}`,
  ignored: `ignored, and over ${mebibytes(LIMITS.ignoredFileBytes)}`,
  folder: `an ignored folder of over ${LIMITS.ignoredFolder.entries} entries or ${mebibytes(LIMITS.ignoredFolder.bytes)}`,
  total: `past the ${mebibytes(LIMITS.copiedBytes)} that one checkpoint copies`,
  many: "past the number of files that one checkpoint holds",
  deep: `over ${LIMITS.depth} folders deep`,
  unreadable: "unreadable",
  mount: "another file system",
  repository: "the history of another repository",
};
export type Omission = keyof typeof OMISSIONS;

/** What a checkpoint has under one name. */
export interface Entry {
  kind: "file" | "link" | "folder" | "omitted" | "absent";
  /** The permission bits. */
  mode: number;
  /** Git's id for a file's bytes, a link's target or a folder's listing. For what is omitted, its size and time. */
  id: Oid;
  /** Git ignores it. */
  ignored?: boolean;
  /** Why it is omitted. A folder that has this is listed in part, so that a name which it lacks says nothing,
   * and one that it has lost is listed as `absent`. */
  omission?: Omission;
  /** Of such a folder, which is all that shows a change to its other entries. */
  modifiedMs?: number;
}

export type Listing = Map<Bytes, Entry>;

export interface Omitted {
  path: Bytes;
  omission: Omission;
}

type Row = [
  name: Bytes,
  kind: Entry["kind"],
  mode: number,
  id: Oid,
  ignored: 0 | 1,
  omission?: Omission,
  modifiedMs?: number,
];

export function encodeListing(listing: Listing): Buffer {
  const rows = [...listing].map(([name, { kind, mode, id, ignored, omission, modifiedMs = 0 }]): Row => {
    return omission
      ? [name, kind, mode, id, ignored ? 1 : 0, omission, modifiedMs]
      : [name, kind, mode, id, ignored ? 1 : 0];
  });
  return Buffer.from(JSON.stringify(rows), "latin1");
}

export function decodeListing(encoded: Buffer): Listing {
  const rows: Row[] = JSON.parse(encoded.toString("latin1"));
  return new Map(
    rows.map(([name, kind, mode, id, ignored, omission, modifiedMs]) => [
      name,
      { kind, mode, id, ignored: !!ignored, omission, modifiedMs },
    ]),
  );
}

/** What lies in a folder is compared name by name, so only the folder's own mode counts here. */
export function isSame(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!a || !b) return a === b;
  return (
    a.kind === b.kind && a.mode === b.mode && (a.kind === "folder" ? a.modifiedMs === b.modifiedMs : a.id === b.id)
  );
}

export const ABSENT: Entry = { kind: "absent", mode: 0, id: "" };

export const below = (folder: Bytes, name: Bytes): Bytes => (folder ? `${folder}/${name}` : name);

export function splitPath(path: Bytes): [folder: Bytes, name: Bytes] {
  const slash = path.lastIndexOf("/");
  return [path.slice(0, Math.max(slash, 0)), path.slice(slash + 1)];
}
