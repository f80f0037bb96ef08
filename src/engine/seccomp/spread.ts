import type { Verdict } from "../../evaluate/monitor.ts";
import type { ObjectId } from "../../evaluate/operation.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import { readStat } from "../../system/proc.ts";
import type { Holding, Outlet } from "./holdings.ts";
import type { Supervisor } from "./supervisor.ts";
import type { Tracee } from "./tree.ts";

/** Another process is in the middle of something that decides this call, which should be tried again shortly. */
export class Unsettled {}

/** A rule that a label makes fire on something that a process already holds. */
export interface Consequence {
  holder: Tracee;
  verdict: Verdict;
  snapshot: Snapshot;
}

interface Survey {
  descriptors: Holding[];
  mappings?: Holding[];
  /** It was running, with one thread, just before its descriptors were listed. */
  busy: boolean;
}

export interface SpreadOptions {
  /** May throw `Unsettled`. */
  patient?: boolean;
  /** The actor is about to exec, and so to lose its mappings and its close-on-exec descriptors. */
  beforeExec?: boolean;
}

/** Only a fork storm keeps producing processes that have not been looked at. */
const MOST_IDLE_ROUNDS = 16;

/**
 * Reads and writes are not trapped, so a label moves when a way for it opens, to everything that it could reach:
 * from a process to what it holds for writing, and from there to whoever holds that for reading.
 */
export class Spread {
  readonly consequences: Consequence[] = [];
  private readonly surveys = new Map<Tracee, Survey>();
  readonly changed = new Set<Tracee>();
  private readonly writers: Tracee[] = [];
  private readonly reached = new Set<ObjectId>();
  private readonly files: Outlet[] = [];
  private reachedFile = false;
  private tookCensus = false;

  constructor(
    private readonly run: Supervisor,
    private readonly actor: Tracee,
    private readonly options: SpreadOptions = {},
  ) {}

  get denied(): boolean {
    return this.consequences.some(({ verdict }) => verdict.denied);
  }

  /** The process's labels changed. */
  from(tracee: Tracee): void {
    this.changed.add(tracee);
    this.writers.push(tracee);
  }

  /** The object gained a label, and a process may be reading it. */
  reach(id: ObjectId, kind: Holding["kind"]): void {
    this.reached.add(id);
    this.reachedFile ||= kind === "file";
    if (kind !== "file") this.run.ledger.expectEnd(id);
  }

  absorb(tracee: Tracee, { reads }: Holding): void {
    if (reads.filter((id) => this.run.monitor.flow.absorb(tracee.state, id)).length) this.from(tracee);
  }

  spill({ state }: Tracee, kind: Holding["kind"], outlet: Outlet): void {
    for (const id of outlet.writes) {
      if (!this.run.monitor.flow.spill(state, id, kind === "file" ? "file" : "stream", outlet.name ?? "")) continue;
      this.reach(id, kind);
      if (kind === "file") this.files.push(outlet);
    }
  }

  census(): Tracee[] {
    this.tookCensus = true;
    return this.run.tree.census();
  }

  holdingsOf(tracee: Tracee, withMappings: boolean): Holding[] {
    const { holdings } = this.run;
    let survey = this.surveys.get(tracee);
    if (!survey) {
      const stat = this.options.patient ? readStat(tracee.pid) : undefined;
      survey = { busy: stat?.state === "R" && stat.threads === 1, descriptors: holdings.descriptors(tracee) };
      if (tracee === this.actor && this.options.beforeExec) {
        survey.descriptors = survey.descriptors.filter((each) => holdings.survivesExec(tracee, each));
        survey.mappings = [];
      }
      this.surveys.set(tracee, survey);
    }
    if (!withMappings) return survey.descriptors;
    survey.mappings ??= holdings.mappings(tracee);
    return [...survey.descriptors, ...survey.mappings];
  }

  /** Goes on until no label moves, and no process has appeared that may have been handed a descriptor meanwhile. */
  complete(): void {
    for (let idleRounds = 0; idleRounds < MOST_IDLE_ROUNDS; ) {
      for (let writer = this.writers.pop(); writer; writer = this.writers.pop()) this.write(writer);
      if (!this.reached.size || this.denied) return;
      const surveyed = this.surveys.size;
      for (const tracee of this.census()) this.read(tracee);
      if (this.writers.length) continue;
      if (this.surveys.size === surveyed) return;
      idleRounds++;
    }
  }

  /** Call if the moves are kept. */
  settle(): void {
    const { tree, ledger } = this.run;
    for (const tracee of this.changed) {
      if (this.tookCensus) tree.amend(tracee);
      else tree.stamp(tracee);
    }
    for (const { stat, writes } of this.files) {
      if (stat) ledger.remember(stat);
      else for (const id of writes) ledger.expectEnd(id);
    }
  }

  private write(holder: Tracee): void {
    const { monitor } = this.run;
    if (!monitor.isLabelled(holder.state)) return;
    for (const holding of this.holdingsOf(holder, true)) {
      const outlet = holding.outlet?.();
      if (!outlet) continue;
      const verdict = outlet.operation && monitor.judge(holder.state, outlet.operation);
      if (verdict?.firings.length && !this.isKnown(holder, verdict)) {
        this.consequences.push({ holder, verdict, snapshot: monitor.snapshot(holder.state, verdict) });
      }
      this.spill(holder, holding.kind, outlet);
    }
  }

  /** The same file is often held at several descriptors. */
  private isKnown(holder: Tracee, { firings }: Verdict): boolean {
    const said = this.consequences.flatMap((each) => (each.holder === holder ? each.verdict.firings : []));
    return firings.every((firing) => said.some((each) => Bun.deepEquals(each, firing)));
  }

  private read(reader: Tracee): void {
    for (const holding of this.holdingsOf(reader, this.reachedFile)) {
      if (!holding.reads.some((id) => this.reached.has(id))) continue;
      const waiting = this.writers.length;
      this.absorb(reader, holding);
      const gained = this.writers.length > waiting;
      // A shell holds the read end of a pipeline's pipe from one fork to the next, and never reads it.
      if (gained && holding.kind === "pipe" && this.surveys.get(reader)?.busy && this.isAncestor(reader))
        throw new Unsettled();
    }
  }

  private isAncestor({ pid }: Tracee): boolean {
    for (let at = readStat(this.actor.pid)?.parent; at && at !== process.pid; at = readStat(at)?.parent) {
      if (at === pid) return true;
    }
    return false;
  }
}
