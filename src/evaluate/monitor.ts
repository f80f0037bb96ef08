import type { LayerTables } from "../compile/layer.ts";
import { ACTION, HEADER, MARK, PROCESS, USES } from "../compile/layout.ts";
import type { Address } from "../policy/endpoint.ts";
import { accessesOf } from "./access.ts";
import { restoreSnapshot, takeSnapshot } from "./capture.ts";
import { DomainStates } from "./domains.ts";
import { asksAtExit, finishJob, moveGates } from "./gates.ts";
import { baseName, extend, merge, NO_LABELS } from "./labels.ts";
import type { Ask, Firing, ObjectId, Operation } from "./operation.ts";
import { type Case, Ruling } from "./ruling.ts";
import type { Snapshot } from "./snapshot.ts";
import { type Domain, Process, setBit } from "./state.ts";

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
export class Monitor extends DomainStates {
  /** A renamed folder holds a label for all beneath it, so files must now come with their `ancestors`. */
  hasLabelledFolders = false;
  readonly names = new Map<Address, Set<string>>();

  constructor(
    layers: LayerTables[],
    private knownAgent = false,
  ) {
    super(layers);
  }

  /** A monitor with one process, in the state that a snapshot describes. `layers` may hold more than it needs. */
  static restore(layers: LayerTables[], snapshot: Snapshot): { monitor: Monitor; process: Process } {
    const monitor = new Monitor(snapshot.layers.flatMap(({ id }) => layers.filter((layer) => layer.id === id)));
    const process = new Process(monitor.root, snapshot.harness ? PROCESS.harness : 0, "");
    restoreSnapshot(snapshot, process, monitor.flow);
    return { monitor, process };
  }

  /** The launched process, before it runs the command. */
  launch(): Process {
    return new Process(this.root, PROCESS.harness, "");
  }

  /** For a known agent that the launched command has started. */
  markAgent(process: Process): void {
    this.knownAgent = true;
    process.flags |= PROCESS.harness;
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

  /** What the supervisor is to be asked when this process ends. */
  asksAtExit(process: Process): Ask[] {
    return process.domain.stack.flatMap((layer) =>
      (layer.marks.get(process)?.owned ?? []).flatMap((job) => asksAtExit(layer, job)),
    );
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
      asks: [],
      observed: [],
      denied: false,
      kills: false,
    };
    const accesses = accessesOf(operation, this.names, lookupPort, process.drafts);
    for (const layer of process.domain.stack) {
      const ruling = new Ruling(layer, verdict);
      verdict.rulings.push(ruling);
      for (const access of accesses) ruling.ask(access);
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
    return (id !== undefined && this.flow.moveOnWrite(process, id, stream ? "stream" : "file", path)) || changed;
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

  /** With a verdict, the labels are those that its operation would bring. */
  snapshot(process: Process, verdict?: Verdict): Snapshot {
    return takeSnapshot(process, verdict?.rulings);
  }

  learnName(name: string, addresses: Address[]): void {
    for (const address of addresses) {
      const names = this.names.get(address) ?? new Set();
      // The latest name goes last, and is the one that a reason shows.
      names.delete(name);
      this.names.set(address, names.add(name));
    }
  }
}

function inputsOf(operation: Operation): ObjectId[] {
  const ids: ObjectId[] = [];
  if (operation.op === "exec") {
    if (operation.script?.id !== undefined) ids.push(operation.script.id);
    if (operation.program.id !== undefined) ids.push(operation.program.id);
  } else if (operation.op === "network" && operation.recv && operation.id !== undefined) ids.push(operation.id);
  else if (operation.op === "open" && operation.read) {
    const { id, ancestors } = operation.file;
    if (id !== undefined) ids.push(id);
    if (ancestors) ids.push(...ancestors);
  }
  return ids;
}
