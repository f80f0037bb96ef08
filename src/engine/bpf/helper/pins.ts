import { existsSync, mkdirSync, openSync, readdirSync, rmSync } from "node:fs";
import { BpfMap, mountBpfFilesystem, openPin } from "../../../system/bpf.ts";
import { O } from "../../../system/constants.ts";
import { lock, unlock } from "../../../system/flock.ts";
import { close } from "../../../system/libc.ts";

const BPF_MOUNT = "/sys/fs/bpf";

/** Holds one folder for each version's engine. It is never removed, since it is also the lock. */
export const PIN_ROOT = `${BPF_MOUNT}/actplane`;

let lockFd: number | undefined;
let lockDepth = 0;

function openLock(): number {
  mountBpfFilesystem(BPF_MOUNT);
  mkdirSync(PIN_ROOT, { recursive: true, mode: 0o700 });
  return openSync(PIN_ROOT, O.RDONLY | O.DIRECTORY);
}

/** Runs `work` while no other helper changes anything shared. A helper that dies lets go. */
export function locked<Result>(work: () => Result): Result {
  lockFd ??= openLock();
  if (lockDepth === 0) lock(lockFd);
  lockDepth++;
  try {
    return work();
  } finally {
    if (--lockDepth === 0) unlock(lockFd);
  }
}

/**
 * One version's engine in the BPF file system. All that helpers share is kept there, where no run can
 * change it and no reboot leaves it behind. In the order in which they are removed:
 *
 * - `attached/NEEDS`: the programs for these `NEEDS` bits are all attached
 * - `links/NAME`: keeps a program attached to its hook
 * - `verified/NEEDS`: the programs for these bits are all loaded
 * - `programs/NAME`
 * - `maps/NAME`
 * - `runs/SLOT`: locked by that run's helper
 */
const FOLDERS = ["attached", "links", "verified", "programs", "maps", "runs"] as const;

export class Pins {
  readonly #maps = new Map<string, BpfMap>();
  readonly #links = new Map<string, number>();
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
  holdLinks(): void {
    for (const name of this.list("links"))
      this.#links.getOrInsertComputed(name, () => openPin(this.path("links", name)));
  }

  /**
   * Leaves the verified programs, so that the next run need only attach them. Detaching takes seconds. It happens in
   * `releaseLinks`, and so outside the lock.
   */
  detach(): void {
    this.holdLinks();
    for (const folder of ["attached", "links"] as const)
      for (const name of this.list(folder)) rmSync(this.path(folder, name), { recursive: true });
  }

  releaseLinks(): void {
    for (const link of this.#links.values()) close(link);
    this.#links.clear();
  }

  remove(): void {
    this.detach();
    for (const folder of FOLDERS) rmSync(this.path(folder), { recursive: true, force: true });
    rmSync(`${PIN_ROOT}/${this.id}`, { recursive: true, force: true });
  }
}
