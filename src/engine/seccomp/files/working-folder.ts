import type { Bytes } from "../../../evaluate/operation.ts";
import { AT, PATH_MAX, RESOLVE, S } from "../../../system/constants.ts";
import { statPath } from "../../../system/stat.ts";
import type { Call } from "../notify/call.ts";
import type { LauncherPaths } from "./launcher-paths.ts";
import { isTidy, type Target } from "./target.ts";
import { openPath } from "./walk.ts";

// A path that starts at the working folder takes two lookups in /proc, which are slow: one for that folder, and one for
// the name of what was found. So the folder's path is remembered, as a guess that one lookup confirms.

const withoutLeadingDot = (path: Bytes): Bytes => (path.startsWith("./") ? path.slice(2) : path);

/** Call with what a relative path led to. One that led nowhere is often followed by more, which no guess can help. */
export function rememberWorkingFolder({ tracee }: Call, path: Bytes, target: Target | undefined): void {
  const rest = withoutLeadingDot(path);
  tracee.workingFolder = target?.seen.endsWith(`/${rest}`) ? target.seen.slice(0, -rest.length) : undefined;
}

/** Undefined unless the path leads to the same file as it would from the remembered folder. */
export function findByGuess(paths: LauncherPaths, call: Call, path: Bytes, follow: boolean): Target | undefined {
  const { tid, tracee, credentials } = call;
  if (!tracee.workingFolder || call.resolve || !credentials.direct || call.root !== undefined) return undefined;
  const spelling = tracee.workingFolder + withoutLeadingDot(path);
  if (spelling.length >= PATH_MAX || !isTidy(spelling)) return undefined;
  const fd = openPath(call, AT.FDCWD, spelling, follow, RESOLVE.NO_SYMLINKS);
  if (fd < 0) return undefined;
  const target = paths.describe(tid, call.keep(fd), spelling);
  const { id, mount, type, links } = target.stat;
  // A file with several names could be the same under another.
  if (target.proc || (links !== 1 && type !== S.IFDIR)) return undefined;
  const reached = statPath(`/proc/${tid}/cwd/${path}`, AT.SYMLINK_NOFOLLOW);
  return reached?.id === id && reached.mount === mount ? target : undefined;
}
