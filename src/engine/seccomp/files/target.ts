import type { Bytes } from "../../../evaluate/operation.ts";
import type { Stat } from "../../../system/stat.ts";

/** A file that a path led to, pinned by a descriptor that its call owns. */
export interface Target {
  fd: number;
  stat: Stat;
  /** As the launcher sees it, if it can. */
  path: Bytes | undefined;
  /** As its own mount namespace sees it. */
  seen: Bytes;
  /** On procfs: whether it was reached through `self`, and so is the caller's own. */
  proc?: "self" | "other";
  /** The descriptor is open for reading, and can be handed over as it is. */
  readable?: boolean;
}

/** A name in a folder, and what has that name now. */
export interface FolderEntry {
  folder: Target;
  /** As it was given, with any trailing slashes, which the kernel has opinions on. */
  name: Bytes;
  path: Bytes | undefined;
  target: Target | undefined;
}

/** A path by which the supervisor or a `SyscallProcess` reaches exactly the file behind a descriptor. */
export const linkTo = (fd: number): string => `/proc/self/fd/${fd}`;

const UNTIDY = /\/\.{0,2}(\/|$)/;

/** Whether an absolute path that crosses no symlink is spelled as the kernel would spell it. */
export const isTidy = (path: Bytes): boolean => !UNTIDY.test(path);
