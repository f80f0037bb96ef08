/** The conditions that actplane decides by looking at files while the operation waits. */
import { PolicyError } from "./error.ts";
import type { Examination } from "./policy.ts";
import type * as Syntax from "./syntax.ts";

export const EXAMINATIONS: Record<Examination, { events: string[]; meaning: string }> = {
  "loses-work": {
    events: ["exec", "unlink"],
    meaning: "it would lose uncommitted work, or history from before the run, or actplane cannot tell",
  },
  "sets-program": {
    events: ["write", "create"],
    meaning: "it would name a program for another to run, or actplane cannot see what is written",
  },
};

const nameOf = (expr: Syntax.Expr): Examination | undefined =>
  expr.kind === "label" && Object.hasOwn(EXAMINATIONS, expr.name) ? (expr.name as Examination) : undefined;

/** To the grammar these words are labels. One that is still there once `liftExamination` has run is misplaced. */
export function refuseExamination(expr: Syntax.Expr): void {
  const name = nameOf(expr);
  if (!name) return;
  const fix = `write \`if ${name}\` once in a clause, and join other conditions to it with \`and\``;
  throw new PolicyError(`\`${name}\` cannot stand here`, expr.span, fix);
}

/** Takes the word out of a clause's `if`, of which it must be the whole or one of the terms that `and` joins. */
export function liftExamination({ event, if: condition }: Syntax.Clause): {
  examines?: Examination;
  rest?: Syntax.Expr;
} {
  if (!condition) return {};
  const isJoined = condition.kind === "chain" && condition.operators.every((operator) => operator === "and");
  const terms = isJoined ? condition.terms : [condition];
  const word = terms.find(nameOf);
  const examines = word && nameOf(word);
  if (!examines) return { rest: condition };
  const { events } = EXAMINATIONS[examines];
  if (!events.includes(event.op)) {
    const fix = `use it with \`${events.join("` or `")}\``;
    throw new PolicyError(`\`${examines}\` says nothing about \`${event.op}\``, word.span, fix);
  }
  const others = terms.filter((term) => term !== word);
  if (!isJoined || others.length < 2) return { examines, rest: others[0] };
  return { examines, rest: { ...condition, operators: condition.operators.slice(1), terms: others } };
}
