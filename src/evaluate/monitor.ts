import type { LayerTables, SlotIndexes } from "../compile/layer.ts";
import { ACTION, HEADER, MARK, PROCESS, USES } from "../compile/layout.ts";
import type { Address } from "../policy/endpoint.ts";
import { LIMITS } from "../policy/limits.ts";
import { describeGate, finishJob, moveGates, restoreGate } from "./gates.ts";
import { baseName, extend, LabelFlow, labelWord, merge, NO_LABELS, without } from "./labels.ts";
import type { Firing, ObjectId, Operation } from "./operation.ts";
import { probesOf } from "./probe.ts";
import { type Case, Ruling } from "./ruling.ts";
import type { LayerSnapshot, Snapshot } from "./snapshot.ts";
import { clearBit, Domain, LayerState, Process, setBit } from "./state.ts";
import { Walker } from "./walker.ts";

export type { Domain, Process };

export interface Verdict extends Case {
  denied: boolean;
  /** The process must die as well. */
  kills: boolean;
}

/** The exit status of a process that a signal killed. */
export const KILLED = -1;

const DRAFTS_KEPT = 64;

/** The state of one run, and the judge of its operations. Engines tell it what happens; it does no I/O. */
export class Monitor {
  readonly root = new Domain(0);
  /** `absorb`, `spill` and `tentatively`, for an engine that follows labels through descriptors. */
  readonly flow = new LabelFlow();
  /** A renamed folder holds a label for all beneath it, so files must now come with their `ancestors`. */
  hasLabelledFolders = false;
  private readonly layers = new Map<number, LayerState>();
  private readonly names = new Map<Address, Set<string>>();
  private domains = 0;

  constructor(
    layers: LayerTables[],
    private readonly knownAgent = false,
  ) {
    this.install(this.root, layers);
  }

  /** A monitor with one process, in the state that a snapshot describes. `layers` may hold more than it needs. */
  static restore(layers: LayerTables[], snapshot: Snapshot): { monitor: Monitor; process: Process } {
    const monitor = new Monitor(snapshot.layers.flatMap(({ id }) => layers.filter((layer) => layer.id === id)));
    const process = new Process(monitor.root, snapshot.harness ? PROCESS.harness : 0, "");
    for (const { id, marks, trails, gates, approvals } of snapshot.layers) {
      const layer = monitor.layers.get(id);
      if (!layer) continue;
      layer.marksOf(process).words.set(marks);
      const held = [...Array(LIMITS.labels).keys()].filter((slot) => (marks[slot >> 5] ?? 0) & (1 << slot));
      monitor.flow.store(layer, process, new Map(held.map((slot) => [slot, trails[slot] ?? []])));
      for (const [slot, gate] of Object.entries(gates)) layer.gates.set(Number(slot), restoreGate(gate));
      for (const [slot, approval] of Object.entries(approvals)) layer.approvals.set(Number(slot), { ...approval });
    }
    return { monitor, process };
  }

  /** The `USES` bits of all the run's layers. */
  get uses(): number {
    let uses = 0;
    for (const layer of this.layers.values()) uses |= layer.uses;
    return uses;
  }

  /** The launched process, before it runs the command. */
  launch(): Process {
    return new Process(this.root, PROCESS.harness, "");
  }

  /** A process with no history, for a change whose maker the engine cannot tell. */
  stranger(domain: Domain = this.root): Process {
    return new Process(domain, 0, "");
  }

  fork(parent: Process): Process {
    const { flags } = parent;
    const harness = flags & (PROCESS.harness | PROCESS.harnessChild) ? PROCESS.harnessChild : 0;
    const installer = flags & PROCESS.installer ? PROCESS.installer | PROCESS.installerChild : 0;
    const child = new Process(parent.domain, harness | installer, parent.program);
    for (const layer of parent.domain.stack) {
      const marks = layer.marks.get(parent);
      if (marks) layer.marks.set(child, { words: marks.words.slice(), jobs: marks.jobs, owned: [], deferred: [] });
      this.flow.store(layer, child, layer.labels.get(parent) ?? NO_LABELS);
    }
    return child;
  }

  /** Whether a gate or the supervisor waits for this process to end. */
  awaitsExit(process: Process): boolean {
    return process.domain.stack.some((layer) => layer.marks.get(process)?.owned.length);
  }

  /** `status` is 0 to 255, or KILLED. `worktree`: the run must wait while the supervisor looks for a new one. */
  exit(process: Process, status: number): { worktree: boolean } {
    let worktree = false;
    for (const layer of process.domain.stack) {
      for (const job of layer.marks.get(process)?.owned ?? []) worktree = finishJob(layer, job, status) || worktree;
      layer.marks.delete(process);
      layer.labels.delete(process);
    }
    return { worktree };
  }

  /** Decides an operation and changes nothing. */
  judge(process: Process, operation: Operation): Verdict {
    if (operation.op !== "network" || operation.endpoint.kind !== "name") return this.rule(process, operation, 0);
    const ports = new Set(process.domain.stack.flatMap(({ walker }) => [...walker.list(walker.at(HEADER.ports))]));
    const verdicts = [...ports.add(0)].map((port) => this.rule(process, operation, port));
    return verdicts.find((verdict) => !verdict.denied) ?? (verdicts.at(-1) as Verdict);
  }

  private rule(process: Process, operation: Operation, lookupPort: number): Verdict {
    const agent = this.knownAgent && Boolean(process.flags & PROCESS.harness);
    const program =
      operation.op === "exec" ? baseName((operation.script ?? operation.program).invoked) : process.program;
    const inputs = inputsOf(operation);
    const firings: Firing[] = [];
    const verdict: Verdict = {
      process,
      operation,
      program,
      inputs,
      agent,
      rulings: [],
      firings,
      denied: false,
      kills: false,
    };
    const probes = probesOf(operation, this.names, lookupPort, process.drafts);
    for (const layer of process.domain.stack) {
      const ruling = new Ruling(layer, verdict);
      verdict.rulings.push(ruling);
      for (const probe of probes) ruling.ask(probe);
    }
    for (const { denies, effect } of firings) {
      verdict.denied ||= denies;
      verdict.kills ||= denies && effect === "kill" && !agent;
    }
    return verdict;
  }

  /**
   * The part of `commit` that moves labels, which `flow.tentatively` can take back. `created` is a file
   * that the operation made. Returns whether the process or an object changed its labels.
   */
  bringLabels({ process, operation, rulings }: Verdict, created?: ObjectId): boolean {
    let changed = false;
    for (const ruling of rulings) {
      const { layer } = ruling;
      if (!(layer.uses & USES.labels) || !(layer.labels.size || ruling.actions.length)) continue;
      const [actions] = ruling.split();
      changed = this.flow.store(layer, process, ruling.labelsAfter(actions)) || changed;
      for (const { kind, argument, target, object } of actions) {
        const id = object?.id ?? created;
        if (kind !== ACTION.label || !id) continue;
        const source = new Map([[argument, extend([], baseName(target))]]);
        changed = this.flow.store(layer, id, merge(layer.labels.get(id) ?? NO_LABELS, source, "")) || changed;
        this.hasLabelledFolders ||= Boolean(object?.folder);
      }
    }
    if (operation.op !== "held" && !(operation.op === "open" && (operation.write || operation.create))) return changed;
    const { id = created, path = "", stream } = operation.file;
    return (id !== undefined && this.flow.spill(process, id, stream ? "stream" : "file", path)) || changed;
  }

  /** Records that an allowed operation happened. Returns whether any labels changed. */
  commit(verdict: Verdict, created?: ObjectId): boolean {
    const { process, operation, rulings } = verdict;
    const changed = this.bringLabels(verdict, created);
    if (created && operation.op === "open" && process.drafts.push(created) > DRAFTS_KEPT) process.drafts.shift();
    const exec = operation.op === "exec";
    if (exec) {
      process.program = verdict.program;
      if (process.flags & PROCESS.installerChild) process.flags &= ~(PROCESS.installer | PROCESS.installerChild);
      process.flags &= ~PROCESS.harnessChild;
    }
    for (const ruling of rulings) {
      const { layer } = ruling;
      if (!exec && !ruling.actions.length && !ruling.spends.length) continue;
      const [actions, later] = ruling.split();
      if (exec && (later.length || layer.marks.has(process))) {
        layer.marksOf(process).words.fill(0, MARK.fresh);
        layer.marksOf(process).deferred = later;
      }
      for (const { kind, argument } of actions) {
        if (kind === ACTION.shield) setBit(layer.marksOf(process).words, MARK.shield, argument);
        else if (kind === ACTION.mark) setBit(layer.marksOf(process).words, 0, argument);
        else if (kind === ACTION.flag) process.flags |= argument;
      }
      for (const [slot, target] of new Map(ruling.spends)) {
        const approval = layer.approvals.get(slot);
        if (!approval?.tokens) continue;
        approval.tokens--;
        if (verdict.agent) approval.target = target;
        else setBit(layer.marksOf(process).words, MARK.approved, slot);
      }
      const writes = operation.op !== "network" && (operation.op !== "open" || operation.write || operation.create);
      moveGates(layer, process, actions, exec ? "exec" : writes ? "write" : "other");
    }
    return changed;
  }

  /** Whether a process or object has a label in any layer. */
  isLabelled(holder: Process | ObjectId): boolean {
    for (const layer of this.layers.values()) if (layer.labels.has(holder)) return true;
    return false;
  }

  /** Whether anything has a label. */
  get hasLabels(): boolean {
    for (const layer of this.layers.values()) if (layer.labels.size) return true;
    return false;
  }

  /** A holder's labels in all layers as one set of bits, to compare with another while the layers stay the same. */
  labelBits(holder: Process | ObjectId): bigint {
    let bits = 0n;
    for (const layer of this.layers.values()) {
      bits <<= BigInt(LIMITS.labels);
      for (const slot of layer.labels.get(holder)?.keys() ?? []) bits |= 1n << BigInt(slot);
    }
    return bits;
  }

  /** An object gains the labels of another, as a file does those of the folder that it leaves. */
  copyLabels(from: ObjectId, to: ObjectId): void {
    for (const layer of this.layers.values()) {
      this.flow.store(layer, to, merge(layer.labels.get(to) ?? NO_LABELS, layer.labels.get(from), ""));
    }
  }

  /** The object is gone, or its id now names a new one. */
  forget(object: ObjectId): void {
    for (const layer of this.layers.values()) layer.labels.delete(object);
  }

  /** With a verdict, the labels are those that its operation would bring. */
  snapshot(process: Process, verdict?: Verdict): Snapshot {
    const layers = process.domain.stack.map((layer): LayerSnapshot => {
      const ruling = verdict?.rulings.find((each) => each.layer === layer);
      const labels = ruling?.labelsAfter(ruling.actions) ?? layer.labels.get(process) ?? NO_LABELS;
      const marks = [...(layer.marks.get(process)?.words ?? new Uint32Array(MARK.size))];
      marks.splice(MARK.labels, 2, labelWord(labels, 0), labelWord(labels, 1));
      const gates = [...layer.gates].map(([slot, gate]) => [slot, describeGate(gate)]);
      const approvals = [...layer.approvals].map(([slot, { tokens, untilMs }]) => [slot, { tokens, untilMs }]);
      const [trails, byGate, byApproval] = [[...labels], gates, approvals].map(Object.fromEntries);
      return { id: layer.id, marks, trails, gates: byGate, approvals: byApproval };
    });
    return { harness: Boolean(process.flags & PROCESS.harness), layers };
  }

  /** Moves the process into a new child of its domain. */
  createDomain(process: Process, layers: LayerTables[]): Domain {
    const domain = new Domain(this.domains + 1, process.domain);
    domain.restack();
    this.install(domain, layers);
    this.domains++;
    process.domain.children.push(domain);
    process.domain = domain;
    return domain;
  }

  /** Frees a child domain, and those below it, once none has a process. Returns its last state. */
  closeDomain(id: number): Snapshot | undefined {
    const subtree = (top: Domain): Domain[] => [top, ...top.children.flatMap(subtree)];
    const domain = subtree(this.root).find((each) => each.id === id);
    if (!domain?.parent) return undefined;
    const snapshot = this.snapshot(this.stranger(domain));
    for (const { layers } of subtree(domain)) for (const layer of layers) this.layers.delete(layer.id);
    domain.parent.children.splice(domain.parent.children.indexOf(domain), 1);
    return snapshot;
  }

  addLayer(domain: Domain, tables: LayerTables): void {
    for (const layer of this.install(domain, [tables])) domain.added.add(layer);
  }

  private install(domain: Domain, tables: LayerTables[]): LayerState[] {
    if (domain.deepestStack + tables.length > LIMITS.layers) {
      throw new Error(`a process can be under at most ${LIMITS.layers} layers`);
    }
    if (tables.some(({ id }) => this.layers.has(id))) throw new Error("the run already has a layer with this id");
    const layers = tables.map((each) => new LayerState(each));
    for (const layer of layers) this.layers.set(layer.id, layer);
    domain.layers.push(...layers);
    domain.restack();
    return layers;
  }

  retireLayer(domain: Domain, id: number): void {
    const layer = this.layer(id);
    if (!domain.added.delete(layer)) throw new Error("a domain can retire only a layer that it added itself");
    this.layers.delete(id);
    domain.layers.splice(domain.layers.indexOf(layer), 1);
    domain.restack();
  }

  replaceLayer(tables: LayerTables, dropped: SlotIndexes): void {
    const layer = this.layer(tables.id);
    layer.walker = new Walker(tables.words);
    for (const slot of dropped.labels) this.clearLabel(layer.id, slot);
    for (const slot of dropped.gates) layer.gates.delete(slot);
    for (const slot of dropped.approvals) layer.approvals.delete(slot);
    for (const { words, jobs, owned } of layer.marks.values()) {
      for (const slot of dropped.labels) for (const first of [MARK.shield, MARK.fresh]) clearBit(words, first, slot);
      for (const slot of dropped.lineages) clearBit(words, MARK.lineage, slot);
      for (const slot of dropped.approvals) clearBit(words, MARK.approved, slot);
      for (const slot of dropped.gates) for (const job of [...jobs, ...owned]) job.bases.delete(slot);
    }
  }

  approve(id: number, slot: number, grant: { once: true } | { forMs: number }): void {
    const { approvals } = this.layer(id);
    const approval = approvals.get(slot) ?? { tokens: 0, untilMs: 0 };
    if ("once" in grant) approval.tokens++;
    else approval.untilMs = Date.now() + grant.forMs;
    approvals.set(slot, approval);
  }

  clearLabel(id: number, slot: number): void {
    const layer = this.layer(id);
    for (const [holder, labels] of layer.labels) {
      const kept = without(labels, (each) => each === slot);
      this.flow.store(layer, holder, kept);
    }
  }

  learnName(name: string, addresses: Address[]): void {
    for (const address of addresses) {
      const names = this.names.get(address) ?? new Set();
      // The latest name goes last, and is the one that a reason shows.
      names.delete(name);
      this.names.set(address, names.add(name));
    }
  }

  private layer(id: number): LayerState {
    const layer = this.layers.get(id);
    if (!layer) throw new Error("the run has no such layer");
    return layer;
  }
}

function inputsOf(operation: Operation): ObjectId[] {
  let ids: (ObjectId | undefined)[] = [];
  if (operation.op === "exec") ids = [operation.script?.id, operation.program.id];
  else if (operation.op === "network" && operation.recv) ids = [operation.id];
  else if (operation.op === "open" && operation.read) ids = [operation.file.id, ...(operation.file.ancestors ?? [])];
  return ids.filter((id) => id !== undefined);
}
