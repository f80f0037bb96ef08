import { readFileSync } from "node:fs";
import { ACTION } from "../../../compile/layout.ts";
import { KILLED, type Monitor, type Process, type Verdict } from "../../../evaluate/monitor.ts";
import type { ObjectId } from "../../../evaluate/operation.ts";
import { O, S } from "../../../system/constants.ts";
import { reopen } from "../../../system/descriptors.ts";
import { IN, Inotify } from "../../../system/inotify.ts";
import { isOpenFor } from "../../../system/lease.ts";
import { close } from "../../../system/libc.ts";
import { pinFile } from "../../../system/open.ts";
import { readStat } from "../../../system/proc.ts";
import { statAt, statPath } from "../../../system/stat.ts";
import type { LauncherPaths } from "../files/launcher-paths.ts";
import type { ObjectRecords } from "../files/records.ts";
import { linkTo, type Target } from "../files/target.ts";
import { isLinkWritable, type OpenObjects } from "../labels/open-objects.ts";
import { DESCRIPTOR_SHARES } from "../process/descriptor-shares.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";
import { Redirection } from "./redirection.ts";

interface Needs {
  monitor: Monitor;
  tree: Tree;
  paths: LauncherPaths;
  records: ObjectRecords;
  openObjects: OpenObjects;
}

interface Watch {
  /** Its descriptor is negative if the supervisor had none to spare. The file is then found by its path. */
  target: Target;
  /** Its inotify watch, or negative if it could not have one. */
  key: number;
  /** Whoever opened it. A write counts for each, since the kernel does not say whose it was. */
  writers: Set<Process>;
  /** It can change with no event: it has no inotify watch, or was opened for reading too, and so can be mapped. */
  silent: boolean;
  digest?: string;
  /** Without an inotify watch: its size and modification time when it was last looked at. */
  stamp?: string;
  /** The link in /proc of a descriptor that was last found to have it open for writing. */
  heldAt?: string;
  /** Its last opener, until that starts a command. */
  opener?: Process;
  redirection?: Redirection;
}

/** A larger file is compared by its modification time alone. */
const HASHED_BYTES = 4 << 20;
const MOST_STAND_INS = 32;

export const movesGates = ({ rulings }: Verdict): boolean =>
  rulings.some(({ actions }) => actions.some(({ kind }) => kind === ACTION.stale || kind === ACTION.open));

/**
 * Writes through descriptors and mappings are not trapped. This finds them, by inotify and by comparing contents, for
 * the files that gates depend on, while those are open for writing.
 */
export class WriteWatcher {
  private readonly inotify = new Inotify();
  private readonly watches = new Map<ObjectId, Watch>();
  private readonly byKey = new Map<number, Watch>();
  /** Those with no inotify watch, which are looked at before every call. */
  private readonly polled = new Set<Watch>();
  /** Stand-ins for writers that have exited, whose children may still hold the file. */
  private readonly departed = new Set<Process>();
  private readonly strangers = new WeakSet<Process>();
  /** A command has started since the files were last compared. */
  private comparisonDue = false;

  constructor(private readonly run: Needs) {}

  /** `fd` is any descriptor of the file. This comes after the open, and so must not fail it. */
  watch(writer: Process, tid: number, fd: number, mappable: boolean): void {
    const target = this.run.paths.describe(tid, fd);
    const watch = this.watches.get(target.stat.id) ?? this.begin(target);
    if (watch.target.fd < 0) watch.target = { ...target, fd: -1 };
    watch.writers.add(writer);
    watch.opener = writer;
    watch.silent ||= mappable;
    if (watch.silent) watch.digest ??= digestOf(fd);
  }

  /** Call as the process asks to exec: its parent may have opened a file only to be its output. */
  noteCommand(child: Tracee): void {
    if (!this.watches.values().some(({ opener }) => opener && opener !== child.state)) return;
    const parent = this.run.tree.find(readStat(child.pid)?.parent ?? 0);
    for (const watch of this.watches.values()) {
      if (!parent || watch.opener !== parent.state) continue;
      watch.opener = undefined;
      watch.redirection = watch.silent ? undefined : Redirection.of(watch.target.stat.id, parent, child);
    }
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
        const pinned = pinFile(`/proc/${tracee.pid}/fd/${fd}`);
        if (pinned < 0) continue;
        this.watch(tracee.state, tracee.pid, pinned, reads.length > 0);
        close(pinned);
      }
    }
  }

  /** Counts the writes made since the last call. Nothing wakes the supervisor for them, so call it before judging. */
  drain(): void {
    if (!this.watches.size) return;
    const closed = new Set<Watch>();
    this.inotify.drain((key, mask) => {
      const watch = this.byKey.get(key);
      if (mask & IN.OVERFLOW) for (const each of this.byKey.values()) this.count(each);
      else if (watch && mask & IN.MODIFY) this.count(watch);
      else if (watch && mask & IN.CLOSE_WRITE) closed.add(watch);
    });
    for (const watch of closed) if (isWritten(watch) === false || !this.isHeld(watch)) this.release(watch);
    for (const watch of this.polled) this.poll(watch);
  }

  /** Call as a command starts. The comparison itself waits for a verdict that could depend on it. */
  beforeCommand(): void {
    this.comparisonDue = this.watches.size > 0;
    for (const watch of this.watches.values()) if (watch.digest === undefined) this.compareOne(watch);
    this.releaseUnheld();
  }

  /** Compares if a command has started since and gates bear on the verdict. Returns whether it must be given again. */
  compareFor({ asks, rulings }: Verdict): boolean {
    if (!this.comparisonDue) return false;
    const matters = ({ readGate, actions }: Verdict["rulings"][number]): boolean =>
      readGate || actions.some(({ kind }) => kind === ACTION.open || kind === ACTION.ask);
    if (!asks.length && !rulings.some(matters)) return false;
    this.compare();
    return true;
  }

  /** Counts the writes made through mappings. That takes reading the files, so it is done only as commands start and end. */
  compare(): void {
    this.comparisonDue = false;
    for (const watch of this.watches.values()) this.compareOne(watch);
    this.releaseUnheld();
  }

  private releaseUnheld(): void {
    for (const watch of this.polled) if (isWritten(watch) === undefined && !this.isHeld(watch)) this.release(watch);
  }

  /** Call before the process loses its state. */
  depart({ state }: Tracee): void {
    for (const watch of this.watches.values()) {
      const { writers, redirection } = watch;
      if (redirection?.command.state === state || redirection?.opener.state === state) watch.redirection = undefined;
      if (!writers.delete(state)) continue;
      // A log that stays open can have any number of past writers. Beyond the limit they share one stand-in that
      // descends from no command, so its writes count against every gate.
      const crowded = writers.size >= MOST_STAND_INS;
      if (crowded && writers.values().some((each) => each.domain === state.domain && this.strangers.has(each)))
        continue;
      const standIn = crowded ? this.run.monitor.unknownProcess(state.domain) : this.run.monitor.fork(state);
      if (crowded) this.strangers.add(standIn);
      writers.add(standIn);
      this.departed.add(standIn);
    }
  }

  close(): void {
    for (const { target } of this.watches.values()) close(target.fd);
    for (const each of [this.watches, this.byKey, this.polled]) each.clear();
    this.inotify.close();
  }

  /** The user's inotify watches may be used up, and one takes the right to read, which `tar` withholds at first. */
  private begin(target: Target): Watch {
    const key = this.inotify.add(linkTo(target.fd), IN.MODIFY | IN.CLOSE_WRITE);
    const fd = this.watches.size < DESCRIPTOR_SHARES.watchedFiles ? reopen(target.fd, O.PATH | O.CLOEXEC) : -1;
    const watch: Watch = {
      target: { ...target, fd },
      key,
      writers: new Set(),
      silent: key < 0,
      stamp: stampOf(target.fd),
    };
    this.watches.set(target.stat.id, watch);
    if (key < 0) this.polled.add(watch);
    else this.byKey.set(key, watch);
    return watch;
  }

  private poll(watch: Watch): void {
    // Asked first, so that no write can fall between the last look and the release.
    const written = isWritten(watch);
    const stamp = withFile(watch, stampOf);
    if (stamp !== watch.stamp) this.count(watch);
    watch.stamp = stamp;
    if (written === false) this.release(watch);
  }

  private compareOne(watch: Watch): void {
    if (!watch.silent) return;
    const digest = withFile(watch, digestOf);
    if (watch.digest !== undefined && watch.digest !== digest) this.count(watch);
    watch.digest = digest;
  }

  private count(watch: Watch): void {
    const { monitor, paths, records } = this.run;
    const { fd, stat, path } = watch.target;
    watch.digest = undefined;
    if (fd >= 0 && !statAt(fd)?.links) return;
    const file = { id: records.identify(stat), path: (fd >= 0 && paths.current(watch.target)) || path };
    if (watch.silent || !watch.redirection?.holds()) watch.redirection = undefined;
    for (const opener of watch.writers) {
      const writer = opener === watch.redirection?.opener.state ? watch.redirection.command.state : opener;
      monitor.commit(monitor.judge(writer, { op: "held", file }));
    }
  }

  private release(watch: Watch): void {
    this.compareOne(watch);
    this.watches.delete(watch.target.stat.id);
    this.polled.delete(watch);
    if (this.byKey.delete(watch.key)) this.inotify.remove(watch.key);
    close(watch.target.fd);
    for (const writer of watch.writers) if (this.departed.delete(writer)) this.run.monitor.exit(writer, KILLED);
  }

  /** Whether a process of the run can still write it. */
  private isHeld(watch: Watch): boolean {
    const { tree, openObjects } = this.run;
    const { id } = watch.target.stat;
    if (watch.heldAt && statPath(watch.heldAt)?.id === id && isLinkWritable(watch.heldAt)) return true;
    return tree.list().some((tracee) => {
      const objects = [...openObjects.descriptors(tracee), ...openObjects.mappings(tracee)];
      const held = objects.find((each) => each.id === id && each.writeEffect?.());
      watch.heldAt = held?.fd === undefined ? undefined : `/proc/${tracee.pid}/fd/${held.fd}`;
      return held !== undefined;
    });
  }
}

/** `use` gets a negative descriptor for a file that has none of its own and is no longer at its path. */
function withFile<Result>({ target }: Watch, use: (fd: number) => Result): Result {
  if (target.fd >= 0) return use(target.fd);
  const fd = pinFile(target.path ?? "");
  const result = use(statAt(fd)?.id === target.stat.id ? fd : -1);
  close(fd);
  return result;
}

/** Whether anyone has it open for writing, if the kernel will say. */
const isWritten = (watch: Watch): boolean | undefined => withFile(watch, (fd) => isOpenFor(fd, "writing"));

function stampOf(fd: number): string {
  const { size, modifiedMs } = statAt(fd) ?? {};
  return `${size} ${modifiedMs}`;
}

function digestOf(fd: number): string {
  const { size = 0 } = statAt(fd) ?? {};
  if (size === 0) return "";
  // Its mode may have changed since it was opened, and it may have a lease.
  const readable = size > HASHED_BYTES ? -1 : reopen(fd, O.RDONLY | O.NONBLOCK | O.CLOEXEC);
  if (readable < 0) return stampOf(fd);
  try {
    return `${Bun.hash(readFileSync(readable))}`;
  } catch {
    return stampOf(fd);
  } finally {
    close(readable);
  }
}
