/** Whenever the file `$COUNT` appears, the supervisor says there what it retains. */

import { heapStats } from "bun:jsc";
import { existsSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { Dispatcher } from "../../src/engine/seccomp/dispatcher.ts";

/** The engine's own data, without what the JIT keeps. */
const DATA = ["Object", "Array", "Map", "Set", "Uint32Array", "string"];

function countObjects(): number {
  Bun.gc(true);
  const { objectTypeCounts } = heapStats();
  return DATA.reduce((sum, type) => sum + (objectTypeCounts[type] ?? 0), 0);
}

const request = process.env.COUNT as string;
const { onTick } = Dispatcher.prototype;

Dispatcher.prototype.onTick = function (nowMs) {
  if (existsSync(request)) {
    const unswept = countObjects();
    // What has ended is dropped in batches, by the second sweep that finds it so.
    for (let sweeps = 0; sweeps < 2; sweeps++) {
      this.run.tree.sweep();
      this.run.openObjects.sweep();
    }
    const counts = { unswept, objects: countObjects(), descriptors: readdirSync("/proc/self/fd").length };
    writeFileSync(request, `${JSON.stringify(counts)}\n`);
    renameSync(request, `${request}.done`);
  }
  return onTick.call(this, nowMs);
};
