import { fstatSync } from "node:fs";
import { O, POLL } from "../system/constants.ts";
import { reopen, writeSome } from "../system/descriptors.ts";
import { close, ERRNO } from "../system/libc.ts";
import { pollOne } from "../system/pidfd.ts";
import { readLink } from "../system/proc.ts";
import { ancestry, SHELLS } from "../system/process-tree.ts";
import { isTerminal } from "../system/terminal.ts";
import { sendNow } from "../system/unix.ts";
import { takeErrorOutput } from "./error-output.ts";

/** How long a reader that is behind gets to make room. The whole run may be waiting meanwhile. */
const PATIENCE_MS = 250;
/** Before and after the run, nobody else is kept waiting. */
const LONG_PATIENCE_MS = 60_000;
/** What a pipe that polls as writable is sure to take. */
const PIPE_BUF = 4096;

/** Words a message for where it goes: a terminal may get colour. */
export type Wording = (terminal: boolean) => string;

/**
 * Writes to a descriptor that is shared with another process, so its flags cannot be changed, without ever
 * blocking on it. Returns whether all was written.
 */
export function writeShared(fd: number, wording: Wording, patienceMs = PATIENCE_MS): boolean {
  const stat = fstatSync(fd);
  const terminal = stat.isCharacterDevice() && isTerminal(fd);
  // A terminal in raw mode does not return the carriage by itself, and a second return does no harm.
  const bytes = Buffer.from(terminal ? wording(true).replaceAll("\n", "\r\n") : wording(false));
  const flags = O.WRONLY | O.NONBLOCK | O.NOCTTY | O.CLOEXEC;
  const own = stat.isFIFO() || terminal ? reopen(fd, flags) : -1;
  const deadline = performance.now() + patienceMs;
  let offset = 0;
  while (offset < bytes.length && performance.now() < deadline) {
    if (!pollOne(fd, POLL.OUT, Math.max(0, deadline - performance.now()))) continue;
    const chunk = bytes.subarray(offset, offset + PIPE_BUF);
    const written = stat.isSocket() ? sendNow(fd, chunk) : writeSome(own < 0 ? fd : own, chunk);
    if (written >= 0) offset += written;
    else if (written !== -ERRNO.EAGAIN && written !== -ERRNO.EINTR) break;
  }
  if (own >= 0) close(own);
  return offset === bytes.length;
}

/** The launcher's own standard error, while no run depends on it. */
export const tell = (text: string): boolean => writeShared(2, () => `${text}\n`, LONG_PATIENCE_MS);

/**
 * For an agent that starts no sessions: the outermost process at or above `pid` whose standard error its parent reads.
 * What a shell does with its children's output is only redirection.
 */
export function capturedCall(pid: number): number | undefined {
  const line = ancestry(pid, process.pid);
  const errorOf = (pid: number): string => readLink(`/proc/${pid}/fd/2`) ?? "";
  return line.findLast(({ pid, parent }, index) => {
    const caller = line[index + 1];
    if (!caller || SHELLS.includes(caller.name)) return false;
    return /^(pipe|socket):/.test(errorOf(pid)) && errorOf(pid) !== errorOf(parent);
  })?.pid;
}

/** Writes to the standard error of the tool call that `leader` leads. */
export function writeToCall(leader: number, wording: Wording): boolean {
  const output = takeErrorOutput(leader);
  if (output === undefined) return false;
  const written = writeShared(output, wording);
  close(output);
  return written;
}
