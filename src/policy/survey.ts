/** Flat views of a policy, for the tools that look at every condition or pattern in it. */

import { isBare, termsOf } from "./change-terms.ts";
import { roleOf } from "./clauses.ts";
import type { Clause, Command, Event, Expr, Happened, Pattern, Policy, Rule } from "./policy.ts";

/** A file or endpoint pattern, and the operation that it is tested for. `in` is a working folder. */
export interface PatternUse {
  pattern: Pattern;
  op: Exclude<Event["op"], "exec"> | "in";
}

interface PolicyParts {
  terms: Expr[];
  events: Event[];
  commands: Command[];
  files: PatternUse[];
  endpoints: PatternUse[];
}

class Surveyor implements PolicyParts {
  readonly terms: Expr[] = [];
  readonly events: Event[] = [];
  readonly commands: Command[] = [];
  readonly files: PatternUse[] = [];
  readonly endpoints: PatternUse[] = [];

  clause({ event, if: condition, unless }: Clause): void {
    if (!isBare(event) && event.op !== "tool" && event.op !== "request") this.event(event);
    for (const term of [...termsOf(condition), ...termsOf(unless)]) {
      this.terms.push(term);
      if ("files" in term && term.files) this.patterns([...term.files.include, ...term.files.except], "write");
      if (term.kind === "after") for (const happened of [...term.events, ...term.since]) this.happened(happened);
      else if (term.kind === "lineage" || term.kind === "passed") this.command(term.command);
      else if (term.kind === "in") this.patterns(term.patterns, "in");
      else if (term.kind === "target" && "patterns" in event) this.patterns(term.patterns, event.op);
    }
  }

  happened({ event, by }: Happened): void {
    this.event(event);
    if (by?.kind === "lineage") this.command(by.command);
  }

  event(event: Event): void {
    this.events.push(event);
    if (event.op === "exec") this.command(event.command);
    else this.patterns([...event.patterns.include, ...event.patterns.except], event.op);
  }

  command(command: Command): void {
    this.commands.push(command);
    this.patterns(command.in, "in");
  }

  patterns(patterns: Pattern[], op: PatternUse["op"]): void {
    if (op === "signal") return;
    const list = op !== "in" && roleOf(op) === "endpoint" ? this.endpoints : this.files;
    for (const pattern of patterns) list.push({ pattern, op });
  }
}

/** What these parts of a policy mention, in the order written. Tests are no part of it. */
export function survey(policy: Partial<Pick<Policy, "sources" | "changes">> & { rules?: Rule[] }): PolicyParts {
  const surveyor = new Surveyor();
  for (const clause of policy.rules?.flatMap((rule) => rule.clauses) ?? []) surveyor.clause(clause);
  for (const source of policy.sources ?? []) {
    if (source.kind === "exec") surveyor.command(source.command);
    else {
      const { include, except } = source.patterns;
      surveyor.patterns([...include, ...except], source.kind === "file" ? "read" : "recv");
    }
  }
  for (const { command } of policy.changes ?? []) surveyor.command(command);
  return surveyor;
}

/** A text that is equal for two nodes that are written alike. */
export function withoutSpans(node: unknown): string {
  return JSON.stringify(node, (key, value) => (key === "span" ? undefined : value));
}
