import { RLIMIT_LOCKS } from "../../../system/constants.ts";
import { RLIMIT, setSoftLimit } from "../../../system/limits.ts";
import { readProcFile } from "../../../system/proc.ts";

/**
 * Whether the kernel writes a core dump to a file itself, and not to a service. No call is made for that, so nothing
 * could judge it, and the run's limit on the size of such files is held at 0.
 */
const dumpsCoreToFiles = !/^[|@]/.test(readProcFile("/proc/sys/kernel/core_pattern") ?? "");

/** Setting one of these succeeds and has no effect. The limit on locks holds the process's tag. */
export const FIXED_LIMITS = [RLIMIT_LOCKS, ...(dumpsCoreToFiles ? [RLIMIT.CORE] : [])];

/** Call for the run's first process. */
export function forbidCoreFiles(pid: number): void {
  if (dumpsCoreToFiles) setSoftLimit(pid, RLIMIT.CORE, 0);
}
