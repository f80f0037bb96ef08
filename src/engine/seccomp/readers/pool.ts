import type { Monitor } from "../../../evaluate/monitor.ts";
import { LIMITS } from "../../../policy/limits.ts";
import { openPipe } from "../../../system/pipe.ts";
import { Notification } from "../../../system/seccomp-listener.ts";
import type { ActiveLayers } from "../active-layers.ts";
import type { LauncherPaths } from "../files/launcher-paths.ts";
import { isPlainRead } from "../notify/plain-read.ts";
import { TRAIT, type Tracee } from "../process/tracee.ts";
import { CELL, type Round, type Setup } from "./round.ts";

const MOST_READERS = 8;
/** How many plain reads in a row start the threads, which takes a few milliseconds each. */
const READS_TO_START_THREADS = 64;
/** How many start a round. The number doubles after a round that was not worth its cost, and halves after one that was. */
const READS_TO_START_ROUND = { least: 8, most: 64 } as const;

/** Whether a reader can act for the process as the supervisor would. Its pidfd makes its exit end the round. */
const isOrdinary = ({ traits, execs, beforeCommand, pidfd }: Tracee): boolean =>
  !(traits & (TRAIT.ownCredentials | TRAIT.ownRoot)) && execs.length === 0 && !beforeCommand && pidfd >= 0;

/** The supervisor's side of the reader threads (see round.ts). */
export class ReaderPool {
  private readonly size = Math.min(navigator.hardwareConcurrency, MOST_READERS);
  private readonly cells = new Int32Array(new SharedArrayBuffer(CELL.count * 4));
  private readers: Worker[] = [];
  private returned = -1;
  /** How many readers have yet to leave the last round. Until all have, every call comes through one of them. */
  private inRound = 0;
  /** The plain reads that the supervisor has served since it last did anything else, and whose they were. */
  private reads = 0;
  private readonly callers = new Map<number, Tracee>();
  private readsToStart: number = READS_TO_START_ROUND.least;
  private layersSent = "";

  constructor(
    private readonly run: { monitor: Monitor; layers: ActiveLayers; paths: LauncherPaths },
    private readonly listener: number,
  ) {}

  /** The descriptor that the supervisor must wait on and `receive` from instead of the listener, if there is one. */
  get source(): number | undefined {
    return this.inRound ? this.returned : undefined;
  }

  /** The call with which a reader left the round. Undefined if its thread gave up first. */
  receive(): Notification | undefined {
    this.endRound();
    const notification = Notification.readFrom(this.returned);
    if (--this.inRound === 0) {
      const worthwhile = Atomics.load(this.cells, CELL.answered) >= READS_TO_START_ROUND.least;
      const { least, most } = READS_TO_START_ROUND;
      this.readsToStart = worthwhile ? Math.max(this.readsToStart / 2, least) : Math.min(this.readsToStart * 2, most);
    }
    return notification.tid ? notification : undefined;
  }

  /** Call before changing any state. It returns once no reader is in the middle of a call. */
  endRound(): void {
    if (!this.inRound) return;
    const { cells } = this;
    Atomics.store(cells, CELL.open, 0);
    for (let busy = Atomics.load(cells, CELL.busy); busy; busy = Atomics.load(cells, CELL.busy)) {
      Atomics.wait(cells, CELL.busy, busy);
    }
  }

  /** Call after serving each call. Returns whether it is time to `start`. */
  noteCall(notification: Notification, tracee: Tracee | undefined): boolean {
    if (!tracee || !isPlainRead(notification)) {
      if (this.reads) this.callers.clear();
      this.reads = 0;
      return false;
    }
    this.callers.set(notification.tid, tracee);
    const needed = this.readers.length ? this.readsToStart : READS_TO_START_THREADS;
    return ++this.reads >= needed && this.callers.size > 1 && this.size > 1 && !this.inRound;
  }

  /** Starts the threads, or once they are ready a round. It must be the last thing before the supervisor sleeps. */
  start(): void {
    if (!this.readers.length) this.startThreads();
    if (Atomics.load(this.cells, CELL.started) === this.size) this.startRound();
  }

  /** Call when a process ends, since another may get its pid. */
  forget(tracee: Tracee): void {
    for (const [tid, each] of this.callers) if (each === tracee) this.callers.delete(tid);
  }

  /** A thread that fails to start only leaves the supervisor to serve every call, as it does between rounds. */
  private startThreads(): void {
    const pipe = openPipe();
    if (!pipe) return;
    this.returned = pipe.read;
    const setup: Setup = {
      listener: this.listener,
      returned: pipe.write,
      root: this.run.paths.root,
      cells: this.cells,
    };
    this.readers = Array.from({ length: this.size }, () => new Worker(new URL("./reader.thread.ts", import.meta.url)));
    for (const reader of this.readers) reader.postMessage(setup);
  }

  private startRound(): void {
    const { monitor, layers } = this.run;
    const callers = [...this.callers].filter(([, tracee]) => isOrdinary(tracee));
    const states = [...new Set(callers.flatMap(([, { state }]) => state.domain.stack))];
    // The set of labelled files is copied, so a round must have been earned by as many reads.
    const earned = this.reads >= states.reduce((sum, { labels }) => sum + labels.size, 0);
    if (!earned) return;
    this.reads = 0;
    this.callers.clear();
    if (callers.length < 2 || states.length > LIMITS.layers || monitor.hasLabelledFolders) return;
    const key = `${layers.generation} ${states.map(({ id }) => id)}`;
    const round: Round = {
      layers: key === this.layersSent ? undefined : states.map(({ id, walker }) => ({ id, words: walker.words })),
      threads: new Map(callers.map(([tid, { pid, state }]) => [tid, { pid, flags: state.flags }])),
      labelled: new Set(states.flatMap(({ labels }) => [...labels.keys()].filter((key) => typeof key === "string"))),
    };
    this.layersSent = key;
    this.inRound = this.size;
    Atomics.store(this.cells, CELL.answered, 0);
    Atomics.store(this.cells, CELL.open, 1);
    for (const reader of this.readers) reader.postMessage(round);
  }
}
