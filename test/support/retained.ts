/** For the memory tests, which load this into a process of actplane's. */

import { heapStats } from "bun:jsc";
import { readdirSync, renameSync, writeFileSync } from "node:fs";

/** The program's own data, without what the JIT keeps. */
const DATA = ["Object", "Array", "Map", "Set", "Uint32Array", "string"];

export function countObjects(): number {
  Bun.gc(true);
  const { objectTypeCounts } = heapStats();
  return DATA.reduce((sum, type) => sum + (objectTypeCounts[type] ?? 0), 0);
}

/** Writes what this thread retains, as a line of JSON, into the file `request`, and renames it to `request.done`. */
export function reportRetained(request: string, more: Record<string, number> = {}): void {
  const counts = { ...more, objects: countObjects(), descriptors: readdirSync("/proc/self/fd").length };
  writeFileSync(request, `${JSON.stringify(counts)}\n`);
  renameSync(request, `${request}.done`);
}
