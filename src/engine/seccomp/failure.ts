import type { Attempt, Bytes } from "../../evaluate/operation.ts";
import { type Stat, statAt } from "../../system/stat.ts";

// A handler stops early by throwing one of these.

/** The call fails as it would without actplane. This is the commonest answer of all, too common for a stack trace. */
export class Failure {
  constructor(readonly errno: number) {}
}

/** `actplane-self` stops the call. */
export class Guarded {
  constructor(
    readonly op: Attempt,
    readonly target: Bytes,
  ) {}
}

/** The call cannot be judged, so it is denied. */
export class Fault extends Error {
  constructor(
    cause: string,
    readonly target: Bytes = "",
  ) {
    super(cause);
  }
}

/** Another process is in the middle of something that decides this call, which should be tried again shortly. */
export class RetryLater {}

export function fail(errno: number): never {
  throw new Failure(errno);
}

/** Passes on the result of a system call, unless it is a failure. */
export function must(result: number): number {
  return result < 0 ? fail(-result) : result;
}

/** The result of `work`, or the negative errno that it fails with. */
export function orErrno(work: () => number): number {
  try {
    return work();
  } catch (error) {
    if (error instanceof Failure) return -error.errno;
    throw error;
  }
}

export function statOf(fd: number): Stat {
  const stat = statAt(fd);
  if (!stat) throw new Fault("the file's filesystem does not answer");
  return stat;
}
