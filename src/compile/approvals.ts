/**
 * An engine lets the next process that needs a one-time approval use it up. So that it goes only to what the person
 * approved, a clause that tests `approved` also asks the supervisor whenever an approval is all that lifts it. While the
 * engine has no approval to give, the clause denies, and nothing is asked.
 */

import { all, any, bit, builtIn, Fact, type Formula, not, type Test } from "./formula.ts";
import { MARK, TEST } from "./layout.ts";

/** The formula, with `approved` in the place of each test for an approval. */
export function supposing(formula: Formula, approved: Formula): Formula {
  if (typeof formula === "boolean" || formula instanceof Fact) return formula;
  if ("test" in formula) return formula.test === TEST.approved ? approved : formula;
  if ("not" in formula) return not(supposing(formula.not, approved));
  return { all: formula.all.map((term) => supposing(term, approved)) };
}

/**
 * When the clause fires, and when it asks. With `waits`, it asks instead of denying wherever an operation can be held,
 * which a name lookup and a descriptor that is already open cannot.
 */
export function approvalConditions(
  fires: Formula,
  approved: Test,
  { waits, isNetwork }: { waits: boolean; isNetwork: boolean },
): { fires: Formula; asks: Formula } {
  const unheld = not(builtIn("held"));
  const lifted = all(supposing(fires, false), not(supposing(fires, true)));
  // Only a one-time approval is asked about: not one for a length of time, nor one for a known agent's single file.
  const byToken = any(bit(TEST.marks, MARK.approved, approved.index), not(approved));
  const canWait = all(unheld, !isNetwork || builtIn("dialling"), lifted);
  return { fires: waits ? all(fires, not(canWait)) : fires, asks: all(unheld, lifted, byToken) };
}
