import { readFileSync } from "node:fs";
import { ACTION } from "../../../compile/layout.ts";
import { KILLED, type Monitor, type Process, type Verdict } from "../../../evaluate/monitor.ts";
import { AT, O, S } from "../../../system/constants.ts";
import { isOpenFor } from "../../../system/lease.ts";
import { attempt, close, ERRNO, Memory, SystemError, syscall } from "../../../system/libc.ts";
import { statAt } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { Fault } from "../failure.ts";
import type { LauncherPaths } from "../files/launcher-paths.ts";
import type { ObjectRecords } from "../files/records.ts";
import type { Target } from "../files/target.ts";
import type { OpenObjects } from "../labels/open-objects.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";

interface Needs {
  monitor: Monitor;
  tree: Tree;
  paths: LauncherPaths;
  records: ObjectRecords;
  openObjects: OpenObjects;
}

interface Watch {
  target: Target;
  /** Whoever opened it. A write counts for each, since the kernel does not say whose it was. */
  writers: Set<Process>;
  /** It was opened for reading too, and so can be changed through a mapping, which raises no event. */
  mappable: boolean;
  digest?: string;
}

const IN = { MODIFY: 2, CLOSE_WRITE: 8, OVERFLOW: 0x4000 } as const;
/** In 32-bit words, for an event on a file, which has no name. */
const EVENT = { watch: 0, mask: 1, size: 4 } as const;
/** A larger file is compared by its modification time alone. */
const HASHED_BYTES = 4 << 20;
const MOST_STAND_INS = 32;
const OWNER_READ = 0o400;

export const movesGates = ({ rulings }: Verdict): boolean =>
  rulings.some(({ actions }) => actions.some(({ kind }) => kind === ACTION.stale || kind === ACTION.open));

/**
 * Writes through descriptors and mappings are not trapped. This finds them, by inotify and by comparing contents, for
 * the files that gates depend on, while those are open for writing.
 */
export class WriteWatcher {
  private inotify = -1;
  private readonly watches = new Map<number, Watch>();
  /** Stand-ins for writers that have exited, whose children may still hold the file. */
  private readonly departed = new Set<Process>();
  private readonly strangers = new WeakSet<Process>();
  private readonly events = new Memory(16384);

  constructor(private readonly run: Needs) {}

  /** `fd` is any descriptor of the file. */
  watch(writer: Process, tid: number, fd: number, mappable: boolean): void {
    const link = `/proc/self/fd/${fd}`;
    if (this.inotify < 0) this.inotify = attempt("inotify_init1", O.NONBLOCK | O.CLOEXEC);
    const key = this.inotify < 0 ? this.inotify : this.addWatch(fd, link);
    // This happens only for another user's write-only file, or one in /proc. Its open has already counted as one write.
    if (key === -ERRNO.EACCES) return;
    if (key < 0) throw new Fault(new SystemError(-key, "cannot watch the file for writes").message);
    let watch = this.watches.get(key);
    if (!watch) {
      const pinned = attempt("openat", AT.FDCWD, link, O.PATH | O.CLOEXEC);
      if (pinned < 0) throw new Fault(new SystemError(-pinned, "cannot watch the file for writes").message);
      watch = { target: this.run.paths.describe(tid, pinned), writers: new Set(), mappable };
      this.watches.set(key, watch);
    }
    watch.writers.add(writer);
    watch.mappable ||= mappable;
    if (mappable) watch.digest ??= digestOf(watch.target.fd);
  }

  /** The file has a new name, under which a gate depends on it. */
  follow(tracee: Tracee, { fd, stat }: Target): void {
    if (stat.type === S.IFREG && isOpenFor(fd, "writing")) this.watch(tracee.state, tracee.pid, fd, true);
  }

  /** After a change of rules, finds the open files that gates now depend on. */
  rediscover(): void {
    const { tree, openObjects, monitor } = this.run;
    for (const tracee of tree.list()) {
      for (const { kind, fd, reads, writeEffect } of openObjects.descriptors(tracee)) {
        const operation = kind === "file" && writeEffect?.()?.operation;
        if (!operation || !movesGates(monitor.judge(tracee.state, operation))) continue;
        const pinned = attempt("openat", AT.FDCWD, `/proc/${tracee.pid}/fd/${fd}`, O.PATH | O.CLOEXEC);
        if (pinned < 0) continue;
        this.watch(tracee.state, tracee.pid, pinned, reads.length > 0);
        close(pinned);
      }
    }
  }

  /** Counts the writes made since the last call. Nothing wakes the supervisor for them, so call it before judging. */
  drain(): void {
    const { i32, address, size } = this.events;
    const closed: number[] = [];
    for (let length = size; length === size && this.watches.size; ) {
      length = syscall(NR.read, this.inotify, address, size);
      for (let at = 0; at * 4 < length; at += EVENT.size) {
        const [key, mask] = [i32[at + EVENT.watch] as number, i32[at + EVENT.mask] as number];
        const watch = this.watches.get(key);
        if (mask & IN.OVERFLOW) for (const each of this.watches.values()) this.count(each);
        else if (watch && mask & IN.MODIFY) this.count(watch);
        else if (watch && mask & IN.CLOSE_WRITE) closed.push(key);
      }
    }
    for (const key of closed) this.release(key);
  }

  /** Counts the writes made through mappings. That takes reading the files, so it is done only as commands start and end. */
  compare(): void {
    for (const watch of this.watches.values()) this.compareOne(watch);
  }

  /** Call before the process loses its state. */
  depart({ state }: Tracee): void {
    for (const { writers } of this.watches.values()) {
      if (!writers.delete(state)) continue;
      // A log that stays open can have any number of past writers. Beyond the limit they share one stand-in that
      // descends from no command, so its writes count against every gate.
      const crowded = writers.size >= MOST_STAND_INS;
      if (crowded && writers.values().some((each) => each.domain === state.domain && this.strangers.has(each)))
        continue;
      const standIn = crowded ? this.run.monitor.stranger(state.domain) : this.run.monitor.fork(state);
      if (crowded) this.strangers.add(standIn);
      writers.add(standIn);
      this.departed.add(standIn);
    }
  }

  close(): void {
    for (const { target } of this.watches.values()) close(target.fd);
    this.watches.clear();
    close(this.inotify);
  }

  /** A watch takes the right to read, which `tar` and `install` withhold from a file that they are still writing. */
  private addWatch(fd: number, link: string): number {
    const add = () => attempt("inotify_add_watch", this.inotify, link, IN.MODIFY | IN.CLOSE_WRITE);
    const first = add();
    const mode = first === -ERRNO.EACCES ? statAt(fd)?.mode : undefined;
    if (mode === undefined || attempt("fchmodat", AT.FDCWD, link, mode | OWNER_READ) < 0) return first;
    const second = add();
    attempt("fchmodat", AT.FDCWD, link, mode);
    return second;
  }

  private compareOne(watch: Watch): void {
    if (!watch.mappable) return;
    const digest = digestOf(watch.target.fd);
    if (watch.digest !== undefined && watch.digest !== digest) this.count(watch);
    watch.digest = digest;
  }

  private count(watch: Watch): void {
    const { monitor, paths, records } = this.run;
    const { fd, stat, path } = watch.target;
    watch.digest = undefined;
    if (!statAt(fd)?.links) return;
    const file = { id: records.identify(stat), path: paths.current(watch.target) ?? path };
    for (const writer of watch.writers) monitor.commit(monitor.judge(writer, { op: "held", file }));
  }

  private release(key: number): void {
    const watch = this.watches.get(key);
    if (!watch || (isOpenFor(watch.target.fd, "writing") !== false && this.isHeld(watch))) return;
    this.compareOne(watch);
    this.watches.delete(key);
    syscall(NR.inotify_rm_watch, this.inotify, key);
    close(watch.target.fd);
    for (const writer of watch.writers) if (this.departed.delete(writer)) this.run.monitor.exit(writer, KILLED);
  }

  private isHeld({ target }: Watch): boolean {
    const { tree, openObjects } = this.run;
    return tree
      .list()
      .some((tracee) =>
        [...openObjects.descriptors(tracee), ...openObjects.mappings(tracee)].some(
          ({ id, writeEffect }) => id === target.stat.id && writeEffect?.(),
        ),
      );
  }
}

function digestOf(fd: number): string {
  const { size = 0, modifiedMs } = statAt(fd) ?? {};
  if (size === 0) return "";
  try {
    return size > HASHED_BYTES ? `${modifiedMs}` : `${Bun.hash(readFileSync(`/proc/self/fd/${fd}`))}`;
  } catch {
    // Its mode may have changed since it was opened.
    return `${modifiedMs}`;
  }
}
