import { ACTION, USES } from "../../../compile/layout.ts";
import type { Monitor, Verdict } from "../../../evaluate/monitor.ts";
import type { ObjectId, Operation } from "../../../evaluate/operation.ts";
import { isOpenFor } from "../../../system/lease.ts";
import type { ActiveLayers } from "../active-layers.ts";
import type { ObjectRecords } from "../files/records.ts";
import type { Target } from "../files/target.ts";
import type { OpenObjects } from "../labels/open-objects.ts";
import { LabelPropagation } from "../labels/propagation.ts";
import type { SocketNotes } from "../net/socket-notes.ts";
import { updateUdpFilters } from "../net/udp-filter.ts";
import { type Call, DENIED } from "../notify/call.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";
import { requireAnswer } from "./questions.ts";
import type { Reports } from "./reports.ts";
import type { WriteWatcher } from "./write-watcher.ts";

/** An operation and how to carry it out. */
export interface Plan {
  /** Absent for a call that no rule can be about, but that may move labels. */
  operation?: Operation;
  /** For a network operation, the supervisor's copy of the socket. */
  socket?: number;
  /** Returns a negative errno on failure. */
  perform(): number;
  /** Moves labels through what the call gives the process, beyond what the operation itself moves. */
  connect?(propagation: LabelPropagation): void;
  /** The existing file that it opens for writing, which another process may be reading. */
  written?: Target;
  /** Once it is performed, names the file that it made. */
  created?(): ObjectId;
  /** Once it is committed. */
  after?(verdict: Verdict): void;
  /** Part of it has already happened, so the call cannot be tried again. */
  begun?: boolean;
}

interface Needs {
  monitor: Monitor;
  layers: ActiveLayers;
  tree: Tree;
  records: ObjectRecords;
  socketNotes: SocketNotes;
  openObjects: OpenObjects;
  writeWatcher: WriteWatcher;
  reports: Reports;
}

/** Asks the evaluator for a verdict on an operation, and acts on it. */
export class Judge {
  constructor(private readonly run: Needs) {}

  /** The evaluator's verdict, once the gates have caught up with any writes through mappings that bear on it. */
  verdictOn({ state }: Tracee, operation: Operation): Verdict {
    const { monitor, writeWatcher } = this.run;
    const verdict = monitor.judge(state, operation);
    return writeWatcher.compareFor(verdict) ? monitor.judge(state, operation) : verdict;
  }

  /** Judges, performs and commits. Returns the result for the call. */
  carryOut(call: Call, plan: Plan): number {
    const { monitor } = this.run;
    const { tracee } = call;
    const verdict = plan.operation && this.verdictOn(tracee, plan.operation);
    if (verdict?.denied) return this.deny(tracee, verdict);
    if (verdict) requireAnswer(monitor, call, verdict, plan.socket);
    const propagation = this.mayMoveLabels(verdict)
      ? new LabelPropagation(this.run, tracee, { mayRetry: !plan.begun && call.canRetry })
      : undefined;
    const result = propagation ? this.performWithLabels(tracee, plan, verdict, propagation) : plan.perform();
    if (propagation?.denied) return this.denyFor(tracee, propagation);
    if (result < 0) return result;
    if (propagation) this.keep(tracee, propagation);
    if (!verdict) return result;
    this.run.reports.tell(tracee, verdict);
    this.run.tree.commit(tracee, verdict, plan.created?.());
    if (verdict.observed.length) this.run.reports.observeOnce(tracee, verdict.observed);
    plan.after?.(verdict);
    return result;
  }

  /** Moves the labels and gates of an operation that the launcher has allowed. False if a label may not come. */
  admit(tracee: Tracee, operation: Operation): boolean {
    const verdict = this.run.monitor.judge(tracee.state, operation);
    const propagation = new LabelPropagation(this.run, tracee);
    this.performWithLabels(tracee, { perform: () => 0 }, verdict, propagation);
    if (propagation.denied) this.denyFor(tracee, propagation);
    else {
      this.keep(tracee, propagation);
      this.run.tree.commit(tracee, verdict);
    }
    return !propagation.denied;
  }

  /** False if nothing has a label and the verdict gives none. */
  mayMoveLabels(verdict: Verdict | undefined): boolean {
    if (this.run.monitor.hasLabels) return true;
    return verdict?.rulings.some(({ actions }) => actions.some(({ kind }) => kind === ACTION.label)) ?? false;
  }

  /** Reports a denial, kills the process if a rule says so, and returns the result for its call. */
  deny(tracee: Tracee, verdict: Verdict): number {
    this.run.reports.tell(tracee, verdict);
    if (verdict.kills) this.run.tree.killWithDescendants(tracee);
    return DENIED;
  }

  /** Stops the operation that would bring a label to where a rule forbids it. Only the actor itself is ever killed. */
  denyFor(tracee: Tracee, { consequences }: LabelPropagation): number {
    let killing = false;
    for (const { holder, verdict, snapshot } of consequences) {
      const kills = verdict.kills && holder === tracee;
      if (verdict.denied) this.run.reports.tell(tracee, verdict, snapshot, kills);
      killing ||= kills;
    }
    if (killing) this.run.tree.killWithDescendants(tracee);
    return DENIED;
  }

  /** Makes the moves of a propagation final, and reports the warnings that they raised. */
  keep(tracee: Tracee, propagation: LabelPropagation): void {
    propagation.commit();
    if (this.run.layers.uses & USES.recv)
      for (const each of propagation.changed) updateUdpFilters(this.run, each, this.run.openObjects.descriptors(each));
    for (const { verdict, snapshot } of propagation.consequences) this.run.reports.tell(tracee, verdict, snapshot);
  }

  private performWithLabels(
    tracee: Tracee,
    plan: Plan,
    verdict: Verdict | undefined,
    propagation: LabelPropagation,
  ): number {
    const { monitor } = this.run;
    let result: number = DENIED;
    monitor.flow.tentatively(() => {
      const before = monitor.labelBits(tracee.state);
      const written = plan.written && monitor.labelBits(plan.written.stat.id);
      if (verdict) monitor.bringLabels(verdict);
      plan.connect?.(propagation);
      if (plan.written && monitor.labelBits(plan.written.stat.id) !== written) {
        if (isOpenFor(plan.written.fd, "anything") !== false) propagation.reach(plan.written.stat.id, "file");
      }
      if (monitor.labelBits(tracee.state) !== before) propagation.startFrom(tracee);
      propagation.complete();
      if (!propagation.denied) result = plan.perform();
      return result >= 0;
    });
    return result;
  }
}
