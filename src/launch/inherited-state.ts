import { type Bytes, fromBytes } from "../evaluate/operation.ts";
import { O } from "../system/constants.ts";
import { isInheritable, isOpenForWriting, openFlagsOf, setInheritable } from "../system/descriptors.ts";
import { RLIMIT, setSoftLimit } from "../system/limits.ts";
import { listNumbers, procField, readLink, readProcFile, readStat } from "../system/proc.ts";
import { SHELLS } from "../system/process-tree.ts";
import { LAST_SIGNAL, SIGNAL, type SignalSet, setBlocked, setIgnored, signalBit } from "../system/signals.ts";
import { Refusal } from "../text/refusal.ts";

/** What this process was started with and Bun has since changed, which the command must get as it was. */
export interface InheritedState {
  descriptors: number[];
  /** Signal sets, in hexadecimal. */
  ignored: string;
  blocked: string;
  openFileLimit?: number;
}

function readSelf(file: string): string {
  const text = readProcFile(`/proc/self/${file}`);
  if (text === undefined) throw new Refusal(`cannot read /proc/self/${file}`, "actplane needs /proc to be mounted.");
  return text;
}

/** `process.argv` and `process.env` are decoded as UTF-8, which loses bytes. */
export const exactArguments = (): Bytes[] => readSelf("cmdline").split("\0").slice(0, -1);
export const exactEnvironment = (): Bytes[] => readSelf("environ").split("\0").slice(0, -1);

const signalSet = (status: string, name: string): SignalSet => BigInt(`0x${procField(status, name)}`);

/** Must run before this process opens anything. */
export function captureInheritedState(): InheritedState {
  const status = readSelf("status");
  const parent = Number(procField(status, "PPid"));
  return {
    descriptors: listNumbers("/proc/self/fd").filter(isInherited),
    ignored: ignoredAtStart(status, parent).toString(16),
    blocked: signalSet(status, "SigBlk").toString(16),
    openFileLimit: openFileLimitOf(parent),
  };
}

/**
 * Before any script runs, Bun ignores SIGPIPE and SIGXFSZ, and on a terminal catches SIGINT. A shell that ignores the
 * first two hands that on; most other programs ignore SIGPIPE only for themselves.
 */
function ignoredAtStart(status: string, parent: number): SignalSet {
  const overwritten = signalBit(SIGNAL.SIGPIPE) | signalBit(SIGNAL.SIGXFSZ);
  const above = readProcFile(`/proc/${parent}/status`) ?? "";
  const handedOn = SHELLS.includes(procField(above, "Name") ?? "") ? signalSet(above, "SigIgn") & overwritten : 0n;
  const ignored = (signalSet(status, "SigIgn") & ~overwritten) | handedOn;
  // A script's `&` ignores SIGINT and SIGQUIT together.
  const inBackground = ignored & signalBit(SIGNAL.SIGQUIT);
  return inBackground ? ignored | (signalSet(status, "SigCgt") & signalBit(SIGNAL.SIGINT)) : ignored;
}

/** Bun raises the limit before any script runs, so the best evidence is the nearest ancestor that is no actplane. */
function openFileLimitOf(pid: number): number | undefined {
  const stat = readStat(pid);
  if (stat?.name.startsWith("actplane")) return openFileLimitOf(stat.parent);
  return Number(/^Max open files +(\d+)/m.exec(readProcFile(`/proc/${pid}/limits`) ?? "")?.[1]) || undefined;
}

/** Bun marks descriptors from 4 up close-on-exec, so its own are known only by what they are. */
function isInherited(fd: number): boolean {
  const inheritable = isInheritable(fd);
  if (inheritable !== false || fd <= 3) return inheritable === true;
  const object = readLink(`/proc/self/fd/${fd}`) ?? "";
  if (object === "anon_inode:[eventfd]") return !(openFlagsOf(fd) & O.NONBLOCK);
  return !/^anon_inode:\[(eventpoll|timerfd)\]$/.test(object);
}

/** The paths of the files that the command inherits open for writing. */
export function inheritedFiles({ descriptors }: InheritedState): string[] {
  return descriptors
    .filter(isOpenForWriting)
    .map((fd) => fromBytes(readLink(`/proc/self/fd/${fd}`) ?? ""))
    .filter((path) => path.startsWith("/") && !/^\/dev\/(?!shm\/)/.test(path));
}

/** Handlers need no restoring, since `execve` resets them. */
export function restoreInheritedState(inheritedState: InheritedState): void {
  const ignored = BigInt(`0x${inheritedState.ignored}`);
  const differing = ignored ^ signalSet(readSelf("status"), "SigIgn");
  for (let signal = 1; signal <= LAST_SIGNAL; signal++) {
    if (differing & signalBit(signal)) setIgnored(signal, (ignored & signalBit(signal)) !== 0n);
  }
  setBlocked(BigInt(`0x${inheritedState.blocked}`));
  setInheritable(inheritedState.descriptors, true);
  if (inheritedState.openFileLimit) setSoftLimit(0, RLIMIT.NOFILE, inheritedState.openFileLimit);
}
