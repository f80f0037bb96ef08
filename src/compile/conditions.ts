import { isBare, isChangeTerm } from "../policy/change-terms.ts";
import { PolicyError } from "../policy/error.ts";
import { literalOf, parseGlob } from "../policy/glob.ts";
import { LIMITS } from "../policy/limits.ts";
import {
  type After,
  type Command,
  type Event,
  type Expr,
  type FileOp,
  HARNESS,
  type Happened,
  type Lineage,
  type Source,
  UNIVERSAL_LABELS,
} from "../policy/policy.ts";
import { underAgent } from "./agents.ts";
import type { Use } from "./commands.ts";
import { type Events, isPeerOp, type Narrowing } from "./events.ts";
import { all, any, bit, builtIn, type Formula, not, slotTest } from "./formula.ts";
import type { CompiledClause, CompileOptions } from "./layer.ts";
import { ACTION, DETAIL, MARK, RESERVED, TEST, USES } from "./layout.ts";
import { flip, type Polarity } from "./paths.ts";
import { MODULES, wordsOf } from "./programs/known.ts";
import { keyOf, SlotPool } from "./slots.ts";
import { builtInPattern } from "./table-globs.ts";

/** The clause whose conditions are being compiled, and what they turn out to depend on. */
export interface Scope extends CompiledClause, Omit<Narrowing, "holds"> {
  testsLabels: boolean;
  testsHistory: boolean;
}

const TERM_WORK = 24;
/** Empty entries that the sandboxes of agents make in the workspace before each command, and remove after it. */
const MOUNT_POINTS = "**/.{agents,aws,claude,codex}";
const NAMES_MOUNT_POINT = /(^|[/{,])\.(agents|aws|claude|codex)($|[},])/;
const NAMES_GIT = /(^|[/{,])\.git($|[/},])/;

function runInFolder({ event, exits }: Happened): Happened {
  if (event.op !== "exec" || event.command.in.length) return { event, exits };
  return { event: { ...event, command: { ...event.command, in: [builtInPattern("./**")] } }, exits };
}

/** Compiles `if` and `unless`, along with the triggers that keep the state which they test. */
export class Conditions {
  readonly labels: SlotPool<string>;
  readonly gates: SlotPool<After>;
  readonly lineages: SlotPool<Lineage>;
  readonly approvals: SlotPool<string>;
  /** The slot of each label that this layer declares. */
  readonly labelSlots = new Map<string, number>();
  private gateEvents = 0;

  constructor(
    private readonly events: Events,
    private readonly options: CompileOptions,
    private readonly sources: Source[],
  ) {
    const slots = options.previous?.slots;
    this.labels = new SlotPool("labels", LIMITS.labels, slots?.labels);
    this.gates = new SlotPool("different `after` conditions", LIMITS.gates, slots?.gates);
    this.lineages = new SlotPool("different `lineage-includes` conditions", LIMITS.lineages, slots?.lineages);
    this.approvals = new SlotPool("rules that test `approved`", LIMITS.approvals, slots?.approvals);
  }

  compile(expr: Expr, polarity: Polarity, scope: Scope): Formula {
    this.events.tables.workload.spend(TERM_WORK, expr.span);
    if (isChangeTerm(expr) || (expr.kind === "args" && scope.clause.event.op === "push")) return true;
    switch (expr.kind) {
      case "true":
        return true;
      case "not":
        return not(this.compile(expr.term, flip(polarity), scope));
      case "and":
        return { all: expr.terms.map((term) => this.compile(term, polarity, scope)) };
      case "or":
        return not({ all: expr.terms.map((term) => not(this.compile(term, polarity, scope))) });
      case "label":
        return all(this.label(expr, scope), polarity === "restricts" || this.hasGenuineSource(expr.name, scope));
      case "approved":
        scope.testsHistory = true;
        scope.approved = slotTest(TEST.approved, this.approvals.take(scope.rule.name, scope.rule.name, expr.span));
        return scope.approved;
      case "after": {
        const slot = this.gates.take(keyOf(expr, polarity), expr, expr.span, (gate) =>
          this.gate(expr, gate, polarity, scope),
        );
        scope.slots.set(expr, slot);
        scope.testsHistory = true;
        return slotTest(TEST.gate, slot);
      }
      case "lineage": {
        const mark = (slot: number): void => this.mark(expr, polarity, ACTION.mark, MARK.lineage * 32 + slot);
        const slot = this.lineages.take(keyOf(expr, polarity), expr, expr.span, mark);
        scope.slots.set(expr, slot);
        return bit(TEST.marks, MARK.lineage, slot);
      }
      case "target": {
        const matches = this.target(expr, expr.negated ? flip(polarity) : polarity, scope);
        return expr.negated ? not(matches) : matches;
      }
      default:
        return this.detail(expr, polarity, scope);
    }
  }

  /** Makes the command trigger the action. If the action relaxes, a program that the run wrote does not trigger it. */
  mark({ command }: Pick<Lineage, "command">, polarity: Polarity, action: number, argument: number): void {
    const { tables, commands } = this.events;
    if (polarity === "restricts") {
      commands.on(command, { polarity }, tables.trigger(true, action, argument));
      return;
    }
    const use: Use = { polarity, maker: "outsider", shadowed: this.shadowed(command) };
    commands.on(command, use, tables.trigger(true, action, argument, DETAIL.relaxes));
    const refusal = tables.trigger(true, ACTION.mark, MARK.lineage * 32 + RESERVED.refusedLineage);
    commands.on(command, { ...use, refused: true }, refusal);
  }

  /**
   * A label exempts no process that descends from an imitation, written by the run, of a command that gives the label.
   */
  private hasGenuineSource(label: string, scope: Scope): Formula {
    this.events.tables.workload.spend(this.sources.length >> 2, scope.clause.span);
    const commands = this.sources.flatMap((source) =>
      source.label === label && source.kind === "exec" ? [source] : [],
    );
    return all(
      ...commands.map(({ command, span }) => {
        const ran = (polarity: Polarity): Formula => this.compile({ kind: "lineage", command, span }, polarity, scope);
        return any(not(ran("restricts")), ran("relaxes"));
      }),
    );
  }

  /** The gate that opens when the run itself makes a Python module that is named as the command's program is. */
  shadowed({ program }: Command): Formula | undefined {
    const written = parseGlob(program).map(literalOf);
    const names = wordsOf(MODULES).filter((name) => written.includes(name));
    if (!names.length) return undefined;
    const { span } = program;
    const include = names.map((name) => ({ value: `**/${name}{.py,.pyc,/__main__.py}`, span }));
    const event: Event = { op: "create", patterns: { include, except: [] }, span };
    const after: After = { kind: "after", events: [{ event }], since: [], span };
    const watch = (slot: number): void =>
      this.events.on(event, { polarity: "restricts" }, (condition) =>
        this.events.tables.trigger(all(condition, not(builtIn("installer"))), ACTION.open, slot),
      );
    return slotTest(TEST.gate, this.gates.take(keyOf("shadowed", names), after, span, watch));
  }

  private label({ name, span }: Extract<Expr, { kind: "label" }>, scope: Scope): Formula {
    if (UNIVERSAL_LABELS.includes(name)) return true;
    if (name === HARNESS) return builtIn("harness");
    scope.testsLabels = true;
    const own = this.labelSlots.get(name);
    const tests: Formula[] = own === undefined ? [] : [bit(TEST.marks, MARK.labels, own)];
    for (const { id, slots } of this.options.inherited ?? []) {
      const slot = slots.labels.findIndex((each) => each?.meaning === name);
      if (slot < 0) continue;
      this.events.tables.imports.add(id);
      tests.push(bit(TEST.inherited, id * 2, slot));
    }
    if (!tests.length) throw new PolicyError(`no source gives the label ${name}`, span, `add \`source ${name} = …\``);
    return any(...tests);
  }

  private gate({ events, since, span }: After, gate: number, polarity: Polarity, scope: Scope): void {
    this.gateEvents += events.length + since.length;
    if (this.gateEvents > LIMITS.gateEvents) {
      throw new PolicyError(
        `a layer's gates may name at most ${LIMITS.gateEvents} events`,
        span,
        "list several patterns in one event",
      );
    }
    for (const happened of events) this.happens(happened, ACTION.open, gate, polarity, scope);
    for (const happened of since) this.happens(happened, ACTION.stale, gate, flip(polarity), scope);
  }

  private happens(happened: Happened, action: number, gate: number, polarity: Polarity, scope: Scope): void {
    // The tests of another folder say nothing of this one's code.
    const { event, exits } = this.options.site.confined && action === ACTION.open ? runInFolder(happened) : happened;
    const { events } = this;
    const { tables } = events;
    const relaxes = polarity === "relaxes";
    const use: Use = { polarity, maker: relaxes ? "installer" : undefined, working: action === ACTION.open || relaxes };
    if (relaxes && event.op === "exec") use.shadowed = this.shadowed(event.command);
    const detail = (exits === undefined ? 0 : DETAIL.atExit | exits) | (relaxes ? DETAIL.relaxes : 0);
    const byProcess = happened.by ? this.compile(happened.by, polarity, { ...scope, slots: new Map() }) : true;
    const make = (condition: Formula) => tables.trigger(all(condition, byProcess), action, gate, detail);
    if (event.op === "write" || event.op === "open") tables.uses |= USES.writeGates;
    if (event.op === "exec" && relaxes && action === ACTION.open) {
      events.commands.on(event.command, { ...use, refused: true }, tables.trigger(true, ACTION.refuse, gate));
    }
    if (event.op === "exec" || isPeerOp(event.op) || action === ACTION.open) {
      events.on(event, use, make);
      return;
    }
    const { op, patterns } = event;
    const repository = events.matches(op, [builtInPattern("**/.git/**")], "relaxes");
    const groups = Map.groupBy(patterns.include, ({ value }) =>
      NAMES_GIT.test(value) ? "git" : NAMES_MOUNT_POINT.test(value) ? "mount point" : undefined,
    );
    for (const [named, include] of groups) {
      const skipped = any(named !== "git" && repository, named !== "mount point" && this.isMountPoint(op));
      events.onPatterns(op, { ...patterns, include }, polarity, (condition) => make(all(condition, not(skipped))));
    }
  }

  /** Holds for such an entry under an agent. It does not for a moved folder of that name, which brings files along. */
  private isMountPoint(op: FileOp): Formula {
    const agent = underAgent(this.options);
    return (
      agent && all(agent, not(builtIn("beneath")), this.events.matches(op, [builtInPattern(MOUNT_POINTS)], "relaxes"))
    );
  }

  private target(
    { patterns, span }: Extract<Expr, { kind: "target" }>,
    polarity: Polarity,
    { clause, qualifiers }: Scope,
  ): Formula {
    const { event } = clause;
    qualifiers.push({ patterns, polarity });
    if (isBare(event) || event.op === "tool" || event.op === "request")
      throw new PolicyError(`\`${event.op}\` has no target`, span, "test `after …` instead");
    const { op } = event;
    if (op !== "exec") return this.events.isTarget(op, patterns, polarity);
    const fact = this.events.tables.fact();
    const use: Use = { polarity, maker: polarity === "relaxes" ? "installer" : undefined, internal: true };
    for (const program of patterns)
      this.events.commands.on({ program, args: [], without: [], with: [], in: [] }, use, fact);
    return fact;
  }

  private detail(
    expr: Extract<Expr, { kind: "args" | "with" | "in" }>,
    polarity: Polarity,
    { clause }: Scope,
  ): Formula {
    if (clause.event.op !== "exec") {
      throw new PolicyError(
        `\`${expr.kind}\` tests a command, and this clause is about \`${clause.event.op}\``,
        expr.span,
        "test `lineage-includes exec …` instead",
      );
    }
    const fact = this.events.tables.fact();
    const command = {
      program: clause.event.command.program,
      args: [],
      without: [],
      with: [],
      in: [],
      [expr.kind]: expr.patterns,
    };
    this.events.commands.on(
      command,
      { polarity, beside: clause.event.command.args.map(({ value }) => value), internal: true },
      fact,
    );
    return fact;
  }
}
