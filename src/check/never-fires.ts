import { type Clause, type Expr, type Pattern, type Span, UNIVERSAL_LABELS } from "../policy/policy.ts";
import { withoutSpans } from "../policy/survey.ts";

/** A condition over numbered unknowns. Two terms that are written alike are the same unknown. */
type Formula = boolean | number | { not: Formula } | { kind: "and" | "or"; terms: Formula[] };

/** Terms visited for one clause before giving up, which then counts as "can fire". */
const MOST_STEPS = 5000;

/** Why no operation can ever make a clause fire, if that is certain. */
export function whyNeverFires(clause: Clause): string | undefined {
  const { event } = clause;
  if ("patterns" in event && covers(event.patterns.except, event.patterns.include, event.op)) {
    return "`except` removes everything that it names";
  }
  if (event.op === "exec") {
    const excluded = new Set(event.command.without.map(({ value }) => value));
    const both = event.command.args.find(({ value }) => excluded.has(value));
    if (both) return `it needs the argument "${both.value}", and \`without\` forbids it`;
  }
  const solver = new Solver(event);
  const condition = clause.if ? solver.formulaOf(clause.if) : true;
  const exemption = clause.unless ? solver.formulaOf(clause.unless) : false;
  if (!solver.canHold(condition)) return "its `if` never holds";
  if (!solver.canHold({ not: exemption })) return "its `unless` always holds";
  if (!solver.canHold({ kind: "and", terms: [condition, { not: exemption }] })) {
    return "its `unless` holds whenever its `if` does";
  }
}

/** Whether `outer` plainly matches all that `inner` does: by the same pattern, or by a folder above it. */
function covers(outer: Pattern[], inner: Pattern[], op: string): boolean {
  const values = new Set(outer.map(({ value }) => value));
  const network = op === "connect" || op === "recv";
  return inner.every(({ value }) => {
    if (values.has(value)) return true;
    if (network) return values.has("*") && !value.startsWith("unix:");
    const folders = /\{|\.\./.test(value)
      ? []
      : [...value.matchAll(/\/(?=.)/g)].map(({ index }) => value.slice(0, index));
    return values.has("/**") || folders.some((folder) => values.has(`${folder}/**`));
  });
}

function isInside(inner: Span, outer: Span): boolean {
  return inner.file === outer.file && inner.start >= outer.start && inner.end <= outer.end;
}

class Solver {
  private readonly unknowns = new Map<string, number>();
  private steps = 0;

  constructor(private readonly event: Clause["event"]) {}

  formulaOf(expr: Expr): Formula {
    if ("terms" in expr) return { kind: expr.kind, terms: expr.terms.map((term) => this.formulaOf(term)) };
    if (expr.kind === "not") return { not: this.formulaOf(expr.term) };
    if (expr.kind === "true" || (expr.kind === "label" && UNIVERSAL_LABELS.includes(expr.name))) return true;
    if (expr.kind === "target" && expr.negated) return { not: this.formulaOf({ ...expr, negated: false }) };
    // A list is a parameter: another value for it may give the clause its use.
    const written = expr.kind === "target" ? expr.patterns.filter(({ span }) => isInside(span, expr.span)) : [];
    if (written.length > 0 && covers(written, this.targets(), this.event.op)) return true;
    const key = withoutSpans(expr);
    if (!this.unknowns.has(key)) this.unknowns.set(key, this.unknowns.size);
    return this.unknowns.get(key) ?? 0;
  }

  canHold(formula: Formula): boolean {
    if (this.steps > MOST_STEPS) return true;
    const unknown = firstUnknown(formula);
    return [true, false].some((value) => {
      const rest = this.assume(formula, unknown, value);
      return typeof rest === "boolean" ? rest : this.canHold(rest);
    });
  }

  private targets(): Pattern[] {
    const { event } = this;
    return event.op === "exec" ? [event.command.program] : "patterns" in event ? event.patterns.include : [];
  }

  private assume(formula: Formula, unknown: number | undefined, value: boolean): Formula {
    this.steps++;
    if (typeof formula !== "object") return formula === unknown ? value : formula;
    if ("not" in formula) {
      const inner = this.assume(formula.not, unknown, value);
      return typeof inner === "boolean" ? !inner : { not: inner };
    }
    const decisive = formula.kind === "or";
    const terms = formula.terms.map((term) => this.assume(term, unknown, value)).filter((term) => term !== !decisive);
    if (terms.includes(decisive)) return decisive;
    return terms.length > 0 ? { kind: formula.kind, terms } : !decisive;
  }
}

function firstUnknown(formula: Formula): number | undefined {
  if (typeof formula !== "object") return typeof formula === "number" ? formula : undefined;
  return "not" in formula ? firstUnknown(formula.not) : firstUnknown(formula.terms[0] ?? true);
}
