import type { Monitor, Verdict } from "../../../evaluate/monitor.ts";
import type { ObjectId } from "../../../evaluate/operation.ts";
import type { Snapshot } from "../../../evaluate/snapshot.ts";
import { mayBeInCall, readStat } from "../../../system/proc.ts";
import { NR } from "../../../system/syscalls.ts";
import { Fault, RetryLater } from "../failure.ts";
import type { ObjectRecords } from "../files/records.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";
import type { OpenObject, OpenObjects, WriteEffect } from "./open-objects.ts";

/** A rule that a label makes fire on something that a process already holds. */
interface Consequence {
  holder: Tracee;
  verdict: Verdict;
  snapshot: Snapshot;
}

interface Needs {
  monitor: Monitor;
  tree: Tree;
  records: ObjectRecords;
  openObjects: OpenObjects;
}

interface Survey {
  descriptors: OpenObject[];
  mappings?: OpenObject[];
  /** It had one thread, and was on its way to its next call, just before its descriptors were listed. */
  busy: boolean;
}

interface PropagationOptions {
  /** May throw `RetryLater`. */
  mayRetry?: boolean;
  /** The actor is about to exec, and so to lose its mappings and its close-on-exec descriptors. */
  beforeExec?: boolean;
}

/** Only processes that fork without end, and make no trapped call, keep producing some that have not been looked at. */
const MOST_IDLE_ROUNDS = 256;
/** In /proc/PID/stat: running, held up briefly in the kernel, or stopped until the tracer passes on a signal. */
const BUSY_STATES = ["R", "D", "t"];

/** A process that sleeps in `fork` is waiting only for the supervisor. */
function isBusy(pid: number): boolean {
  const stat = readStat(pid);
  return stat?.threads === 1 && (BUSY_STATES.includes(stat.state) || mayBeInCall(pid, [NR.clone, NR.fork, NR.vfork]));
}

/**
 * Reads and writes are not trapped, so a label moves when a way for it opens, to everything that it could reach:
 * from a process to what it holds for writing, and from there to whoever holds that for reading.
 */
export class LabelPropagation {
  readonly consequences: Consequence[] = [];
  private readonly surveys = new Map<Tracee, Survey>();
  readonly changed = new Set<Tracee>();
  private readonly writers: Tracee[] = [];
  private readonly reached = new Set<ObjectId>();
  private readonly files: WriteEffect[] = [];
  /** The labels of those objects, as `labelBits` gives them. */
  private reachedLabels = 0n;
  /** The processes that `complete` has considered as readers. */
  private readonly considered = new Set<Tracee>();
  private reachedFile = false;
  private listedProcesses = false;

  constructor(
    private readonly run: Needs,
    private readonly actor: Tracee,
    private readonly options: PropagationOptions = {},
  ) {}

  get denied(): boolean {
    return this.consequences.some(({ verdict }) => verdict.denied);
  }

  /** The process's labels changed, so they must be followed to all that it can write. */
  startFrom(tracee: Tracee): void {
    this.changed.add(tracee);
    this.writers.push(tracee);
  }

  /** The object gained a label, and a process may be reading it. */
  reach(id: ObjectId, kind: OpenObject["kind"]): void {
    this.reached.add(id);
    this.reachedLabels |= this.run.monitor.labelBits(id);
    this.reachedFile ||= kind === "file";
    if (kind !== "file") this.run.records.expectEnd(id);
  }

  /** Gives the process the labels of what it can read through the object. */
  moveOnRead(tracee: Tracee, { reads }: OpenObject): void {
    if (reads.filter((id) => this.run.monitor.flow.moveOnRead(tracee.state, id)).length) this.startFrom(tracee);
  }

  /** Gives the labels of the process to what it can write. */
  moveOnWrite({ state }: Tracee, kind: OpenObject["kind"], writeEffect: WriteEffect): void {
    for (const id of writeEffect.writes) {
      if (!this.run.monitor.flow.moveOnWrite(state, id, kind === "file" ? "file" : "stream", writeEffect.name ?? ""))
        continue;
      this.reach(id, kind);
      if (kind === "file") this.files.push(writeEffect);
    }
  }

  listProcesses(): Tracee[] {
    this.listedProcesses = true;
    return this.run.tree.list();
  }

  objectsOf(tracee: Tracee, withMappings: boolean): OpenObject[] {
    const { openObjects } = this.run;
    let survey = this.surveys.get(tracee);
    if (!survey) {
      const busy = Boolean(this.options.mayRetry) && isBusy(tracee.pid);
      survey = { busy, descriptors: openObjects.descriptors(tracee, true) };
      if (tracee === this.actor && this.options.beforeExec) {
        survey.descriptors = survey.descriptors.filter((each) => openObjects.survivesExec(tracee, each));
        survey.mappings = [];
      }
      this.surveys.set(tracee, survey);
    }
    if (!withMappings) return survey.descriptors;
    survey.mappings ??= openObjects.mappings(tracee);
    return [...survey.descriptors, ...survey.mappings];
  }

  /** Goes on until no label moves, and no process has appeared that may have been handed a descriptor meanwhile. */
  complete(): void {
    for (let idleRounds = 0; idleRounds < MOST_IDLE_ROUNDS; ) {
      for (let writer = this.writers.pop(); writer; writer = this.writers.pop()) this.write(writer);
      if (!this.reached.size || this.denied) return;
      const known = this.considered.size;
      for (const tracee of this.listProcesses()) this.read(tracee);
      if (this.writers.length) continue;
      if (this.considered.size === known) return;
      idleRounds++;
    }
    throw new Fault("new processes appear faster than a label can be followed to them");
  }

  /** Call if the moves are kept. */
  commit(): void {
    const { tree, records } = this.run;
    for (const tracee of this.changed) tree.passOnLabels(tracee, this.listedProcesses);
    for (const { stat, writes } of this.files) {
      if (stat) records.remember(stat);
      else for (const id of writes) records.expectEnd(id);
    }
  }

  private write(holder: Tracee): void {
    const { monitor } = this.run;
    if (!monitor.isLabelled(holder.state)) return;
    for (const object of this.objectsOf(holder, true)) {
      const writeEffect = object.writeEffect?.();
      if (!writeEffect) continue;
      const verdict = writeEffect.operation && monitor.judge(holder.state, writeEffect.operation);
      if (verdict?.firings.length && !this.isKnown(holder, verdict)) {
        this.consequences.push({ holder, verdict, snapshot: monitor.snapshot(holder.state, verdict) });
      }
      this.moveOnWrite(holder, object.kind, writeEffect);
    }
  }

  /** The same file is often held at several descriptors. */
  private isKnown(holder: Tracee, { firings }: Verdict): boolean {
    const said = this.consequences.flatMap((each) => (each.holder === holder ? each.verdict.firings : []));
    return firings.every((firing) => said.some((each) => Bun.deepEquals(each, firing)));
  }

  private read(reader: Tracee): void {
    this.considered.add(reader);
    // A server that has the labels already is not searched for the other end of each connection that it accepts.
    if (!(this.reachedLabels & ~this.run.monitor.labelBits(reader.state))) return;
    for (const object of this.objectsOf(reader, this.reachedFile)) {
      if (!object.reads.some((id) => this.reached.has(id))) continue;
      const waiting = this.writers.length;
      this.moveOnRead(reader, object);
      const gained = this.writers.length > waiting;
      // A shell holds the read end of a pipeline's pipe from one fork to the next, and never reads it. Waiting for it
      // to close that spares it the label.
      if (gained && object.kind === "pipe" && this.surveys.get(reader)?.busy && this.isAncestor(reader))
        throw new RetryLater();
    }
  }

  private isAncestor({ pid }: Tracee): boolean {
    for (let at = readStat(this.actor.pid)?.parent; at && at !== process.pid; at = readStat(at)?.parent) {
      if (at === pid) return true;
    }
    return false;
  }
}
