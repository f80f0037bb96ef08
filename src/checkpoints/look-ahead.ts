/**
 * A scan spends most of its time finding that files have not changed. So in a large project, other threads check the
 * folders of the last scan from the far end, until they meet the scan. It never waits for them, and checks by itself
 * whatever they have not found unchanged.
 */

import type { Bytes } from "../evaluate/operation.ts";
import { Stamps } from "./stamp.ts";
import type { Store } from "./store.ts";

/** Checking this many entries takes twice as long as starting a thread. */
const ENTRIES_FOR_A_THREAD = 6000;
const MOST_THREADS = 7;

export const PROGRESS = { waiting: 0, claimed: 1, unchanged: 2, scanned: 3 } as const;

/** The one message to each thread. */
export interface Assignment {
  database: string;
  tree: string;
  top: Bytes;
  /** One of `PROGRESS` for each folder, in the order of `lastScan`. Shared by all the threads. */
  progress: Uint8Array;
}

export class LookAhead {
  private readonly progress: Uint8Array;
  private readonly version: number;

  constructor(
    private readonly store: Store,
    tree: string,
    top: Bytes,
  ) {
    this.version = store.changeCount;
    const query = store.database.query("SELECT count(*), total(length(stamps)) FROM scanned WHERE tree = ?");
    const [folders, bytes] = query.values(tree)[0] as [number, number];
    const worthwhile = Math.floor(bytes / Stamps.BYTES_EACH / ENTRIES_FOR_A_THREAD);
    this.progress = new Uint8Array(new SharedArrayBuffer(folders));
    const assignment: Assignment = { database: store.database.filename, tree, top, progress: this.progress };
    for (let left = Math.min(worthwhile, navigator.hardwareConcurrency - 1, MOST_THREADS); left > 0; left--) {
      const thread = new Worker(new URL("./look-ahead.thread.ts", import.meta.url));
      thread.unref();
      thread.postMessage(assignment);
    }
  }

  /** False if another process has written to the store since, so that the threads may have read another scan. */
  get isCurrent(): boolean {
    return this.store.changeCount === this.version;
  }

  /** Tells the threads that the scan has reached a folder, and returns whether they found it unchanged. */
  reach(position: number): boolean {
    return Atomics.exchange(this.progress, position, PROGRESS.scanned) === PROGRESS.unchanged;
  }
}
