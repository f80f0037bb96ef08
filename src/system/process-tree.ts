import { attempt } from "./libc.ts";
import { readChildren, readStat } from "./proc.ts";
import { SIGNAL } from "./signals.ts";

export const SHELLS = ["sh", "bash", "dash", "zsh", "ksh", "ash"];

/** Children that `Bun.spawn` waits for. Whoever collects orphans must leave them their exit status. */
export const awaitedChildren = new Set<number>();

/** Each is stopped before its children are listed, so none can fork, or be orphaned, out of sight. */
export function killDescendants(pid: number): void {
  const found = new Set<number>();
  for (let known = -1; known < found.size; ) {
    known = found.size;
    for (const child of readChildren(pid)) found.add(child);
    for (const member of found) {
      attempt("kill", member, SIGNAL.SIGSTOP);
      for (const child of readChildren(member)) found.add(child);
    }
  }
  for (const member of found) attempt("kill", member, SIGNAL.SIGKILL);
}

/** A process, its parent and so on, with their names, up to and without `end`. It is cut short if one of them ends meanwhile. */
export function ancestry(pid: number, end = 0): { pid: number; name: string; parent: number }[] {
  const line = [];
  for (let stat = readStat(pid), at = pid; stat && at !== end; at = stat.parent, stat = readStat(at)) {
    line.push({ pid: at, name: stat.name, parent: stat.parent });
  }
  return line;
}
