import { toBytes } from "../evaluate/operation.ts";
import { spawnBare } from "../system/process.ts";

/** The arguments that run this actplane: the compiled binary, or Bun and the entry script. */
export const SELF: string[] = Bun.main.startsWith("/$bunfs/") ? [process.execPath] : [process.execPath, Bun.main];

/** Runs this same binary, even if its file has been replaced or removed since. */
export const spawnSelf = (args: string[], ownGroup: boolean): number =>
  spawnBare("/proc/self/exe", [...SELF, ...args].map(toBytes), ownGroup);
