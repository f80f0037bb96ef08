/** The events and conditions that are about a change to the repository, which no table can decide. */

import type { BareEvent, ChangeTerm, Clause, Expr, Policy } from "./policy.ts";

/** The events on which each condition can be tested. */
export const EVENTS_OF_TERM: Record<ChangeTerm["kind"], string[]> = {
  changes: ["commit", "push", "finish"],
  adds: ["commit", "push", "finish"],
  passed: ["commit", "push", "finish"],
  message: ["commit", "push"],
  branch: ["commit", "push"],
  rewrites: ["push"],
};

export const isChangeTerm = (expr: Expr): expr is ChangeTerm => Object.hasOwn(EVENTS_OF_TERM, expr.kind);

/** Every term of a condition, itself first. */
export function termsOf(expr: Expr | undefined): Expr[] {
  if (!expr) return [];
  return [expr, ...("terms" in expr ? expr.terms : expr.kind === "not" ? [expr.term] : []).flatMap(termsOf)];
}

export const changeTermsOf = (clause: Clause): ChangeTerm[] =>
  [clause.if, clause.unless].flatMap(termsOf).filter(isChangeTerm);

/** Whether the supervisor judges the clause, in place of the tables. */
export const isChangeClause = (clause: Clause): boolean =>
  clause.event.op === "commit" || clause.event.op === "push" || changeTermsOf(clause).length > 0;

export const changeClausesOf = ({ rules }: Policy): Clause[] =>
  rules.flatMap(({ clauses }) => clauses).filter(isChangeClause);

export const isBare = (event: { op: string }): event is BareEvent => ["finish", "commit", "push"].includes(event.op);
