import { AT } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { procField, readLink, readProcFile } from "../../../system/proc.ts";
import { type Stat, statPath } from "../../../system/stat.ts";
import { fail, Guarded } from "../failure.ts";
import type { Call } from "../notify/call.ts";
import { isSupervisor } from "../process/supervisor-tasks.ts";
import type { Target } from "./target.ts";

/** What `ps` and `pgrep` read, which the kernel shows of any process. */
const PUBLIC =
  /^(task\/\d+\/)?(stat|statm|status|cmdline|comm|cgroup|wchan|limits|loginuid|oom_score(_adj)?|children)$/;
const MEMORY = /^(task\/\d+\/)?(mem|environ)$/;

let ownProcDevice: number | undefined;

/** The process that a file of the launcher's /proc describes. A procfs that the run mounts shows only the run. */
export function subjectOf({ path }: Target): { pid: number; entry: string; holds?: string } | undefined {
  const [, pid, entry = ""] = /\/proc\/(\d+)\/(.*)$/s.exec(path ?? "") ?? [];
  return pid ? { pid: Number(pid), entry, holds: MEMORY.exec(entry)?.[2] } : undefined;
}

/** The kernel lets a process see all of itself, so the supervisor must refuse to look at itself for another. */
export function guardSupervisorEntry(target: Target, writing: boolean): void {
  const subject = subjectOf(target);
  if (!subject || !isSupervisor(subject.pid)) return;
  if (writing || subject.holds === "mem") throw new Guarded("trace", target.seen);
  if (!PUBLIC.test(subject.entry)) fail(ERRNO.EACCES);
}

/** Before following a link such as /proc/PID/fd/N. */
export function guardProcLink(link: Target): void {
  if (isSupervisor(subjectOf(link)?.pid ?? 0)) throw new Guarded("trace", link.seen);
}

/** What `self` and `thread-self` mean to the calling thread, in the procfs whose root is `fd`. */
export function pidWithin({ tid, tracee }: Call, fd: number, { device }: Stat): { pid: number; tid: number } {
  ownProcDevice ??= statPath("/proc")?.device;
  if (device === ownProcDevice) return { pid: tracee.pid, tid };
  const status = readProcFile(`/proc/${tid}/status`) ?? "";
  const [pids = [], tids = []] = ["NStgid", "NSpid"].map((name) => procField(status, name)?.split("\t").map(Number));
  const namespace = readLink(`/proc/${tid}/ns/pid`, AT.FDCWD);
  // An entry is the thread's own if it is in the same namespace and has the same pids from that level down.
  const level = pids.findLastIndex((pid, index) => {
    const listed = procField(readProcFile(`${pid}/status`, fd) ?? "", "NStgid");
    return listed === pids.slice(index).join("\t") && readLink(`${pid}/ns/pid`, fd) === namespace;
  });
  return level < 0 ? fail(ERRNO.ENOENT) : { pid: pids[level] as number, tid: tids[level] as number };
}
