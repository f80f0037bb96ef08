/** Evaluates a clause's conditions outside the tables: on a snapshot, and on what a judge has found. */

import type { CompiledClause, Layer } from "../compile/layer.ts";
import { approvalSlotOf } from "../compile/layer.ts";
import { MARK, RESERVED } from "../compile/layout.ts";
import { flip, type Polarity } from "../compile/paths.ts";
import { type Expr, HARNESS, UNIVERSAL_LABELS } from "../policy/policy.ts";
import type { Finding, Firing } from "./operation.ts";
import type { LayerSnapshot, Snapshot, Trail } from "./snapshot.ts";
import { layerStateIn } from "./snapshot.ts";

export interface ClauseSetting {
  clause: CompiledClause;
  layer: Layer;
  snapshot: Snapshot;
  layerOf(id: number): Layer | undefined;
  findings?: Map<Expr, Finding>;
}

/** A term that only a judge can answer, and whether its being true works towards the clause's firing. */
export interface OpenTerm {
  term: Expr;
  polarity: Polarity;
}

export const hasMark = (state: LayerSnapshot | undefined, firstWord: number, bit: number): boolean =>
  ((state?.marks[firstWord + (bit >> 5)] ?? 0) & (1 << (bit & 31))) !== 0;

/** The process or an ancestor would be exempt, if the run had not written its program. */
export const isForged = (state: LayerSnapshot | undefined): boolean =>
  hasMark(state, MARK.lineage, RESERVED.refusedLineage);

export class ClauseState {
  readonly state: LayerSnapshot | undefined;
  readonly findings: Map<Expr, Finding>;

  constructor(private readonly setting: ClauseSetting) {
    this.state = layerStateIn(setting.snapshot, setting.layer.id);
    this.findings = setting.findings ?? new Map();
  }

  /** The term's value, or the first term that it still depends on. `approved` stands in for the rule's approval. */
  evaluate(term: Expr, polarity: Polarity, approved: boolean): boolean | OpenTerm {
    const slot = (): number => this.setting.clause.slots.get(term) ?? -1;
    switch (term.kind) {
      case "true":
        return true;
      case "not": {
        const inner = this.evaluate(term.term, flip(polarity), approved);
        return typeof inner === "boolean" ? !inner : inner;
      }
      case "and":
      case "or": {
        const [values, decisive] = [
          term.terms.map((each) => this.evaluate(each, polarity, approved)),
          term.kind === "or",
        ];
        return values.includes(decisive) ? decisive : (values.find((value) => value !== !decisive) ?? !decisive);
      }
      case "label":
        return this.hasLabel(term.name, polarity);
      case "after":
        return this.state?.gates[slot()]?.state === "open";
      case "lineage":
        return hasMark(this.state, MARK.lineage, slot());
      case "approved":
        return approved;
      default:
        return this.findings.get(term)?.value ?? { term, polarity };
    }
  }

  /** The layer that declares the label, and its trail if the process has it. */
  findLabel(name: string): { owner: Layer; state: LayerSnapshot; trail?: Trail } | undefined {
    const { snapshot, layer, layerOf } = this.setting;
    for (const state of snapshot.layers.toReversed()) {
      const owner = state.id <= layer.id ? layerOf(state.id) : undefined;
      const slot = owner?.slots.labels.findIndex((each) => each?.meaning === name) ?? -1;
      if (!owner || slot < 0) continue;
      return { owner, state, trail: hasMark(state, MARK.labels, slot) ? (state.trails[slot] ?? []) : undefined };
    }
  }

  private hasLabel(name: string, polarity: Polarity): boolean {
    if (name === HARNESS) return this.setting.snapshot.harness;
    if (UNIVERSAL_LABELS.includes(name)) return true;
    const { owner, state, trail } = this.findLabel(name) ?? {};
    const byCommand = owner?.policy.sources.some(({ label, kind }) => label === name && kind === "exec");
    return trail !== undefined && !(polarity === "relaxes" && byCommand && isForged(state));
  }

  /** Yields each term that it needs a finding on, and returns the firing if the clause fires. */
  *judge(about: Pick<Firing, "op" | "target">): Generator<OpenTerm, Firing | undefined, Finding> {
    const { layer, clause } = this.setting;
    const slot = approvalSlotOf(layer, clause.rule.name);
    // An approval for one operation is spent by whoever answers the question.
    const approved = (this.state?.approvals[slot]?.untilMs ?? 0) > Date.now();
    if (!(yield* this.fires(approved))) return undefined;
    const approvable = slot >= 0 && !approved && !(yield* this.fires(true));
    const { effect } = clause;
    const denies = effect !== "notify" && !layer.audit;
    const { findings } = this;
    return { ...about, layer: layer.id, clause: layer.clauses.indexOf(clause), effect, denies, approvable, findings };
  }

  private *fires(approved: boolean): Generator<OpenTerm, boolean, Finding> {
    const { if: condition, unless, span } = this.setting.clause.clause;
    const terms: Expr[] = [condition ?? [], unless ? { kind: "not" as const, term: unless, span } : []].flat();
    for (;;) {
      const value = this.evaluate({ kind: "and", terms, span }, "restricts", approved);
      if (typeof value === "boolean") return value;
      this.findings.set(value.term, yield value);
    }
  }
}
