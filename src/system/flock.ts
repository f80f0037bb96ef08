import { openSync } from "node:fs";
import { O } from "./constants.ts";
import { attempt, call, check, close, ERRNO } from "./libc.ts";

const LOCK = { exclusive: 2, noWait: 4, release: 8 } as const;

/** Locks a folder until the returned descriptor is closed or this process ends. Undefined if another holds it. */
export function tryLockFolder(folder: string): number | undefined {
  const fd = openSync(folder, O.RDONLY | O.DIRECTORY);
  if (attempt("flock", fd, LOCK.exclusive | LOCK.noWait) === 0) return fd;
  close(fd);
  return undefined;
}

/** Waits for the exclusive lock on an open file or folder. */
export function lock(fd: number): void {
  let result: number;
  do result = attempt("flock", fd, LOCK.exclusive);
  while (result === -ERRNO.EINTR);
  check(result, "flock");
}

export const unlock = (fd: number): void => void call("flock", fd, LOCK.release);
