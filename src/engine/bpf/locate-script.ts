import { realpath } from "node:fs/promises";
import { posix } from "node:path";
import type { Bytes } from "../../evaluate/operation.ts";

/** The places where `name` could be found for that process, the most exact first. */
function spellingsOf(pid: number, name: Bytes, cwd: Bytes): Bytes[] {
  const descriptor = name === "/dev/stdin" ? "0" : /^\/(?:dev|proc\/self)\/fd\/(\d+)$/.exec(name)?.[1];
  if (descriptor) return [`/proc/${pid}/fd/${descriptor}`];
  // /proc leads into the process's own mounts, but is closed for one that is not dumpable.
  return name.startsWith("/") ? [`/proc/${pid}/root${name}`, name] : [`/proc/${pid}/cwd/${name}`, `${cwd}/${name}`];
}

/**
 * Where the script that a process hands to an interpreter really lies, if its name does not say so. A hook cannot
 * resolve a path. The root helper must not, since it would see through folders that are closed to the user.
 */
export async function locateScript(pid: number, name: Bytes, cwd: Bytes): Promise<Bytes | undefined> {
  for (const spelling of spellingsOf(pid, name, cwd)) {
    const found = await realpath(Buffer.from(spelling, "latin1"), "buffer").catch(() => undefined);
    const path = found?.toString("latin1");
    if (path) return path === posix.resolve(cwd, name) ? undefined : path;
  }
  return undefined;
}
