/** The change to a policy that would let a denied operation through, for a run's report. */

import { type Firing, fromBytes } from "../evaluate/operation.ts";
import { escapeGlob } from "../policy/glob.ts";
import { onOneLine, PACK_PREFIX, placeOf } from "../policy/lines.ts";
import type { Clause, Policy } from "../policy/policy.ts";
import { exceptionPattern } from "./exception.ts";

/** The line is `head`, the patterns of all the denials that share it, and `tail`. */
export interface Allowance {
  /** What to do with the line. */
  step: string;
  head: string;
  pattern?: string;
  tail?: string;
}

export const trustAllowance = ({ target }: Firing): Allowance => ({
  step: "add",
  head: `trust endpoint "${escapeGlob(fromBytes(target))}"`,
});

/** Nothing can allow what a clause forbids, so it is the clause itself that changes. */
export function allowanceFor(clause: Clause, firing: Firing, { texts }: Policy, root: string): Allowance | undefined {
  const { span, event, exceptions } = clause;
  if (event.op === "finish" || clause.effect === "notify") return undefined;
  if (exceptions) {
    const { pack, parameter, values } = exceptions;
    const head = [`use "${pack}" ${parameter} =`, ...values.map((value) => `"${value}"`)].join(" ");
    return {
      step: `set \`${parameter}\` where the policy uses ${pack}`,
      head,
      pattern: exceptionPattern(firing, root),
    };
  }
  if (span.file.startsWith(PACK_PREFIX)) {
    return { step: "remove, with all of the pack's rules", head: `use "${span.file.slice(PACK_PREFIX.length)}"` };
  }
  const written = (start: number, end: number): string => onOneLine(texts[span.file]?.slice(start, end) ?? "");
  const step = `in place of the clause at ${placeOf(span)}`;
  if (!("patterns" in event)) return { step, head: written(span.start, span.end).replace(/^\w+/, "notify") };
  const head = written(span.start, event.span.end).trimEnd() + (event.patterns.except.length ? "" : " except");
  return { step, head, pattern: exceptionPattern(firing, root), tail: written(event.span.end, span.end).trim() };
}
