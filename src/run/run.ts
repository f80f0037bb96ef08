import type { Layer } from "../compile/layer.ts";
import type { Actor, ControlCaller, Engine, Question, QuestionAnswer } from "../engine/engine.ts";
import type { Ask, Firing, Operation } from "../evaluate/operation.ts";
import type { Snapshot } from "../evaluate/snapshot.ts";
import { hookFirings } from "../evaluate/tool-calls.ts";
import type { Log } from "../feedback/log.ts";
import type { Reason } from "../feedback/reason.ts";
import type { Reporter } from "../feedback/reporter.ts";
import type { AgentExec, ConnectAgent } from "./agent.ts";
import { Approvals, approvalFiring, withoutTokens } from "./approvals/approvals.ts";
import { CarryOver } from "./carried/carry-over.ts";
import type { Baseline } from "./changes/baseline.ts";
import { ChangeWatch } from "./changes/watch.ts";
import type { Checkpointer } from "./checkpointer.ts";
import { type CompiledLayer, type Domain, type DomainTree, type LayerInput, ruleNames } from "./domain-tree.ts";
import type { LayerOptions } from "./launch-layers.ts";
import { NameResolution } from "./name-resolution.ts";
import type { PolicySource } from "./policies.ts";
import { Recorder } from "./recorder.ts";
import type { RunRecord, StateFolder } from "./state-folder.ts";
import type { WithheldVariables } from "./withheld-variables.ts";

interface RunParts {
  record: RunRecord;
  engine: Engine;
  tree: DomainTree;
  log: Log;
  reporter: Reporter;
  checkpointer: Checkpointer;
  state: StateFolder;
  /** How long an operation that needs an approval waits for one. */
  approvalWaitMs: number;
  /** The launched command's process. */
  commandPid: number;
  /** What a reload starts from. */
  project: PolicySource;
  layerOptions: LayerOptions;
  withheld: WithheldVariables;
  connectAgent: ConnectAgent;
  /** The exec waits until this settles. */
  onAgentExec(run: Run, exec: AgentExec): Promise<void>;
}

/** A live run, as its supervisor knows it. */
export class Run {
  /** Why the rules could no longer be enforced. */
  failure?: unknown;
  readonly names: NameResolution;
  readonly approvals: Approvals;
  readonly carryOver: CarryOver;
  readonly recorder: Recorder;
  readonly changes: ChangeWatch;
  /** Settles once every exit that the engine has reported is handled, so that each pass is recorded by then. */
  endedCommands: Promise<unknown> = Promise.resolve();
  private queue: Promise<unknown> = Promise.resolve();

  constructor(readonly parts: RunParts) {
    const { id, root } = parts.record;
    this.names = new NameResolution(parts);
    this.approvals = new Approvals({ ...parts, root, waitMs: parts.approvalWaitMs });
    this.carryOver = new CarryOver({ ...parts, root, run: id });
    this.recorder = new Recorder(parts.log, parts.tree);
    parts.reporter.listeners.firings = (actor, firings) => {
      this.approvals.noteDenials(actor, firings);
      this.recorder.noteDenials(firings);
    };
    this.changes = new ChangeWatch(parts.record.id);
  }

  /** Runs changes to the layers one at a time, since each spans several calls to the engine. */
  inTurn<Result>(change: () => Promise<Result>): Promise<Result> {
    const result = this.queue.then(change);
    this.queue = result.catch(() => {});
    return result;
  }

  /** Keeps `endedCommands` up to date while a question is answered. */
  track({ status }: Question, answer: Promise<QuestionAnswer>): Promise<QuestionAnswer> {
    if (status !== undefined) this.endedCommands = Promise.allSettled([this.endedCommands, answer]).then(() => {});
    return answer;
  }

  /** Must have resolved before these layers bind any process. Throws if one asks for what the run cannot give. */
  prepare(layers: Layer[]): Promise<void> {
    for (const { policy } of layers) this.parts.withheld.admit(policy);
    return this.names.prepare(layers);
  }

  layersOf(domain: Domain): Layer[] {
    return this.parts.tree.stack(domain).map(({ layer }) => layer);
  }

  /** The launched command, standing for whoever asks from outside the run. */
  get commandActor(): Actor {
    const { commandPid: pid, tree } = this.parts;
    return { pid, session: 0, domain: tree.root.id, harness: true, program: "" };
  }

  /** What the rules say to an operation of this process now. Nothing happens, and nothing is logged. */
  async judge(actor: Actor, operation: Operation, asChild = false): Promise<Reason[]> {
    return this.judgeIn(await this.parts.engine.snapshot(actor.pid), actor, operation, asChild);
  }

  /**
   * Judges and logs the end of an agent's turn. A domain that has ended is judged in its `last` state, and only by its
   * own layers: for those above it, the work goes on.
   */
  async finish(actor: Actor, last?: Snapshot): Promise<Reason[]> {
    const { tree, engine, reporter } = this.parts;
    const domain = tree.domain(actor.domain);
    const names = (last ? domain.layers : tree.stack(domain))
      .flatMap(({ layer }) => layer.policy.rules)
      .filter(({ clauses }) => clauses.some(({ event }) => event.op === "finish"))
      .map(({ name }) => name);
    if (names.length === 0) return [];
    const snapshot = last ?? this.carryOver.withCarriedGates(await engine.snapshot(actor.pid));
    const baselines = new Map<number | undefined, Baseline | undefined>(
      tree.root.layers.map(({ layer }) => [layer.id, this.changes.of(layer)?.baseline]),
    );
    for (const baseline of [...baselines.values()].filter((each) => each !== undefined)) {
      baseline.carried = this.carryOver.carriedEdits;
      baseline.earlierContent = (id) => this.parts.checkpointer.contentOf(id);
    }
    const fired = await this.judgeIn({ ...snapshot, harness: actor.harness }, actor, { op: "finish" }, false);
    const reasons = fired.filter(({ rule }) => names.includes(rule));
    if (domain === tree.root) this.carryOver.noteUnmet(reasons, snapshot, (id) => baselines.get(id)?.latest ?? []);
    for (const reason of reasons) reporter.record(reason, actor);
    return reasons;
  }

  private async judgeIn(snapshot: Snapshot, actor: Actor, operation: Operation, asChild: boolean): Promise<Reason[]> {
    const { tree, reporter } = this.parts;
    const [{ Monitor }, { reportOn }] = await Promise.all([import("../evaluate/monitor.ts"), import("./predict.ts")]);
    const layers = tree.layersIn(snapshot);
    const { monitor, process } = Monitor.restore(layers, snapshot);
    const subject = asChild ? monitor.fork(process) : process;
    const layerOf = (id: number) => tree.layer(id);
    const report = reportOn(monitor, subject, operation, actor, layerOf, (ask) => this.unapproved(ask, operation));
    if (operation.op === "finish") report.firings = hookFirings(report.firings, (id) => tree.layer(id));
    await this.endedCommands;
    const onChanges = await this.changes.judge(operation, { snapshot, layerOf });
    const cwd = operation.op === "exec" ? operation.cwd : undefined;
    report.firings.push(
      ...onChanges.filter((firing) => !(cwd && firing.approvable && this.approvals.wouldGrant(firing, cwd))),
    );
    return reporter.word({ ...report, snapshot: withoutTokens(report.snapshot) });
  }

  /** For a prediction: the clause that would fire if the ask is for an approval, and no person has given that one. */
  private unapproved(ask: Ask, operation: Operation): Firing[] {
    const layer = this.parts.tree.layer(ask.layer);
    const topic = layer?.topics[ask.topic];
    if (!layer || topic?.kind !== "approval" || operation.op !== "exec") return [];
    const firing = approvalFiring(layer, topic.clause, ask);
    return this.approvals.wouldGrant(firing, operation.cwd) ? [] : [firing];
  }

  /** Drops the child domains that have emptied without being closed, as when a nested launcher is killed. */
  async prune(): Promise<void> {
    const { tree, engine } = this.parts;
    for (const domain of tree.emptyDomains((await engine.actors()).map((actor) => actor.domain))) {
      await engine.closeDomain(domain.id);
      this.drop(domain);
    }
  }

  /** Binds a domain by one more layer. Without a caller, that is the root domain. */
  async addLayer(domain: Domain, compiled: CompiledLayer, caller?: ControlCaller): Promise<void> {
    const { tree, engine } = this.parts;
    await this.prepare([compiled.layer]);
    await this.changes.prepare([compiled]);
    tree.expect(compiled);
    await engine.addLayer(caller, compiled.layer).catch((error) => {
      tree.forget(compiled);
      throw error;
    });
    domain.layers.push(compiled);
  }

  drop(domain: Domain): void {
    this.parts.tree.drop(domain);
    this.parts.reporter.tallies.delete(domain.id);
  }

  /**
   * Compiles every layer for the machine as it is now, adds `arrivals` to the root domain, and swaps the layers that
   * differ. A failure to compile changes nothing.
   */
  async recompile(
    inputs = new Map<CompiledLayer, LayerInput>(),
    arrivals: CompiledLayer[] = [],
  ): Promise<CompiledLayer[]> {
    const { tree, engine } = this.parts;
    await this.prune();
    const changed: CompiledLayer[] = [];
    const results = tree.recompile(inputs);
    for (const compiled of arrivals) await this.addLayer(tree.root, compiled);
    await this.prepare([...results.values()].map(({ layer }) => layer));
    await this.changes.prepare([...results.values()]);
    for (const [compiled, next] of results) {
      const { words, dropped } = next.layer;
      if (!Bun.deepEquals(words, compiled.layer.words) || Object.values(dropped).some((slots) => slots.length)) {
        await engine.replaceLayer(next.layer, dropped);
        changed.push(compiled);
      }
      Object.assign(compiled, next);
    }
    return changed;
  }

  /** Extends the rules to new worktrees and clones. A failure would leave those unprotected, so it ends the run. */
  coverWorktrees(): Promise<void> {
    return this.inTurn(async () => {
      const { log, tree } = this.parts;
      if (!tree.findCopies()) return;
      const changed = await this.recompile();
      if (changed.length)
        log.write({ type: "layer", action: "worktree", domain: tree.root.id, rules: changed.flatMap(ruleNames) });
    });
  }
}
