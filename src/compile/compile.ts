import { isChangeClause } from "../policy/change-terms.ts";
import { PolicyError } from "../policy/error.ts";
import {
  type Clause,
  ESCAPE_RULE,
  type Event,
  type LabelChange,
  type Pattern,
  type Policy,
  type Rule,
  type Source,
} from "../policy/policy.ts";
import { underAgent } from "./agents.ts";
import { approvalConditions } from "./approvals.ts";
import { ChangeQuestions } from "./changes.ts";
import { Conditions, type Scope } from "./conditions.ts";
import { Confinement } from "./confinement.ts";
import type { RegisterClause } from "./escape.ts";
import { Events, isPeerOp } from "./events.ts";
import { askAbout } from "./examined.ts";
import { all, bit, builtIn, type Fact, type Formula, not } from "./formula.ts";
import { type AddClause, addGuard } from "./guard.ts";
import type { CompiledClause, CompileOptions, Layer } from "./layer.ts";
import { ACTION, CLAUSE, MARK, TEST, USES } from "./layout.ts";
import { observeRun } from "./observed.ts";
import { RelayedConnections } from "./relay.ts";
import { blockResolvers } from "./resolvers.ts";
import { keyOf } from "./slots.ts";
import { builtInPattern } from "./table-globs.ts";
import { Tables } from "./tables.ts";

const TWELVE_DIGITS = "[0-9a-f]".repeat(12);
/** What agents call a file while they write it: `X.tmp.PID.HEX`, `X.UUID.tmp` and `X.HEX.tmp`. */
const DRAFTS = [`**/*.tmp.*.${TWELVE_DIGITS}`, `**/*[-.]${TWELVE_DIGITS}.tmp`];

/** Turns a policy into the tables that both engines walk. Throws a PolicyError if they would not fit. */
export function compile(policy: Policy, options: CompileOptions): Layer {
  try {
    return new Compiler(policy, options).layer();
  } catch (error) {
    const at = error instanceof PolicyError ? error.span : undefined;
    const rule = policy.rules.find(
      ({ span }) => span.file === at?.file && span.start <= at.start && at.end <= span.end,
    );
    if (rule) (error as PolicyError).message += ` (rule ${rule.name})`;
    throw error;
  }
}

class Compiler {
  private readonly tables = new Tables();
  private readonly clauses: CompiledClause[] = [];
  private readonly events: Events;
  private readonly conditions: Conditions;
  private readonly changes: ChangeQuestions;
  private readonly relayed: RelayedConnections;
  private readonly confinement?: Confinement;

  constructor(
    private readonly policy: Policy,
    private readonly options: CompileOptions,
  ) {
    this.events = new Events(this.tables, options.site, this.trusted("exec"));
    this.conditions = new Conditions(this.events, options, policy.sources);
    this.changes = new ChangeQuestions(this.events, this.conditions);
    this.relayed = new RelayedConnections(this.events, policy);
    if (options.site.confined) this.confinement = new Confinement(this.events, this.conditions);
  }

  layer(): Layer {
    const { policy, options, tables, clauses } = this;
    const declarations = [...policy.sources, ...policy.changes];
    for (const [name, group] of Map.groupBy(declarations, ({ label }) => label)) this.addLabel(name, group);
    // The name of a label's source denies nothing, so it needs no relay.
    this.events.hostNames.length = 0;
    for (const rule of policy.rules) for (const clause of rule.clauses) this.addClause(rule, clause);
    const { guard } = options;
    const registerClause: RegisterClause = (rule, clause) => ({
      clause: clauses.push({ rule, clause, effect: clause.effect, slots: new Map() }) - 1,
      // An audit must see every lookup, and not be able to rewrite its own log or the tables that later runs reuse.
      denies: rule.name !== ESCAPE_RULE || Boolean(guard?.enforcedAbove) || !options.audit,
    });
    const addBuiltIn: AddClause = (rule, clause, condition) => {
      const registered = registerClause(rule, clause);
      return this.fires(registered.clause, clause, condition, registered.denies);
    };
    this.relayed.add(addBuiltIn);
    if (tables.uses & USES.network) blockResolvers(this.events, addBuiltIn);
    if (guard) addGuard(this.events, guard, this.trusted("endpoint"), addBuiltIn, registerClause);
    if (guard) observeRun(this.events, policy);
    this.events.commands.finish();
    const { labels, gates, lineages, approvals } = this.conditions;
    return {
      id: options.id,
      words: tables.write(),
      policy,
      root: options.site.root,
      audit: options.audit ?? false,
      clauses,
      topics: tables.topics,
      slots: { labels: labels.slots, gates: gates.slots, lineages: lineages.slots, approvals: approvals.slots },
      dropped: {
        labels: labels.dropped,
        gates: gates.dropped,
        lineages: lineages.dropped,
        approvals: approvals.dropped,
      },
    };
  }

  private trusted(kind: "exec" | "endpoint"): Pattern[] {
    return this.policy.trusts.filter((trust) => trust.kind === kind).map(({ pattern }) => pattern);
  }

  private addLabel(name: string, declarations: (Source | LabelChange)[]): void {
    const { tables, events, conditions } = this;
    const { span } = declarations[0] as Source | LabelChange;
    // A label that gains a source stays the same label: forgetting who holds it would leak.
    const endorsed = declarations.some(({ kind }) => kind === "endorse");
    const slot = conditions.labels.take(endorsed ? keyOf(name, declarations) : name, name, span);
    conditions.labelSlots.set(name, slot);
    tables.uses |= USES.labels;
    for (const each of declarations) {
      tables.current = each.span;
      if ("patterns" in each) {
        const gains = (condition: Formula): Fact => tables.trigger(condition, ACTION.label, slot);
        events.onPatterns(each.kind === "file" ? "read" : "recv", each.patterns, "restricts", gains);
      } else if (each.kind === "exec") conditions.mark(each, "restricts", ACTION.label, slot);
      else if (each.kind === "endorse") conditions.mark(each, "relaxes", ACTION.label, slot);
      else if (each.kind === "declassify") conditions.mark(each, "relaxes", ACTION.shield, slot);
      else conditions.mark(each, "relaxes", ACTION.mark, MARK.fresh * 32 + slot);
    }
    if (endorsed) return;
    if (["fresh", "file"].every((wanted) => declarations.some(({ kind }) => kind === wanted))) {
      tables.programs.add(["/"], { fact: tables.ask(bit(TEST.marks, MARK.fresh, slot), { kind: "fresh", slot }) });
    }
    tables.fileLabels |= 1n << BigInt(slot);
    if (declarations.some((each) => "patterns" in each)) tables.streamLabels |= 1n << BigInt(slot);
  }

  private addClause(rule: Rule, clause: Clause): void {
    const { tables, conditions, clauses } = this;
    tables.current = clause.span;
    const { effect, event } = clause;
    const scope: Scope = {
      rule,
      clause,
      effect,
      slots: new Map(),
      testsLabels: false,
      testsHistory: false,
      qualifiers: [],
      approved: false,
    };
    const index = clauses.push({ rule, clause, effect, slots: scope.slots }) - 1;
    const holds = all(
      this.confinement?.of(clause, scope) ?? true,
      !isPeerOp(event.op) || not(this.relayed.throughProxy),
      clause.if ? conditions.compile(clause.if, "restricts", scope) : true,
      clause.unless ? not(conditions.compile(clause.unless, "relaxes", scope)) : true,
    );
    // The supervisor judges these, on the state that compiling their conditions has made the tables keep.
    if (event.op === "request") return;
    if (event.op === "commit" || event.op === "push" || isChangeClause(clause)) {
      this.changes.add(scope);
      return;
    }
    // What was allowed when a descriptor was opened stays allowed, unless a label says otherwise. A socket
    // may also be one that no rule has seen: an accepted one, or one from before the layer.
    const ongoing = scope.testsLabels || (isPeerOp(event.op) && !scope.testsHistory && effect !== "notify");
    const make = (condition: Formula): Fact =>
      clause.examines
        ? askAbout(clause, index, all(not(builtIn("held")), condition), this.events)
        : this.firesUnlessApproved(index, scope, all(ongoing || not(builtIn("held")), condition));
    if (event.op === "finish" || event.op === "tool") tables.finish.push(make(holds));
    else {
      const spared = this.sparesDraft(event, scope);
      this.events.on(event, { polarity: "restricts" }, (condition) => make(all(condition, not(spared))), {
        ...scope,
        holds,
      });
    }
  }

  /**
   * A known agent saves a file by renaming a draft onto it, and that rename is judged in full. A clause
   * that would tell the draft from the file leaves the draft alone.
   */
  private sparesDraft(event: Event, { qualifiers }: Scope): Formula {
    const agent = underAgent(this.options);
    if (!agent || event.op === "exec" || isPeerOp(event.op) || event.op === "read") return false;
    const narrowed = event.patterns.except.length > 0 || qualifiers.length > 0;
    if (event.op !== "create" && event.op !== "unlink" && !narrowed) return false;
    const draft = this.events.matches(event.op, DRAFTS.map(builtInPattern), "relaxes");
    return all(agent, builtIn("harness"), builtIn("write"), not(builtIn("read")), draft);
  }

  private firesUnlessApproved(index: number, { clause, approved }: Scope, condition: Formula): Fact {
    const { op } = clause.event;
    const denies = clause.effect !== "notify" && !this.options.audit;
    if (!denies || typeof approved !== "object" || !("test" in approved) || op === "finish" || op === "tool")
      return this.fires(index, clause, condition);
    const waits = this.options.waitsForApproval === true;
    const { fires, asks } = approvalConditions(condition, approved, { waits, isNetwork: isPeerOp(op) });
    const trigger = this.fires(index, clause, fires);
    trigger.also.push(this.tables.ask(asks, { kind: "approval", clause: index }));
    return trigger;
  }

  private fires(index: number, { effect }: Clause, condition: Formula, evenInAudit = false): Fact {
    const denies = effect !== "notify" && (evenInAudit || !this.options.audit);
    return this.tables.trigger(condition, ACTION.clause, index, CLAUSE[effect] | (denies ? CLAUSE.denies : 0));
  }
}
