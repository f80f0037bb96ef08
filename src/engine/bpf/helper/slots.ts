import { existsSync, mkdirSync, readlinkSync, rmSync, statSync, symlinkSync } from "node:fs";
import { BpfMap } from "../../../system/bpf.ts";
import { tryLockFolder } from "../../../system/flock.ts";
import { close } from "../../../system/libc.ts";
import { listFolder } from "../../../system/proc.ts";
import { EngineUnavailable } from "../../engine.ts";
import { MAX } from "../abi.ts";
import { Arena } from "./arena.ts";
import { Cgroup, cgroupExists } from "./cgroup.ts";
import { ensureAttached } from "./loader.ts";
import { locked, PIN_ROOT, Pins } from "./pins.ts";
import { RunState } from "./state.ts";

const RUNS_PER_USER = (MAX.runs * 3) / 4;
const LINGER_MS = 60_000;

/** A place in `runs`. Its folder exists from before the run has any state until after all of it is gone. */
export class Slot {
  readonly #folder: string;

  private constructor(
    readonly pins: Pins,
    readonly index: number,
    private readonly lockFd: number,
  ) {
    this.#folder = pins.path("runs", index);
  }

  /** Loads the engine if need be, and keeps it loaded. */
  static take(pins: Pins, uid: number): Slot {
    return locked(() => {
      ensureAttached(pins, 0);
      const taken = pins.list("runs").map(Number);
      const own = taken.filter((index) => new RunState(pins, index).get("ownerUid") === uid);
      let index = 0;
      while (taken.includes(index)) index++;
      if (index >= MAX.runs || (uid !== 0 && own.length >= RUNS_PER_USER)) {
        const message = `the kernel engine serves ${MAX.runs} runs at once, and ${RUNS_PER_USER} of one user`;
        throw new EngineUnavailable(message, "End another run; `actplane ps` lists yours.");
      }
      mkdirSync(pins.path("runs", index));
      new RunState(pins, index).set("ownerUid", uid);
      return new Slot(pins, index, tryLockFolder(pins.path("runs", index)) as number);
    });
  }

  /** Ends and clears every run whose helper has died. */
  static clearAbandoned(pins: Pins): void {
    const abandoned = locked(() =>
      pins.list("runs").flatMap((index) => {
        const lockFd = tryLockFolder(pins.path("runs", index));
        return lockFd === undefined ? [] : [new Slot(pins, Number(index), lockFd)];
      }),
    );
    for (const slot of abandoned) slot.clear();
  }

  /** A ring stays with its slot, since putting one in place waits for a grace period of the kernel's. */
  ring(): BpfMap {
    const rings = this.pins.map("rings");
    const id = rings.get(this.index)?.readUInt32LE(0);
    if (id !== undefined) return BpfMap.byId(id);
    const ring = BpfMap.createRing(MAX.ringBytes);
    rings.set(this.index, ring.fd);
    return ring;
  }

  /** Called before the cgroup is made, so that whoever clears the slot finds it. */
  noteCgroup(path: string): void {
    symlinkSync(path, `${this.#folder}/cgroup`);
  }

  /** A run with a process that cannot be ended keeps its state, and so its rules, until a later try. */
  clear(): void {
    const state = new RunState(this.pins, this.index);
    try {
      this.#removeCgroups();
      if (state.cgroups().some(cgroupExists)) return;
      if (state.id !== 0) for (const name of state.hashes()) state.sweep(name);
      locked(() => {
        for (const cgroup of state.cgroups()) state.dropDomain(cgroup);
        new Arena(this.pins, this.index).releaseAll();
        state.erase();
        rmSync(this.#folder, { recursive: true });
      });
    } finally {
      close(this.lockFd);
    }
  }

  #removeCgroups(): void {
    if (!existsSync(`${this.#folder}/cgroup`)) return;
    const cgroup = Cgroup.find(readlinkSync(`${this.#folder}/cgroup`));
    cgroup?.kill();
    cgroup?.remove();
  }
}

/** How much longer the engine stays attached, or undefined if a run needs it. */
function remainingMs(pins: Pins): number | undefined {
  if (pins.list("runs").length > 0) return undefined;
  const idleMs = Date.now() - (statSync(pins.path("runs"), { throwIfNoEntry: false })?.mtimeMs ?? 0);
  return idleMs < -1000 ? 0 : Math.max(0, LINGER_MS - idleMs);
}

/**
 * Takes the engine off its hooks once it has been idle for a minute. One helper waits for that; the others leave at
 * once, and so does that one when it finds a run, whose own helper will take over.
 */
export function detachWhenIdle(pins: Pins): void {
  const folder = `${PIN_ROOT}/${pins.id}`;
  const lockFd = locked(() => (existsSync(folder) ? tryLockFolder(folder) : undefined));
  if (lockFd === undefined) return;
  for (let waitMs: number | undefined = 0; waitMs !== undefined; ) {
    Bun.sleepSync(waitMs);
    Slot.clearAbandoned(pins);
    waitMs = locked(() => {
      const remaining = remainingMs(pins);
      if (remaining) return remaining;
      if (remaining === 0) retire(pins);
      close(lockFd);
      return undefined;
    });
  }
}

/** The engines, of any version, that have no run. */
export function idleEngines(): Pins[] {
  const engines = listFolder(PIN_ROOT).map((id) => new Pins(id));
  return engines.filter((pins) => pins.list("runs").length === 0);
}

export function unloadEngines(): void {
  locked(() => {
    for (const pins of idleEngines()) pins.remove();
  });
}

/** The engine of any other version is unloaded too, since an upgrade has probably left it behind. */
function retire(own: Pins): void {
  own.detach();
  for (const pins of idleEngines()) if (pins.id !== own.id && remainingMs(pins) === 0) pins.remove();
}
