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

/**
 * The call is to be handled again from its start. Without a delay, another process is in the middle of something that
 * decides it, and `Call.canRetry` says for how long that is waited for.
 */
export class RetryLater {
  constructor(readonly delayMs = 0) {}
}

/** The file has a lease, whose holder has now been told to give it up. The kernel ends the lease if it does not. */
export function waitForLease(): never {
  throw new RetryLater(10);
}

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
