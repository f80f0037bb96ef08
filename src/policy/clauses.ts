import { EVENTS_OF_TERM, isBare } from "./change-terms.ts";
import { PolicyError } from "./error.ts";
import { liftExamination, refuseExamination } from "./examination.ts";
import { unescapeGlob } from "./glob.ts";
import { LIMITS } from "./limits.ts";
import { indentOf } from "./lines.ts";
import { type Budget, checkLiteral, checkPattern, isProse, type Role } from "./patterns.ts";
import type {
  Clause,
  Command,
  Event,
  Expr,
  Happened,
  Pattern,
  Patterns,
  RequestEvent,
  SecretVariable,
  Span,
  ToolEvent,
} from "./policy.ts";
import { type ChangeTerm, HARNESS, type Regex } from "./policy.ts";
import { compileRegex } from "./regex.ts";
import { checkRequest, checkSecret, checkVariablePattern } from "./requests.ts";
import type { Scope } from "./scope.ts";
import { listOf } from "./suggest.ts";
import type * as Syntax from "./syntax.ts";

type Op = Clause["event"]["op"];

const QUALIFIER_ROLES = { without: "argument", args: "argument", with: "environment", in: "file" } as const;
const HIGHEST_STATUS = 255;

/** What the patterns of an operation name. */
export function roleOf(op: Event["op"]): "program" | "endpoint" | "file" | "argument" {
  if (op === "exec") return "program";
  if (op === "signal") return "argument";
  return op === "connect" || op === "recv" ? "endpoint" : "file";
}

export interface ClauseContext {
  text: string;
  scope: Scope;
  budget: Budget;
  /** Receives each label that is tested: whether it exists is known only once every file is read. */
  labelUses: Syntax.Name[];
  /** Set for the steps of a test, whose strings are names and not patterns. */
  literal?: boolean;
  /** Set for the prototype's policies, in which `and` and `or` apply from left to right. */
  prototype?: boolean;
}

/** Checks the clauses, events and conditions of one file, and splices its lists in. */
export class ClauseChecker {
  constructor(private readonly context: ClauseContext) {}

  clause(written: Syntax.Clause): Clause {
    const { effect, event, unless, span } = written;
    const { examines, rest: condition } = liftExamination(written);
    const clause: Clause = {
      effect,
      event: this.subject(event),
      span,
    };
    if (examines) clause.examines = examines;
    if (condition) clause.if = this.expr(condition, event.op);
    if (unless) clause.unless = this.expr(unless, event.op);
    return clause;
  }

  private subject(event: Syntax.Clause["event"]): Clause["event"] {
    if (isBare(event)) return event;
    return event.op === "tool" ? this.tool(event) : event.op === "request" ? this.request(event) : this.event(event);
  }

  happened({ event, exits, by }: Syntax.Happened): Happened {
    const happened: Happened = { event: this.event(event), ...(by && { by: this.doer(by) }) };
    if (!exits) return happened;
    if (event.op !== "exec") throw new PolicyError("only a command has an exit status", exits.span, "remove `exits`");
    if (exits.value > HIGHEST_STATUS) {
      throw new PolicyError(`an exit status is at most ${HIGHEST_STATUS}`, exits.span, "success is `exits 0`");
    }
    return { ...happened, exits: exits.value };
  }

  private doer(by: NonNullable<Syntax.Happened["by"]>): Expr {
    if (this.context.literal) {
      throw new PolicyError("a step is done by the process that runs it", by.span, 'put `exec "PROGRAM"` before it');
    }
    if (by.kind === "lineage") return { ...by, command: this.command(by.command) };
    if (by.name === HARNESS) return by;
    throw new PolicyError(
      "`by` names a command or the agent itself",
      by.span,
      'write `by exec "PROGRAM"` or `by HARNESS`',
    );
  }

  tool({ names, with: entries, span }: Syntax.ToolEvent): ToolEvent {
    return { op: "tool", names: this.patterns(names, "argument"), with: this.list(entries, "environment"), span };
  }

  request({ methods, targets, span }: Syntax.RequestEvent): RequestEvent {
    const event = { methods: this.list([methods], "argument"), targets: this.patterns(targets, "file") };
    checkRequest(event);
    return { op: "request", ...event, span };
  }

  variables(names: Syntax.Patterns): Patterns {
    const { include, except } = this.patterns(names, "argument");
    for (const pattern of [...include, ...except]) checkVariablePattern(pattern);
    return { include, except };
  }

  secrets({ variable, hosts: written, span }: Syntax.Declared<"secret">): SecretVariable[] {
    const hosts = this.list(written, "endpoint");
    return this.context.scope.expand([variable]).map((name) => {
      checkSecret(name, hosts);
      return { variable: name.value, hosts, span };
    });
  }

  command({ words, qualifiers }: Syntax.Command): Command {
    this.checkLineStarts(words, "argument");
    const [program, ...args] = this.context.scope.expand(words) as [Pattern, ...Pattern[]];
    this.check([program], "program");
    const command: Command = { program, args: this.check(args, "argument"), without: [], with: [], in: [] };
    for (const { kind, patterns, span } of qualifiers) {
      if (command[kind].length > 0) {
        throw new PolicyError(`this command already has \`${kind}\``, span, "put the strings in one list");
      }
      command[kind] = this.list(patterns, QUALIFIER_ROLES[kind]);
    }
    return command;
  }

  patterns({ include, except }: Syntax.Patterns, role: Role): Patterns {
    return { include: this.list(include, role), except: this.list(except, role) };
  }

  list(texts: Syntax.Text[], role: Role): Pattern[] {
    this.checkLineStarts(texts, role);
    return this.check(this.context.scope.expand(texts), role);
  }

  /** Strings in which no character is special. */
  texts(texts: Syntax.Text[]): string[] {
    return this.context.scope.expand(texts).map(({ value }) => unescapeGlob(value));
  }

  private check(patterns: Pattern[], role: Role): Pattern[] {
    const { literal, budget } = this.context;
    for (const pattern of patterns) {
      if (!literal) checkPattern(pattern, role, budget);
      else checkLiteral(pattern, role);
    }
    return patterns;
  }

  /** A reason without its `because` would join the list before it, and change what the rule matches. */
  private checkLineStarts(texts: Syntax.Text[], role: Role): void {
    for (let index = 1; index < texts.length; index++) {
      const text = texts[index] as Syntax.Text;
      if (indentOf(this.context.text, text.span) === undefined) continue;
      if (role !== "argument" && ("list" in text || !isProse(text))) continue;
      const what = role === "argument" ? "an argument" : "a pattern that reads like a sentence";
      const fix = "write `because` before a reason; otherwise move it up to the previous line";
      throw new PolicyError(`${what} cannot start a line`, text.span, fix);
    }
  }

  private event(event: Syntax.Event): Event {
    const { span } = event;
    if (event.op === "exec") return { op: "exec", command: this.command(event.command), span };
    return { op: event.op, patterns: this.patterns(event.patterns, roleOf(event.op)), span };
  }

  private expr(expr: Syntax.Expr, op: Op): Expr {
    const { span } = expr;
    switch (expr.kind) {
      case "chain":
        return this.chain(expr, op);
      case "not":
        return { kind: "not", term: this.expr(expr.term, op), span };
      case "label":
        refuseExamination(expr);
        this.context.labelUses.push({ value: expr.name, span });
        return expr;
      case "target":
        if (op === "finish") throw new PolicyError("`finish` has no target", span, "test what happened with `after`");
        if (op === "commit" || op === "push") {
          throw new PolicyError(`\`${op}\` has no target`, span, "test `changes` for its files, or `branch`");
        }
        if (op === "request") throw new PolicyError("`request` has no target", span, "use `except` after its patterns");
        if (op === "tool")
          throw new PolicyError("`tool` has no target", span, "use `except` or `with` after its names");
        return { ...expr, patterns: this.list(expr.patterns, roleOf(op)) };
      case "args":
      case "with":
      case "in":
        if (op !== "exec" && !(op === "push" && expr.kind === "args")) throw onlyForCommands(expr.kind, op, span);
        return { ...expr, patterns: this.list(expr.patterns, QUALIFIER_ROLES[expr.kind]) };
      case "changes":
      case "adds":
      case "message":
      case "branch":
      case "rewrites":
      case "passed":
        return this.changeTerm(expr, op);
      case "lineage":
        return { kind: "lineage", command: this.command(expr.command), span };
      case "after": {
        const events = expr.events.map((happened) => this.happened(happened));
        return { kind: "after", events, since: expr.since.map((happened) => this.happened(happened)), span };
      }
      default:
        return expr;
    }
  }

  private changeTerm(term: Syntax.ChangeTerm, op: Op): ChangeTerm {
    const { kind, span } = term;
    if (!EVENTS_OF_TERM[kind].includes(op)) {
      const events = listOf(
        EVENTS_OF_TERM[kind].map((event) => `\`${event}\``),
        "or",
      );
      const fix =
        kind === "passed" ? "write `after exec COMMAND exits 0 since write FILES`" : `use it in a clause on ${events}`;
      throw new PolicyError(`\`${kind}\` tests a ${events}, and this clause is about \`${op}\``, span, fix);
    }
    const files = "files" in term && term.files ? { files: this.patterns(term.files, "file") } : {};
    if (term.kind === "changes") return { kind: "changes", files: this.patterns(term.files, "file"), span };
    if (term.kind === "passed") return { kind: "passed", command: this.command(term.command), ...files, span };
    if (term.kind === "message") return { kind: "message", regex: this.regex(term.regex), span };
    if (term.kind === "adds")
      return { kind: "adds", ...(term.regex && { regex: this.regex(term.regex) }), ...files, span };
    const patterns = this.list(term.patterns, "argument");
    const full = patterns.find(({ value }) => /^(refs\/heads\/|origin\/(main|master)$)/.test(value));
    if (full)
      throw new PolicyError(
        "a branch goes by its plain name",
        full.span,
        `write "${full.value.replace(/^(refs\/heads|origin)\//, "")}"`,
      );
    return { kind: term.kind, patterns, span };
  }

  private regex(regex: Regex | Syntax.Text): Regex {
    if (!("source" in regex)) {
      const source = "value" in regex ? regex.value.replace(/[.*+?^$(){}[\]|/]/g, "\\$&") : "REGEX";
      throw new PolicyError("a regular expression stands between slashes", regex.span, `write /${source}/`);
    }
    this.context.budget.spend(regex.source.length << 3, 0, regex.span);
    compileRegex(regex);
    return regex;
  }

  private chain({ operators, terms: written, span }: Extract<Syntax.Expr, { kind: "chain" }>, op: Op): Expr {
    const terms = written.map((term) => this.expr(term, op));
    const [kind = "and"] = operators;
    if (operators.every((operator) => operator === kind)) return { kind, terms, span };
    if (!this.context.prototype) {
      const fix = "write `(A and B) or C`, or `A and (B or C)`";
      throw new PolicyError("mixing `and` with `or` needs parentheses", span, fix);
    }
    if (terms.length > LIMITS.nesting) {
      throw new PolicyError(`this mixes more than ${LIMITS.nesting} terms`, span, "group them with parentheses");
    }
    return terms.reduce((left, right, index) => ({ kind: operators[index - 1] ?? kind, terms: [left, right], span }));
  }
}

function onlyForCommands(kind: string, op: Op, span: Span): PolicyError {
  if (op === "tool")
    return new PolicyError(`\`${kind}\` cannot test a tool`, span, 'write `with "NAME=GLOB"` straight after its names');
  const fix = kind === "in" ? "write `target` to test the path" : 'write `lineage-includes exec "PROGRAM" ...`';
  return new PolicyError(`\`${kind}\` tests the command of an \`exec\` clause, and this is \`${op}\``, span, fix);
}
