import { readStat } from "../system/proc.ts";
import { dieWithParent, parentPid, sendSignal } from "../system/process-control.ts";
import { SIGNAL } from "../system/signals.ts";

const PAUSE_MS = 100;

/**
 * Runs while the launcher is stopped in step with its command, until the launcher kills it. If someone continues or
 * kills the command alone, nothing else would wake the launcher.
 */
export function wakeLauncher(): void {
  const [launcher = 0, command = 0] = process.argv.slice(3).map(Number);
  dieWithParent();
  // A sandbox may show the /proc of another pid namespace, in which these numbers mean other processes.
  while (parentPid() === launcher && readStat(command)?.parent === launcher) {
    if (readStat(command)?.state !== "T") sendSignal(launcher, SIGNAL.SIGCONT);
    Bun.sleepSync(PAUSE_MS);
  }
}
