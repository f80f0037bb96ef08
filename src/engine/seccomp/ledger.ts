import { PROCESS } from "../../compile/layout.ts";
import type { Monitor } from "../../evaluate/monitor.ts";
import type { Bytes, FileRef, ObjectId, Origin } from "../../evaluate/operation.ts";
import { S } from "../../system/constants.ts";
import { type Stat, statPath } from "../../system/stat.ts";
import { statOf } from "./failure.ts";
import type { Target } from "./resolve.ts";
import type { Tracee } from "./tree.ts";

const WORST_FIRST: Origin[] = ["forged", "installed", "outside"];
export const EXECUTABLE = 0o111;
const FIRST_SWEEP = 1024;

export const worstOf = (origins: Origin[]): Origin => WORST_FIRST.find((each) => origins.includes(each)) ?? "outside";

/** The files that carry a label or that the run made, and when to forget them and the run's pipes and sockets. */
export class Ledger {
  /** Whether any symlink, or any folder, has an origin. Until then an exec need not look at those on its way. */
  hasMarkedLinks = false;
  private hasMarkedFolders = false;
  private readonly entries = new Map<ObjectId, { bornMs: number; origin: Origin }>();
  /** Objects without a name, which end when nobody holds them. True: nobody did at the last sweep. */
  private readonly fleeting = new Map<ObjectId, boolean>();
  private nextSweep = FIRST_SWEEP;

  constructor(private readonly monitor: Monitor) {}

  /** A file that has the number of an earlier one starts clean. */
  identify({ id, bornMs }: Stat): ObjectId {
    const entry = this.entries.get(id);
    if (entry && entry.bornMs !== bornMs) this.forget(id);
    return id;
  }

  refer({ stat, path }: Target, reading = false): FileRef {
    const { type } = stat;
    const id = type === S.IFCHR || type === S.IFBLK ? undefined : this.identify(stat);
    const ancestors = reading && this.monitor.hasLabelledFolders ? this.ancestors(path) : undefined;
    return { path, id, folder: type === S.IFDIR, stream: type === S.IFIFO, ancestors };
  }

  ancestors(path: Bytes | undefined): ObjectId[] {
    const ids: ObjectId[] = [];
    for (let end = path?.indexOf("/", 1) ?? -1; path && end > 0; end = path.indexOf("/", end + 1)) {
      const stat = statPath(path.slice(0, end));
      if (stat) ids.push(this.identify(stat));
    }
    return ids;
  }

  /** Call once a file may have gained a label. */
  remember(stat: Stat): void {
    if (!this.monitor.isLabelled(stat.id)) return;
    if (!this.entries.has(stat.id)) this.entries.set(stat.id, { bornMs: stat.bornMs, origin: "outside" });
    if (stat.links === 0) this.expectEnd(stat.id);
  }

  /** The file behind `fd` is new. */
  created(fd: number): Stat {
    const stat = statOf(fd);
    this.forget(stat.id);
    return stat;
  }

  /** Call after changing a file. Returns it as it is now. */
  changed({ fd, stat: before }: Target): Stat {
    const stat = statOf(fd);
    // An overlay filesystem gives a file a new birth time, and perhaps a new number, when it first copies it up.
    const entry = this.entries.get(before.id);
    if (entry) this.entries.set(stat.id, { ...entry, bornMs: stat.bornMs });
    if (stat.id !== before.id) this.monitor.copyLabels(before.id, stat.id);
    if (stat.links > 0) this.fleeting.delete(stat.id);
    this.remember(stat);
    return stat;
  }

  /** The process wrote, linked or renamed it. Only replacing all of its content makes up for who had it before. */
  mark({ state }: Tracee, stat: Stat, replaced = false): void {
    const { id, type, mode, bornMs } = stat;
    if (!(type === S.IFLNK || type === S.IFDIR || (type === S.IFREG && mode & EXECUTABLE))) return;
    this.hasMarkedLinks ||= type === S.IFLNK;
    this.hasMarkedFolders ||= type === S.IFDIR;
    const installed = state.flags & PROCESS.installer && (replaced || this.entries.get(id)?.origin !== "forged");
    this.entries.set(id, { bornMs, origin: installed ? "installed" : "forged" });
    if (stat.links === 0) this.expectEnd(id);
  }

  /** The run bound a socket to this name. */
  markBound(id: ObjectId, bornMs = 0): void {
    this.entries.set(id, { bornMs, origin: "forged" });
  }

  isBoundByRun(id: ObjectId): boolean {
    return this.entries.get(id)?.origin === "forged";
  }

  /** The worst of the file's own and that of the folders above it. */
  originOf({ stat, path }: Target): Origin {
    const ids = [this.identify(stat), ...(this.hasMarkedFolders ? this.ancestors(path) : [])];
    return worstOf(ids.map((id) => this.entries.get(id)?.origin ?? "outside"));
  }

  /** A name of the file was removed. */
  unlinked({ id, links, type }: Stat): void {
    if ((links <= 1 || type === S.IFDIR) && this.entries.has(id)) this.expectEnd(id);
  }

  expectEnd(id: ObjectId): void {
    this.fleeting.set(id, false);
  }

  forget(id: ObjectId): void {
    this.entries.delete(id);
    this.fleeting.delete(id);
    this.monitor.forget(id);
  }

  get needsSweep(): boolean {
    return this.fleeting.size >= this.nextSweep;
  }

  /** Returns what it forgot. An object on its way to a process is held by none, so it takes two sweeps. */
  sweep(isHeld: (id: ObjectId) => boolean, examined: number): ObjectId[] {
    const gone: ObjectId[] = [];
    for (const [id, unheld] of this.fleeting) {
      if (unheld && !isHeld(id)) gone.push(id);
      else this.fleeting.set(id, !isHeld(id));
    }
    for (const id of gone) this.forget(id);
    this.nextSweep = this.fleeting.size + FIRST_SWEEP + examined;
    return gone;
  }
}
