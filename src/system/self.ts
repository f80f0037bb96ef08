import { spawnBare } from "./process.ts";

/** The arguments that run this actplane: the compiled binary, or Bun and the entry script. */
export const SELF: string[] = Bun.main.startsWith("/$bunfs/") ? [process.execPath] : [process.execPath, Bun.main];

/** The collector reads /proc/self/statm at any allocation, which in a held process the rules would have to judge. */
const ENVIRONMENT = ["BUN_JSC_useGC=0"];

/** Runs this same binary, even if its file has been replaced or removed since. */
export const spawnSelf = (args: string[], ownGroup: boolean): number =>
  spawnBare(
    "/proc/self/exe",
    [...SELF, ...args].map((word) => Buffer.from(word).toString("latin1")),
    ENVIRONMENT,
    ownGroup,
  );
