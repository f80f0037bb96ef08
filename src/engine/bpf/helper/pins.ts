import { existsSync, mkdirSync, openSync, readdirSync, rmSync, statfsSync } from "node:fs";
import { O } from "../../../system/constants.ts";
import { attempt, call, check, close, ERRNO } from "../../../system/libc.ts";
import { BpfMap, openPin } from "./bpf.ts";

const BPF_MOUNT = "/sys/fs/bpf";
const BPF_FS_MAGIC = 0xcafe4a11;

/** Holds one folder for each version's engine. It is never removed, since it is also the lock. */
export const PIN_ROOT = `${BPF_MOUNT}/actplane`;

const LOCK = { exclusive: 2, noWait: 4, release: 8 } as const;

/** Claims a folder for as long as this process lives, or until the descriptor is closed. */
export function tryClaim(folder: string): number | undefined {
  const fd = openSync(folder, O.RDONLY | O.DIRECTORY);
  if (attempt("flock", fd, LOCK.exclusive | LOCK.noWait) === 0) return fd;
  close(fd);
  return undefined;
}

let lockFd: number | undefined;
let lockDepth = 0;

function openLock(): number {
  if (statfsSync(BPF_MOUNT).type >>> 0 !== BPF_FS_MAGIC) call("mount", "bpf", BPF_MOUNT, "bpf", 0, "mode=700");
  mkdirSync(PIN_ROOT, { recursive: true, mode: 0o700 });
  return openSync(PIN_ROOT, O.RDONLY | O.DIRECTORY);
}

/** Runs `work` while no other helper changes anything shared. A helper that dies lets go. */
export function locked<Result>(work: () => Result): Result {
  lockFd ??= openLock();
  if (lockDepth === 0) {
    let result: number;
    do result = attempt("flock", lockFd, LOCK.exclusive);
    while (result === -ERRNO.EINTR);
    check(result, `locking ${PIN_ROOT}`);
  }
  lockDepth++;
  try {
    return work();
  } finally {
    if (--lockDepth === 0) call("flock", lockFd, LOCK.release);
  }
}

/**
 * One version's engine in the BPF file system. All that helpers share is kept there, where no run can
 * change it and no reboot leaves it behind. In the order in which they are removed:
 *
 * - `ready/USES`: the programs for these `USES` bits are all attached
 * - `programs/NAME`: a hook's link, or a program that helpers run
 * - `maps/NAME`
 * - `runs/SLOT`: claimed by that run's helper
 */
const FOLDERS = ["ready", "programs", "maps", "runs"] as const;

export class Pins {
  readonly #maps = new Map<string, BpfMap>();
  readonly #programs = new Map<string, number>();

  constructor(readonly id: string) {}

  path(folder: (typeof FOLDERS)[number], name: string | number = ""): string {
    return `${PIN_ROOT}/${this.id}/${folder}/${name}`;
  }

  list(folder: (typeof FOLDERS)[number]): string[] {
    return existsSync(this.path(folder)) ? readdirSync(this.path(folder)) : [];
  }

  create(): void {
    for (const folder of FOLDERS) mkdirSync(this.path(folder), { recursive: true, mode: 0o700 });
  }

  map(name: string): BpfMap {
    return this.#maps.getOrInsertComputed(name, () => new BpfMap(openPin(this.path("maps", name))));
  }

  program(name: string): number {
    return this.#programs.getOrInsertComputed(name, () => openPin(this.path("programs", name)));
  }

  /** From now on the hooks stay attached while this process lives, even if the pins go. */
  holdPrograms(): void {
    for (const name of this.list("programs")) this.program(name);
  }

  /** Detaching takes seconds. It happens when this process exits, and so outside the lock. */
  remove(): void {
    this.holdPrograms();
    for (const folder of FOLDERS) rmSync(this.path(folder), { recursive: true, force: true });
    rmSync(`${PIN_ROOT}/${this.id}`, { recursive: true, force: true });
  }
}
