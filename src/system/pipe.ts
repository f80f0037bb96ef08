import { O } from "./constants.ts";
import { attempt } from "./libc.ts";

/** A blocking, close-on-exec pipe, or undefined if no more descriptors can be opened. */
export function openPipe(): { read: number; write: number } | undefined {
  const fds = new Int32Array(2);
  return attempt("pipe2", fds, O.CLOEXEC) < 0 ? undefined : { read: fds[0] as number, write: fds[1] as number };
}
