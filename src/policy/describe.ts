/** Parts of a policy as readable text, for reasons and explanations. The text is not escaped for a terminal. */

import type { Clause, Command, Expr, Happened, Pattern, Patterns } from "./policy.ts";
import { showRegex } from "./regex.ts";
import { listOf } from "./suggest.ts";

const MOST_SHOWN = 8;

const GERUNDS = {
  read: "reading",
  write: "changing",
  open: "reading or changing",
  create: "creating",
  unlink: "deleting",
  connect: "connecting to",
  recv: "receiving from",
  signal: "signalling a process outside the run that is named",
} as const;

const PARTICIPLES = {
  read: "read",
  write: "changed",
  open: "read or changed",
  create: "created",
  unlink: "deleted",
  connect: "connected to",
  recv: "heard from",
  signal: "signalled",
} as const;

/** `` `a`, `b` or `c` ``. A long list ends in a count. */
function describeList(patterns: Pattern[], conjunction: "and" | "or" = "or"): string {
  const shown = patterns.length > MOST_SHOWN + 1 ? patterns.slice(0, MOST_SHOWN) : patterns;
  const items = shown.map(({ value }) => `\`${value}\``);
  return listOf(shown === patterns ? items : [...items, `${patterns.length - MOST_SHOWN} more`], conjunction);
}

/** `` `src/**` or `go.mod` (except `*.log`) ``. */
export function describePatterns({ include, except }: Patterns): string {
  return describeList(include) + (except.length > 0 ? ` (except ${describeList(except, "and")})` : "");
}

/** The words of a command as one would type them: `go test`. */
function commandLine({ program, args }: Command): string {
  const words = args.map(({ value }) => (/^\S+$/.test(value) ? value : `"${value}"`));
  return [program.value.replace(/^\*\*\/(?=[^/]+$)/, ""), ...words].join(" ");
}

/** `` `git clean` without `--dry-run` in `./**` ``. */
export function describeCommand(command: Command): string {
  const qualifiers = (["without", "with", "in"] as const)
    .filter((kind) => command[kind].length > 0)
    .map((kind) => ` ${kind} ${describeList(command[kind], kind === "with" ? "and" : "or")}`);
  return `\`${commandLine(command)}\`${qualifiers.join("")}`;
}

/** As an activity: ``running `git commit` ``, ``changing `src/**` ``. */
export function describeEvent(event: Clause["event"]): string {
  if (event.op === "finish") return "finishing the turn";
  if (event.op === "commit") return "committing";
  if (event.op === "push") return "pushing";
  if (event.op === "request")
    return `sending ${describeList(event.methods, "or")} to ${describePatterns(event.targets)}`;
  if (event.op === "tool") {
    const given = event.with.length ? ` with ${describeList(event.with, "and")}` : "";
    return `calling the tool ${describePatterns(event.names)}${given}`;
  }
  if (event.op === "exec") return `running ${describeCommand(event.command)}`;
  return `${GERUNDS[event.op]} ${describePatterns(event.patterns)}`;
}

/** As a fact: `` `go test` exited 0 ``, `` `src/**` was changed ``. */
function describeHappened({ event, exits, by }: Happened): string {
  const doer = !by ? "" : ` by ${by.kind === "lineage" ? describeCommand(by.command) : "the agent itself"}`;
  if (event.op !== "exec") return `${describePatterns(event.patterns)} was ${PARTICIPLES[event.op]}${doer}`;
  return `${describeCommand(event.command)}${doer && `, started${doer},`} ${exits === undefined ? "ran" : `exited ${exits}`}`;
}

/** As a statement: `the process has label SECRET and the process is not the agent itself`. */
export function describeExpr(expr: Expr, negated = false): string {
  const not = negated ? "not " : "";
  switch (expr.kind) {
    case "and":
    case "or": {
      const terms = expr.terms.map((term) => (isCompound(term) ? `(${describeExpr(term)})` : describeExpr(term)));
      return negated ? `it is not so that (${terms.join(` ${expr.kind} `)})` : terms.join(` ${expr.kind} `);
    }
    case "not":
      return describeExpr(expr.term, !negated);
    case "true":
      return negated ? "false" : "true";
    case "approved":
      return `a person has ${not}approved it`;
    case "label":
      if (expr.name === "HARNESS") return `the process is ${not}the agent itself`;
      return `the process ${negated ? "lacks" : "has"} label ${expr.name}`;
    case "target":
      return `the target is ${negated === expr.negated ? "" : "not "}${describeList(expr.patterns)}`;
    case "args":
      return `the arguments ${negated ? "do not " : ""}include ${describeList(expr.patterns, "and")}`;
    case "with":
      return `the environment ${negated ? "does not hold" : "holds"} ${describeList(expr.patterns, "and")}`;
    case "in":
      return `the working folder is ${not}${describeList(expr.patterns)}`;
    case "changes":
      return `it ${negated ? "does not change" : "changes"} ${describePatterns(expr.files)}`;
    case "adds": {
      const where = expr.files ? ` to ${describePatterns(expr.files)}` : "";
      const what = expr.regex ? `matches \`${showRegex(expr.regex)}\`` : "holds a secret";
      return `it adds ${negated ? "no" : "a"} line that ${what}${where}`;
    }
    case "message":
      return `the message ${negated ? "does not match" : "matches"} \`${showRegex(expr.regex)}\``;
    case "branch":
      return `the branch is ${not}${describeList(expr.patterns)}`;
    case "rewrites":
      return `it ${negated ? "cannot" : "may"} drop commits from ${describeList(expr.patterns)}`;
    case "passed": {
      const files = expr.files ? describePatterns(expr.files) : "the project";
      return `${describeCommand(expr.command)} has ${not}passed on this content of ${files}`;
    }
    case "lineage":
      return `the process was ${not}started under ${describeCommand(expr.command)}`;
    case "after": {
      const [events, since] = [expr.events, expr.since].map((list) => list.map(describeHappened).join(" or "));
      return `${negated ? "it is not so that " : ""}${events}${since ? ` since the last time that ${since}` : ""}`;
    }
  }
}

function isCompound(expr: Expr): boolean {
  return "terms" in expr || (expr.kind === "after" && expr.events.length + expr.since.length > 1);
}
