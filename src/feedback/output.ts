import { fstatSync, type Stats } from "node:fs";
import { O, POLL } from "../system/constants.ts";
import { isOpenForWriting, openFlagsOf, reopen, writeSome } from "../system/descriptors.ts";
import { close, ERRNO } from "../system/libc.ts";
import { pidfdGetfd, pidfdOpen, pollOne } from "../system/pidfd.ts";
import { readLink, readStat } from "../system/proc.ts";
import { ancestry, SHELLS } from "../system/process-tree.ts";
import { isTerminal } from "../system/terminal.ts";
import { isUnixSocket, sendNow } from "../system/unix.ts";

/** How long a reader that is behind gets to make room. The whole run may be waiting meanwhile. */
const PATIENCE_MS = 250;
/** Before and after the run, nobody else is kept waiting. */
const LONG_PATIENCE_MS = 60_000;
/** What a pipe that polls as writable is sure to take. */
const PIPE_BUF = 4096;
const NULL_DEVICE = 0x103;
/** Where a shell keeps a descriptor while it is redirected, latest first, and then its standard output. */
const SAVED_DESCRIPTORS = [15, 14, 13, 12, 11, 10, 1];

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

/** Writes into the output of the tool call that `leader` leads. */
export function writeToCall(leader: number, wording: Wording): boolean {
  const pidfd = pidfdOpen(leader);
  if (pidfd < 0) return false;
  const isShell = () => SHELLS.includes(readStat(leader)?.name ?? "");
  // In `{ ...; } 2>/dev/null` the leader has silenced itself, and still holds the call's output somewhere.
  let output = takeOutput(pidfd, 2, false);
  if (output === undefined && isShell()) for (const fd of SAVED_DESCRIPTORS) output ??= takeOutput(pidfd, fd, true);
  close(pidfd);
  if (output === undefined) return false;
  const written = writeShared(output, wording);
  close(output);
  return written;
}

function takeOutput(pidfd: number, number: number, guessed: boolean): number | undefined {
  const fd = pidfdGetfd(pidfd, number);
  if (fd < 0) return undefined;
  if (isOutput(fd, fstatSync(fd), guessed)) return fd;
  close(fd);
}

function isOutput(fd: number, stat: Stats, guessed: boolean): boolean {
  if (!isOpenForWriting(fd)) return false;
  // A reason quotes what a labelled process did, so the supervisor must not carry it onto a network.
  if (stat.isSocket()) return isUnixSocket(fd);
  if (stat.isFile()) return !guessed || (openFlagsOf(fd) & O.APPEND) !== 0;
  return stat.rdev !== NULL_DEVICE;
}
