import { PROCESS } from "../../../compile/layout.ts";
import type { Monitor } from "../../../evaluate/monitor.ts";
import type { Bytes, FileRef, ObjectId, Origin } from "../../../evaluate/operation.ts";
import { S } from "../../../system/constants.ts";
import { type Stat, statPath } from "../../../system/stat.ts";
import { statOf } from "../failure.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Target } from "./target.ts";

const WORST_FIRST: Origin[] = ["forged", "installed", "outside"];
export const EXECUTABLE = 0o111;
const FIRST_SWEEP = 1024;

export const worstOf = (origins: Origin[]): Origin => WORST_FIRST.find((each) => origins.includes(each)) ?? "outside";

/**
 * Records which files carry a label or were made by the run, and forgets those, and pipes and sockets, once they are
 * gone.
 */
export class ObjectRecords {
  /**
   * Whether the run has made or moved any symlink, or any folder. Until then an exec need not check those on its path.
   */
  hasMarkedLinks = false;
  private hasMarkedFolders = false;
  private readonly entries = new Map<ObjectId, { bornMs: number; origin: Origin }>();
  /** Objects without a name, which end when nobody holds them. True: nobody did at the last sweep. */
  private readonly nameless = new Map<ObjectId, boolean>();
  private nextSweep = FIRST_SWEEP;

  constructor(private readonly monitor: Monitor) {}

  /** The file's id. If its inode number was an earlier file's, what was recorded of that one is forgotten first. */
  identify({ id, bornMs }: Stat): ObjectId {
    const entry = this.entries.get(id);
    if (entry && entry.bornMs !== bornMs) this.forget(id);
    return id;
  }

  /** The file as the evaluator takes it. */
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

  /** Call for a file that was just made, so that it inherits nothing from an earlier one with its inode number. */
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
    if (stat.links > 0) this.nameless.delete(stat.id);
    this.remember(stat);
    return stat;
  }

  /**
   * Records that the process wrote, linked or renamed something that could be, or lead to, a program. A package
   * manager's work counts as installed, unless the run forged the file before and its content was not wholly
   * `replaced`.
   */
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

  /** The least trusted origin among the file's own and those of the folders above it. */
  originOf({ stat, path }: Target): Origin {
    const ids = [this.identify(stat), ...(this.hasMarkedFolders ? this.ancestors(path) : [])];
    return worstOf(ids.map((id) => this.entries.get(id)?.origin ?? "outside"));
  }

  /** A name of the file was removed. */
  unlinked({ id, links, type }: Stat): void {
    if ((links <= 1 || type === S.IFDIR) && this.entries.has(id)) this.expectEnd(id);
  }

  /** The object has no name, and can be forgotten once no process holds it. */
  expectEnd(id: ObjectId): void {
    this.nameless.set(id, false);
  }

  forget(id: ObjectId): void {
    this.entries.delete(id);
    this.nameless.delete(id);
    this.monitor.forget(id);
  }

  get needsSweep(): boolean {
    return this.nameless.size >= this.nextSweep;
  }

  /**
   * Forgets the nameless objects that no process holds, and returns them. One that is being passed between processes is
   * held by neither, so an object must be found unheld by two sweeps.
   */
  sweep(isHeld: (id: ObjectId) => boolean, examined: number): ObjectId[] {
    const gone: ObjectId[] = [];
    for (const [id, unheld] of this.nameless) {
      if (unheld && !isHeld(id)) gone.push(id);
      else this.nameless.set(id, !isHeld(id));
    }
    for (const id of gone) this.forget(id);
    this.nextSweep = this.nameless.size + FIRST_SWEEP + examined;
    return gone;
  }
}
