import { ACTION, CLAUSE, DETAIL, FACT, HEADER, MARK, PROCESS, TEST, TRIGGER } from "../compile/layout.ts";
import type { Access } from "./access.ts";
import { isOpen } from "./gates.ts";
import { baseName, extend, labelWord, merge, NO_LABELS, without } from "./labels.ts";
import type { Ask, Bytes, Firing, ObjectId, Operation } from "./operation.ts";
import { type Action, hasBit, type Labels, type LayerState, type Marks, type Process } from "./state.ts";
import type { StateReader } from "./walker.ts";

const EFFECTS = ["notify", "block", "kill"] as const;

/** What every layer's ruling on one operation shares. */
export interface Case {
  process: Process;
  operation: Operation;
  /** The name of the program that the process runs once the operation is done. */
  program: Bytes;
  /** The objects whose labels the operation brings. */
  inputs: ObjectId[];
  /** The process is a known agent's own. */
  agent: boolean;
  rulings: Ruling[];
  firings: Firing[];
  /** What the supervisor must answer before the operation goes on, unless it is denied anyway. */
  asks: Ask[];
  /** What it is only told of, once the operation has happened. */
  observed: Ask[];
}

/** One layer's verdict on one operation. Nothing changes until it is committed. */
export class Ruling implements StateReader {
  readonly actions: Action[] = [];
  /** The `--once` approvals that let the operation through, with what each was needed for. */
  readonly spends: [slot: number, target: Bytes][] = [];
  /** The exec is of a `#!/usr/bin/env` script, so its relaxing actions wait for the exec of the real interpreter. */
  chains = false;
  /** A condition looked at labels, lineage, a gate or an approval, so another process might be ruled on otherwise. */
  readState = false;
  readGate = false;
  private labels: Labels;
  private readonly marks: Marks | undefined;
  private access: Access | undefined;
  /** The slot of an unused approval that the last condition tested, or -1. `supposeApproved` counts it as given. */
  private missingApproval = -1;
  private supposeApproved = false;

  constructor(
    readonly layer: LayerState,
    private readonly about: Case,
  ) {
    this.marks = layer.marks.get(about.process);
    this.labels = this.labelsAfter(this.actions);
  }

  /** The process's labels once the operation and these of its actions have happened. */
  labelsAfter(actions: Action[]): Labels {
    const { layer, about } = this;
    if (!layer.labels.size && !actions.length) return NO_LABELS;
    const words = this.marks?.words;
    let labels = layer.labels.get(about.process) ?? NO_LABELS;
    if (about.operation.op === "exec" && labels.size) {
      labels = merge(NO_LABELS, labels, about.program, (slot) => !hasBit(words, MARK.fresh, slot));
    }
    for (const { kind, argument, target, object } of actions) {
      if (kind !== ACTION.label || object?.alone) continue;
      labels = merge(labels, new Map([[argument, object ? extend([], baseName(target)) : []]]), about.program);
    }
    for (const input of about.inputs) labels = merge(labels, layer.labels.get(input), about.program);
    const shielded = (slot: number): boolean =>
      hasBit(words, MARK.shield, slot) || actions.some((each) => each.kind === ACTION.shield && each.argument === slot);
    return without(labels, shielded);
  }

  read(test: number, index: number): number {
    this.readState = true;
    this.readGate ||= test === TEST.gate;
    if (test === TEST.gate) return Number(isOpen(this.layer.gates.get(index)));
    if (test === TEST.approved) return Number(this.approved(index));
    if (test === TEST.marks)
      return index < MARK.shield ? labelWord(this.labels, index) : (this.marks?.words[index] ?? 0);
    const owner = this.about.rulings.find(({ layer }) => layer.id === index >> 1);
    return owner ? labelWord(owner.labels, index & 1) : 0;
  }

  private approved(slot: number): boolean {
    const approval = this.layer.approvals.get(slot);
    if (hasBit(this.marks?.words, MARK.approved, slot)) return true;
    if (!approval) return false;
    if (Date.now() < approval.untilMs || (this.about.agent && approval.target === this.access?.target)) return true;
    if (approval.tokens) this.missingApproval = slot;
    return this.missingApproval === slot && this.supposeApproved;
  }

  ask(access: Access): void {
    const { walker } = this.layer;
    const firesUnderNewName =
      access.unless && new Set(this.candidates(access.unless).filter((each) => this.holds(each)));
    const triggers = this.candidates(access);
    this.chains = Boolean(walker.builtIn & FACT.chains);
    if (walker.builtIn & FACT.resumes) for (const action of this.marks?.deferred ?? []) this.act(action);
    for (const trigger of triggers) {
      if (firesUnderNewName?.has(trigger) || !this.holds(trigger)) continue;
      const kind = walker.at(trigger + TRIGGER.action);
      const argument = walker.at(trigger + TRIGGER.argument);
      const detail = walker.at(trigger + TRIGGER.detail);
      if (kind === ACTION.clause) this.fire(trigger, argument, detail, access);
      else if (kind === ACTION.ask && !(detail & DETAIL.atExit))
        this.about[detail & DETAIL.unawaited ? "observed" : "asks"].push({
          layer: this.layer.id,
          topic: argument,
          op: access.op,
          target: access.target,
        });
      else this.act({ kind, argument, detail, target: access.target, object: objectOf(access) });
    }
  }

  private candidates(access: Access): number[] {
    const { walker } = this.layer;
    const { flags } = this.about.process;
    this.access = access;
    let { facts } = access;
    if (flags & PROCESS.harness) facts |= FACT.harness;
    if (flags & PROCESS.harnessChild) facts |= FACT.harnessChild;
    if (flags & PROCESS.installer) facts |= FACT.installer;
    walker.begin(facts);
    access.walk(walker, this);
    return walker.triggers(1, walker.at(HEADER.triggerEnd));
  }

  private holds(trigger: number, supposeApproved = false): boolean {
    const { walker } = this.layer;
    this.missingApproval = -1;
    this.supposeApproved = supposeApproved;
    return walker.holds(walker.at(trigger + TRIGGER.condition), this);
  }

  private act(action: Action): void {
    this.actions.push(action);
    if (action.kind === ACTION.label || action.kind === ACTION.shield) this.labels = this.labelsAfter(this.actions);
  }

  private fire(trigger: number, clause: number, detail: number, { op, target }: Access): void {
    const { missingApproval, layer } = this;
    if (missingApproval >= 0 && !this.holds(trigger, true)) {
      this.spends.push([missingApproval, target]);
      return;
    }
    const { firings } = this.about;
    if (this.about.operation.op !== "exec" && firings.some((each) => each.clause === clause && each.layer === layer.id))
      return;
    const effect = EFFECTS[detail & CLAUSE.effectMask] ?? "kill";
    firings.push({ layer: layer.id, clause, effect, denies: Boolean(detail & CLAUSE.denies), op, target });
  }

  /** The actions that take effect now, and those that wait for the rest of an `env` chain. */
  split(): [now: Action[], later: Action[]] {
    if (!this.chains) return [this.actions, []];
    const waits = (action: Action): boolean => Boolean(action.detail & DETAIL.relaxes);
    return [this.actions.filter((action) => !waits(action)), this.actions.filter(waits)];
  }
}

function objectOf({ op, facts, object }: Access): Action["object"] {
  if (op === "exec") return undefined;
  return { id: object, folder: Boolean(facts & FACT.beneath), alone: Boolean(facts & (FACT.moved | FACT.beneath)) };
}
