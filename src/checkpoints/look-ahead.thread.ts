import { Database } from "bun:sqlite";
import { Folder } from "../system/folder.ts";
import { blockSignals } from "../system/thread.ts";
import { type LastRow, lastScan, parseScanned } from "./last-scan.ts";
import { type Assignment, PROGRESS } from "./look-ahead.ts";

// The entry point of a thread that checks folders ahead of a scan (see look-ahead.ts).

function isUnchanged(top: Folder, row: LastRow): boolean {
  const { changedMs, names, stamps, partial } = parseScanned(row);
  using folder = partial || !changedMs ? undefined : top.descend(row[0]);
  return folder?.stat()?.changedMs === changedMs && folder.hasStamps(names, stamps.numbers);
}

function lookAhead({ database, tree, top, progress }: Assignment): void {
  using store = new Database(database, { readonly: true });
  using folder = Folder.open(top);
  const rows = lastScan(store, tree);
  for (let at = rows.length - 1; folder && at >= 0; at--) {
    const state = Atomics.compareExchange(progress, at, PROGRESS.waiting, PROGRESS.claimed);
    if (state === PROGRESS.scanned) return;
    if (state === PROGRESS.waiting && isUnchanged(folder, rows[at] as LastRow))
      Atomics.compareExchange(progress, at, PROGRESS.claimed, PROGRESS.unchanged);
  }
}

blockSignals();
addEventListener(
  "message",
  (event) => {
    try {
      lookAhead((event as MessageEvent).data);
    } catch {
      // The scan will meet the same trouble, and knows what to make of it.
    }
  },
  { once: true },
);
