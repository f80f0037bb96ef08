/** What the store remembers of a tree's last scan, by which the next one skips what has not changed. */

import type { Database } from "bun:sqlite";
import type { Bytes } from "../evaluate/operation.ts";
import type { Oid } from "../git/git.ts";
import type { Omitted } from "./listing.ts";
import { Stamps } from "./stamp.ts";

/** How a folder is treated, which holds for as long as `key` is the same. */
export interface Treatment {
  key: string;
  ignored: boolean;
  /** It is ignored and large, so only what is tracked or was listed before is looked at. */
  partial: boolean;
}

/** What the store remembers of a folder. */
export interface Scanned extends Treatment {
  changedMs: number;
  /** Joined by `/`. */
  names: Bytes;
  /** Those of them that are looked into even if they are unchanged. */
  notable: Bytes[];
  /** Of a partial folder, those that it had before and has no longer. */
  absent: Bytes[];
  /** Stands for the entries of its subfolders. */
  subfolders: string;
  id: Oid;
  omitted: Omitted[];
}

export type LastRow = [path: Bytes, json: string, stamps: Uint8Array];

/** One row for each folder, sorted by path. */
export const lastScan = (database: Database, tree: string): LastRow[] =>
  database.query("SELECT path, json, stamps FROM scanned WHERE tree = ? ORDER BY path").values(tree) as LastRow[];

export const parseScanned = ([, json, stamps]: LastRow): Scanned & { stamps: Stamps } =>
  Object.assign(JSON.parse(json), { stamps: Stamps.from(stamps) });
