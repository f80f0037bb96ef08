import { approvalSlotOf } from "../compile/layer.ts";
import { MARK } from "../compile/layout.ts";
import { type ClauseSetting, ClauseState, hasMark, isForged } from "../evaluate/clause-state.ts";
import type { LayerSnapshot } from "../evaluate/snapshot.ts";
import { isChangeTerm } from "../policy/change-terms.ts";
import { EXAMINATIONS } from "../policy/examination.ts";
import { PACK_PREFIX } from "../policy/lines.ts";
import {
  type After,
  type Command,
  type Expr,
  HARNESS,
  type Lineage,
  type Span,
  UNIVERSAL_LABELS,
} from "../policy/policy.ts";
import { listOf } from "../policy/suggest.ts";
import { quoteWord } from "../text/display.ts";
import { commandPhrase, gatePhrase, isFamily, patternsPhrase, stepPhrase, trailPhrase, wordPhrase } from "./phrases.ts";

/** A clause that fired, and the state in which it did. */
interface Situation extends ClauseSetting {
  root: string;
}

/** Why a condition is as it is, and what the reader can do to change it, if anything. */
interface Account {
  why: string[];
  next?: string;
  /** What a person could change in the policy. */
  hints: string[];
  /** An exemption that is meant for other work, such as git's own checkouts, and so is not suggested. */
  aside?: boolean;
}

const forbidsEvent = (expr: Expr): boolean => expr.kind === "not" && expr.term.kind === "after";

const namesLineage = (expr: Expr): boolean =>
  expr.kind === "lineage" || ("terms" in expr && expr.terms.some(namesLineage));

/** A pack offers the commands that it takes as parameters. Those that it names itself spare particular tools. */
function isPacksOwn({ program }: Command, term: Span): boolean {
  const { file, start } = program.span;
  return file.startsWith(PACK_PREFIX) && file === term.file && start >= term.start && start < term.end;
}

/** Whether running under the command is a way through that the rule's author offers, and that can be typed. */
function isOffered({ command, span }: Lineage): boolean {
  const isTypable = !isFamily(command) && ![command.program, ...command.args].some(({ value }) => /[*?[]/.test(value));
  return isTypable && !isPacksOwn(command, span);
}

function trustHint({ program }: Command): string {
  const pattern = program.value.includes("/") ? program.value : `**/${program.value}`;
  return `If that program is sound, a person can add \`trust exec "${pattern}"\` to the policy.`;
}

/** The clause's `if` held and its `unless` did not, so turning either one would let the operation through. */
export function explain(situation: Situation): Account {
  const { if: condition, unless } = situation.clause.clause;
  const explainer = new Explainer(situation);
  const [given, missing] = [
    condition && explainer.account(condition, true),
    unless && explainer.account(unless, false),
  ];
  const isWorded = situation.clause.rule.because !== undefined;
  const told = [missing, given]
    .filter((account) => account !== undefined)
    .filter(({ aside, hints }) => !aside || hints.length > 0 || !isWorded);
  const { examines } = situation.clause.clause;
  if (examines) told.push({ why: [EXAMINATIONS[examines].meaning], hints: [] });
  return { ...combine(told.toReversed(), "or"), next: told.find(({ next }) => next)?.next };
}

function combine(given: Account[], needs: "and" | "or"): Account {
  const direct = given.filter(({ aside, hints }) => !aside || hints.length > 0);
  const accounts = needs === "or" && direct.length > 0 ? direct : given;
  const steps = [...new Set(accounts.flatMap(({ next }) => next ?? []))];
  const possible = steps.length > 0 && (needs === "or" || accounts.every(({ next }) => next));
  return {
    why: [...new Set(accounts.flatMap(({ why }) => why))],
    next: possible ? steps.join(`, ${needs} `) : undefined,
    hints: [...new Set(accounts.flatMap(({ hints }) => hints))],
    aside: direct.length === 0 || (needs === "and" && direct.length < given.length),
  };
}

class Explainer {
  private readonly state: LayerSnapshot | undefined;
  private readonly terms: ClauseState;

  constructor(private readonly situation: Situation) {
    this.terms = new ClauseState(situation);
    this.state = this.terms.state;
  }

  /** For an expression that is known to have this value. */
  account(expr: Expr, value: boolean): Account {
    const finding = this.terms.findings.get(expr);
    if (finding || isChangeTerm(expr))
      return { why: finding?.why ? [finding.why] : [], next: finding?.next, hints: [] };
    switch (expr.kind) {
      case "not":
        return this.account(expr.term, !value);
      case "and":
      case "or":
        return (expr.kind === "and") === value
          ? combine(this.accounts(expr.terms, value), "or")
          : this.decidedByOne(expr.terms, value);
      case "label":
        return this.label(expr.name, value);
      case "after":
        return this.gate(expr, value);
      case "lineage":
        return this.lineage(expr, value);
      case "approved":
        return this.approval(value);
      default:
        return { why: operationPhrase(expr, value), hints: [], aside: expr.span.file.startsWith(PACK_PREFIX) };
    }
  }

  private accounts(terms: Expr[], value: boolean): Account[] {
    return terms.map((term) => this.account(term, value));
  }

  /** For a false `and` or a true `or`, which stays so until every term with that value has turned. */
  private decidedByOne(terms: Expr[], value: boolean): Account {
    const sure = terms.filter((term) => this.value(term) === value);
    const unknown = terms.filter((term) => this.value(term) === undefined);
    const decisive = sure.length ? sure : unknown;
    const account = combine(this.accounts(decisive, value), "and");
    if (value) return account;
    // Running under a program is no way through when the operation has to be of a special kind as well.
    if (unknown.length && terms.some(namesLineage)) return { ...account, next: undefined, aside: true };
    // The step that opens one gate may also open another that has to stay shut, so the rule's words are safer.
    const fragile = terms.some((term) => forbidsEvent(term) && !decisive.includes(term));
    return fragile && this.situation.clause.rule.because ? { ...account, next: undefined } : account;
  }

  /** Undefined for what depends on the operation, which a snapshot does not hold. */
  private value(expr: Expr): boolean | undefined {
    const value = this.terms.evaluate(expr, "restricts", this.isApproved());
    return typeof value === "boolean" ? value : undefined;
  }

  private isApproved(): boolean {
    const { layer, clause } = this.situation;
    const slot = approvalSlotOf(layer, clause.rule.name);
    const { tokens = 0, untilMs = 0 } = this.state?.approvals[slot] ?? {};
    return tokens > 0 || untilMs > Date.now() || hasMark(this.state, MARK.approved, slot);
  }

  private label(name: string, held: boolean): Account {
    if (name === HARNESS || UNIVERSAL_LABELS.includes(name)) return { why: [], hints: [] };
    const { owner, state, trail = [] } = this.terms.findLabel(name) ?? {};
    const { changes = [], sources = [] } = owner?.policy ?? {};
    const commands = changes
      .filter(({ label, kind }) => label === name && kind === (held ? "declassify" : "endorse"))
      .map(({ command }) => command);
    const programs = listOf(commands.map(commandPhrase), "or");
    const hints = isForged(state) ? commands.map(trustHint) : [];
    const forged = hints.length
      ? `, since a program that this run made ${held ? "declassifies" : "endorses"} nothing`
      : "";
    if (!held) {
      return {
        why: [`this process does not have the label ${name}${forged}`],
        next: programs ? `do it through ${programs}` : undefined,
        hints,
      };
    }
    const fromData = sources.some(({ label, kind }) => label === name && kind !== "exec");
    const slot = owner?.slots.labels.findIndex((each) => each?.meaning === name) ?? -1;
    const freshens = changes.some(({ label, kind }) => label === name && kind === "fresh");
    const inherited = fromData && !freshens && state?.agentLabels?.includes(slot);
    const ways = [
      fromData &&
        (inherited
          ? `ask a person to run \`actplane clear ${name}\` in another terminal`
          : `use a process that has not read ${name} data`),
      programs && `pass the data through ${programs}`,
    ];
    const why = `this process has the label ${name}${forged}${trail.length ? `: ${trailPhrase(trail)}` : ""}`;
    return {
      why: inherited ? [why, "the agent itself has it, and so has every command that it starts"] : [why],
      next: ways.filter(Boolean).join(", or ") || undefined,
      hints,
    };
  }

  private gate(after: After, open: boolean): Account {
    const gate = this.state?.gates[this.situation.clause.slots.get(after) ?? -1];
    const commands = after.events.flatMap(({ event }) => (event.op === "exec" ? [event.command] : []));
    const deeds = (open ? after.since : after.events).filter(
      ({ event }) => event.op !== "exec" || !isPacksOwn(event.command, after.span),
    );
    return {
      why: [gatePhrase(after, gate, this.situation.root)],
      next: deeds.map(stepPhrase).join(", or ") || undefined,
      hints: gate?.refused && !open ? commands.map(trustHint) : [],
    };
  }

  private lineage(lineage: Lineage, within: boolean): Account {
    const { command } = lineage;
    const name = commandPhrase(command);
    if (within) return { why: [`this process runs under ${name}`], hints: [] };
    const offered = isOffered(lineage);
    // The state does not say which program of its own the run started, so blame only one that it may have tried.
    if (!isForged(this.state) || (!offered && lineage.span.file.startsWith(PACK_PREFIX))) {
      const why = [`this process does not run under ${name}`];
      return offered ? { why, next: `do it through ${name}`, hints: [] } : { why, hints: [], aside: true };
    }
    return {
      why: [`the ${name} above this process does not count, because this run made that program`],
      hints: [trustHint(command)],
    };
  }

  private approval(given: boolean): Account {
    if (given) return { why: ["a person has approved it"], hints: [] };
    const line = `actplane approve ${quoteWord(this.situation.clause.rule.name)}`;
    return {
      why: ["no person has approved it"],
      next: `ask a person to run \`${line}\` in another terminal`,
      hints: [],
    };
  }
}

/** Words for a term about the operation itself. The headline already shows a match, so only a miss is described. */
function operationPhrase(expr: Expr, value: boolean): string[] {
  if (expr.kind === "target")
    return value === expr.negated ? [`the target is not ${patternsPhrase(expr.patterns)}`] : [];
  if (value) return [];
  if (expr.kind === "args") return [`the arguments do not include \`${expr.patterns.map(wordPhrase).join(" ")}\``];
  if (expr.kind === "with") return [`the environment does not have ${patternsPhrase(expr.patterns, "and")}`];
  return expr.kind === "in" ? [`the working folder is not ${patternsPhrase(expr.patterns)}`] : [];
}
