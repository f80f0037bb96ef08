import { fstatSync } from "node:fs";
import { O } from "../system/constants.ts";
import { isOpenForWriting, isSameOpenFile } from "../system/descriptors.ts";
import { close } from "../system/libc.ts";
import { pidfdGetfd, pidfdOpen } from "../system/pidfd.ts";
import { listNumbers, procField, readLink, readProcFile, readStat } from "../system/proc.ts";
import { SHELLS } from "../system/process-tree.ts";
import { isUnixSocket } from "../system/unix.ts";

const NULL_DEVICE = 0x103;
/** A shell keeps a descriptor that it has redirected for one command at this number or above, close-on-exec. */
const FIRST_SAVED = 10;

/** A copy of the descriptor by which the process's errors reach whoever started it, if there is one. */
export function takeErrorOutput(pid: number): number | undefined {
  const pidfd = pidfdOpen(pid);
  if (pidfd < 0) return undefined;
  const output = take(pidfd, 2) ?? take(pidfd, savedErrorOutput(pid));
  close(pidfd);
  return output;
}

function take(pidfd: number, number = -1): number | undefined {
  const fd = pidfdGetfd(pidfd, number);
  if (fd < 0) return undefined;
  const stat = fstatSync(fd);
  // A reason quotes what a labelled process did, so the supervisor must not carry it onto a network.
  if (isOpenForWriting(fd) && (stat.isSocket() ? isUnixSocket(fd) : stat.rdev !== NULL_DEVICE)) return fd;
  close(fd);
}

/**
 * Where a shell keeps its standard error during `{ ...; } 2>/dev/null`. It saves its standard output in the same way,
 * and that may carry data, so a copy counts only if the standard output is accounted for without it.
 */
function savedErrorOutput(pid: number): number | undefined {
  const { name = "", parent = 0 } = readStat(pid) ?? {};
  if (!SHELLS.includes(name)) return undefined;
  const others = listNumbers(`/proc/${pid}/fd`).filter((fd) => fd > 2);
  const saved = others.filter((fd) => fd >= FIRST_SAVED && isSavedOutput(pid, fd));
  const merged = saved.find((fd) => {
    const twins = [1, ...others].filter((other) => other !== fd && isSameOpenFile(pid, fd, other));
    // With a copy of the script's own, as after `exec 3>&1`, both may be the standard output.
    return twins.length > 0 && twins.every((twin) => twin === 1 || saved.includes(twin));
  });
  if (merged !== undefined || !saved.length) return merged;
  const parents = new Set(listNumbers(`/proc/${parent}/fd`).map((fd) => readLink(`/proc/${parent}/fd/${fd}`)));
  const linkOf = (fd: number): string => readLink(`/proc/${pid}/fd/${fd}`) ?? "";
  const captured = [1, ...others].filter((fd) => linkOf(fd).startsWith("pipe:") && parents.has(linkOf(fd)));
  const [first, second = 0] = captured;
  return captured.length === 2 && first === 1 && saved.includes(second) ? second : undefined;
}

function isSavedOutput(pid: number, fd: number): boolean {
  const flags = Number.parseInt(procField(readProcFile(`/proc/${pid}/fdinfo/${fd}`) ?? "", "flags") ?? "0", 8);
  return Boolean(flags & O.CLOEXEC) && (flags & O.ACCMODE) !== O.RDONLY;
}
