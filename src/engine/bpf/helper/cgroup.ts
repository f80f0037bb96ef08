import { closeSync, fchownSync, fstatSync, mkdirSync, openSync, readdirSync, rmdirSync, writeSync } from "node:fs";
import { attachToCgroup } from "../../../system/bpf.ts";
import { hasCgroupId } from "../../../system/cgroup-id.ts";
import { O } from "../../../system/constants.ts";
import { readProcFile } from "../../../system/proc.ts";
import { EngineUnavailable } from "../../engine.ts";

/** Every cgroup of every version of actplane has a name that starts so. */
export const CGROUP_PREFIX = "actplane-run-";

const KILL_WAIT_MS = 5000;

interface Hierarchy {
  mountPoint: string;
  /** The cgroup at the mount point, as /proc/PID/cgroup spells it. */
  root: string;
}

let found: Hierarchy | undefined;

/** cgroup v2 is at /sys/fs/cgroup on most machines, and beside v1 somewhere below it on others. */
export function findHierarchy(): Hierarchy {
  if (found) return found;
  const decode = (field: string): string =>
    field.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  for (const line of (readProcFile("/proc/self/mountinfo") ?? "").split("\n")) {
    if (!line.includes(" - cgroup2 ")) continue;
    const [, , , root = "", mountPoint = "", options = ""] = line.split(" ");
    if (!options.startsWith("rw") || (found && found.root.length <= root.length)) continue;
    found = { mountPoint: decode(mountPoint), root: decode(root) };
  }
  if (found) return found;
  throw new EngineUnavailable(
    "no writable cgroup v2 hierarchy is mounted",
    "Boot with `systemd.unified_cgroup_hierarchy=1`, or mount one: `sudo mount -t cgroup2 none /sys/fs/cgroup/unified`.",
  );
}

/** The folder of the cgroup that a process is in. */
export function cgroupOf(pid: number): string {
  const { mountPoint, root } = findHierarchy();
  const path = readProcFile(`/proc/${pid}/cgroup`)?.match(/^0::(.*)$/m)?.[1];
  if (path === undefined) throw new Error(`process ${pid} has ended`);
  const base = root.replace(/\/$/, "");
  if (!`${path}/`.startsWith(`${base}/`) || path.split("/").includes("..")) {
    throw new Error(`the cgroup of process ${pid} is outside the mounted hierarchy`);
  }
  return mountPoint + Buffer.from(path.slice(base.length), "latin1").toString().replace(/\/$/, "");
}

/** Asks by id, which means the same in every namespace. */
export const cgroupExists = (id: number): boolean => hasCgroupId(findHierarchy().mountPoint, id);

/**
 * A root-owned cgroup. Its parent may belong to a user, who could put another in its place, so every
 * file is reached through the descriptor.
 */
export class Cgroup {
  readonly #fd: number;

  private constructor(
    readonly path: string,
    readonly id: number,
    fd: number,
  ) {
    this.#fd = fd;
  }

  /** Undefined if what is there is not ours. */
  static find(path: string): Cgroup | undefined {
    let fd: number;
    try {
      fd = openSync(path, O.RDONLY | O.DIRECTORY | O.NOFOLLOW);
    } catch {
      return undefined;
    }
    const { ino, uid } = fstatSync(fd);
    if (uid === 0) return new Cgroup(path, ino, fd);
    closeSync(fd);
    return undefined;
  }

  static create(path: string): Cgroup {
    mkdirSync(path, 0o755);
    const cgroup = Cgroup.find(path);
    if (!cgroup) throw new Error(`the cgroup ${path} was replaced`);
    return cgroup;
  }

  admit(pid: number): void {
    this.#write("cgroup.procs", String(pid));
  }

  /** The program stays attached for as long as the cgroup exists. */
  attach(program: number, type: number): void {
    attachToCgroup(this.#fd, program, type);
  }

  freeze(frozen: boolean): void {
    this.#write("cgroup.freeze", frozen ? "1" : "0");
  }

  /** Lets a user end the run without us. The run itself can write to no cgroup. */
  shareKill(uid: number): void {
    this.#withFile("cgroup.kill", O.WRONLY, (fd) => fchownSync(fd, uid, 0));
  }

  /** Its own processes, without those of the cgroups below. */
  pids(): number[] {
    return (readProcFile("cgroup.procs", this.#fd) ?? "").split("\n").map(Number).filter(Boolean);
  }

  isPopulated(): boolean {
    return readProcFile("cgroup.events", this.#fd)?.includes("populated 1") ?? false;
  }

  /**
   * Kills every process at or below it, and waits for them to go, calling `meanwhile` now and then.
   * One that is stuck in the kernel may outlast the wait, but never runs again.
   */
  kill(meanwhile: () => void = () => {}): void {
    if (!this.isPopulated()) return;
    this.#write("cgroup.kill", "1");
    for (const deadline = performance.now() + KILL_WAIT_MS; this.isPopulated() && performance.now() < deadline; ) {
      meanwhile();
      Bun.sleepSync(1);
    }
  }

  /** Removes it and the cgroups below. False if a process is still there. */
  remove(): boolean {
    if (this.isPopulated()) return false;
    removeTree(this.path);
    closeSync(this.#fd);
    return true;
  }

  #write(name: string, text: string): void {
    this.#withFile(name, O.WRONLY, (fd) => writeSync(fd, text));
  }

  #withFile(name: string, flags: number, use: (fd: number) => unknown): void {
    const fd = openSync(`/proc/self/fd/${this.#fd}/${name}`, flags);
    try {
      use(fd);
    } finally {
      closeSync(fd);
    }
  }
}

function removeTree(path: string): void {
  try {
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      if (entry.isDirectory()) removeTree(`${path}/${entry.name}`);
    }
    rmdirSync(path);
  } catch (error) {
    // systemd removes the empty cgroups of a session that has ended.
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  }
}
