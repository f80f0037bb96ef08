import { statSync } from "node:fs";
import { check, close } from "../../../system/libc.ts";
import { hasExited, pidfdOpen } from "../../../system/pidfd.ts";
import { procField, readProcFile, readStat } from "../../../system/proc.ts";
import { CGROUP_PREFIX, type Cgroup, cgroupOf } from "./cgroup.ts";

/** A process, held by a pidfd: what /proc says of its number is about it as long as it has not ended. */
export class ProcessHandle implements Disposable {
  readonly pidfd: number;

  constructor(readonly pid: number) {
    this.pidfd = check(pidfdOpen(pid), `process ${pid}`);
  }

  status(name: string): string[] {
    const value = procField(readProcFile(`/proc/${this.pid}/status`) ?? "", name);
    this.requireAlive();
    return value?.split(/\s+/) ?? [];
  }

  cgroup(): string {
    const path = cgroupOf(this.pid);
    this.requireAlive();
    return path;
  }

  requireAlive(): void {
    if (hasExited(this.pidfd)) throw new Error(`process ${this.pid} has ended`);
  }

  [Symbol.dispose](): void {
    close(this.pidfd);
  }
}

/** Whoever started the helper. Only sudo can have set `SUDO_UID`, since it clears the environment. */
export class Caller {
  readonly uid = Number(process.env.SUDO_UID ?? 0);
  readonly launcher: ProcessHandle;

  constructor(launcherPid: number) {
    this.launcher = new ProcessHandle(launcherPid);
    if (this.uid !== 0 && Number(this.launcher.status("Uid")[0]) !== this.uid) {
      throw new Error(`process ${launcherPid} is not the caller's`);
    }
  }

  /** Returns the cgroup that the process is in. The run's goes below it, so its limits and its session still hold. */
  requireEnrollable(target: ProcessHandle): string {
    if (Number(target.status("PPid")[0]) !== this.launcher.pid) {
      throw new Error(`process ${target.pid} is not a child of the launcher`);
    }
    this.#requireOwned(target);
    const cgroup = target.cgroup();
    if (cgroup.includes(`/${CGROUP_PREFIX}`)) throw new Error(`process ${target.pid} is in a run already`);
    return cgroup;
  }

  /** A process that turns privileged on its way in stays frozen, and so never acts under the caller's rules. */
  enrol(target: ProcessHandle, cgroup: Cgroup): void {
    const distrusted = this.uid !== 0;
    if (distrusted) cgroup.freeze(true);
    cgroup.admit(target.pid);
    // Reading this waits for an exec that is under way.
    readStat(target.pid);
    this.#requireOwned(target);
    cgroup.shareKill(Number(target.status("Uid")[0]));
    if (distrusted) cgroup.freeze(false);
  }

  /** Rules that hide a file from a setuid program could make it misbehave, so none may ever run under a user's. */
  #requireOwned(target: ProcessHandle): void {
    if (this.uid === 0) return;
    // The files of a process that has gained any privilege belong to root.
    const owners = [statSync(`/proc/${target.pid}/status`).uid, ...target.status("Uid").map(Number)];
    if (owners.some((uid) => uid !== this.uid)) throw new Error(`process ${target.pid} is not the caller's`);
    if (target.status("NoNewPrivs")[0] !== "1") throw new Error(`process ${target.pid} lacks no_new_privs`);
  }
}
