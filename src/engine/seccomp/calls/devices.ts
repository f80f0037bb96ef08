import { O, S } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { openAt, pinFile } from "../../../system/open.ts";
import { listNumbers, readStat } from "../../../system/proc.ts";
import { sessionOf } from "../../../system/process-control.ts";
import { type Stat, statAt, statPath } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { DEVICE_MAJOR, isHarmlessCharacterDevice } from "../../devices.ts";
import { fail } from "../failure.ts";
import type { Target } from "../files/target.ts";
import type { Call } from "../notify/call.ts";
import { readString } from "../process/memory.ts";
import type { Parts } from "./parts.ts";
import { trustMemory } from "./trusted-memory.ts";

type Needs = Pick<Parts, "tree" | "paths">;

/** Whether it is a terminal, or /dev/null or one of its kin. */
export const isHarmlessDevice = ({ type, major, minor }: Stat): boolean =>
  type === S.IFCHR && isHarmlessCharacterDevice(major, minor);

export const isDevTty = ({ type, major, minor }: Stat): boolean =>
  type === S.IFCHR && major === DEVICE_MAJOR.console && minor === 0;

/** A serial line waits for its carrier, and any other device might wait for anything. */
export function isSlowDevice(stat: Stat): boolean {
  return (
    stat.type === S.IFBLK || (stat.type === S.IFCHR && (stat.major === DEVICE_MAJOR.tty || !isHarmlessDevice(stat)))
  );
}

/** Whether the open would give the process its controlling terminal, and it can safely be left to the kernel. */
export function mayTakeTerminal(run: Needs, call: Call, { stat, seen }: Target, flags: number): boolean {
  const { tracee, subject, notification } = call;
  if (stat.type !== S.IFCHR || flags & O.NOCTTY || notification.number === NR.openat2) return false;
  // Nothing on this path can be renamed, and in the supervisor's namespace nothing can be mounted on it.
  if (subject !== seen || !/^\/dev\/pts\/\d+$/.test(seen) || call.root !== undefined) return false;
  const { session, terminal } = readStat(tracee.pid) ?? {};
  const path = call.long(notification.number === NR.openat ? 1 : 0);
  // The path was read before the process was known to be alone.
  return (
    session === tracee.pid &&
    !terminal &&
    trustMemory(run, call, path, subject.length + 1) &&
    readString(call.tid, path) === subject
  );
}

/** /dev/tty is the caller's controlling terminal, which can be reached only through a name or descriptor of it. */
export function openTerminal(run: Needs, call: Call, devTty: number, how: number): number {
  const { terminal = 0, session = 0 } = readStat(call.tracee.pid) ?? {};
  if (!terminal) fail(ERRNO.ENXIO);
  const reopenFd = (fd: number) => openAt(run.paths.descriptors, `${fd}`, how);
  if (session === sessionOf(0)) return reopenFd(devTty);
  const [major, minor] = [(terminal >> 8) & 0xfff, (terminal & 0xff) | ((terminal >>> 12) & 0xfff00)];
  const isIt = (stat: Stat | undefined): boolean =>
    stat?.type === S.IFCHR && stat.major === major && stat.minor === minor;
  const held = [call.tid, session].flatMap((pid) =>
    listNumbers(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`),
  );
  const named = `/proc/${call.tid}/root/dev/${major === DEVICE_MAJOR.tty ? `tty${minor}` : `pts/${minor}`}`;
  const path = [...held, named].find((each) => isIt(statPath(each))) ?? fail(ERRNO.ENXIO);
  const pinned = call.keep(pinFile(path));
  // The descriptor could have been swapped for a protected file since it was looked at.
  return isIt(statAt(pinned)) ? reopenFd(pinned) : -ERRNO.ENXIO;
}
