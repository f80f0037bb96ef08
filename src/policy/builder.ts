import { ClauseChecker, type ClauseContext } from "./clauses.ts";
import { PolicyError } from "./error.ts";
import { unescapeGlob } from "./glob.ts";
import { Labels } from "./labels.ts";
import { LIMITS } from "./limits.ts";
import { indentOf, PACK_PREFIX, placeOf } from "./lines.ts";
import { Budget } from "./patterns.ts";
import {
  type Clause,
  ESCAPE_RULE,
  NAMES_RULE,
  type Policy,
  type Rule,
  SELF_RULE,
  type Span,
  type Step,
  UNIVERSAL_LABELS,
} from "./policy.ts";
import type { Scope } from "./scope.ts";
import { didYouMean } from "./suggest.ts";
import type * as Syntax from "./syntax.ts";

/** One file that is being added to the policy. */
export interface Unit {
  tree: Syntax.Tree;
  scope: Scope;
  /** Set for a file that `use` brought in. Its tests are left out: they were written for its default parameters. */
  pack?: string;
  prototype?: boolean;
}

export const emptyPolicy = (): Policy => ({
  rules: [],
  sources: [],
  changes: [],
  trusts: [],
  hidden: [],
  secrets: [],
  tests: [],
  texts: {},
  files: [],
});

/** Collects the declarations of a layer's files into one checked policy. */
export class PolicyBuilder {
  readonly budget = new Budget();
  readonly policy: Policy = emptyPolicy();
  readonly labels: Labels;
  private readonly rules = new Map<string, Rule>();
  private readonly approvals: Syntax.Name[] = [];
  private clauses = 0;

  constructor(inheritedLabels: Iterable<string>) {
    this.labels = new Labels(new Set(inheritedLabels));
  }

  /** Adds a file's declarations in order, handing each `use` to the caller. */
  add(unit: Unit, use: (declaration: Syntax.Declared<"use">) => void): void {
    const { tree, scope, prototype } = unit;
    const context = { text: tree.text, scope, budget: this.budget, labelUses: this.labels.uses, prototype };
    const checker = new ClauseChecker(context);
    scope.verify();
    tree.declarations.forEach((declaration, index) => {
      if (declaration.type === "use") use(declaration);
      else if (declaration.type === "source") this.source(declaration, checker);
      else if (declaration.type === "hide") this.policy.hidden.push(checker.variables(declaration.names));
      else if (declaration.type === "secret") this.policy.secrets.push(...checker.secrets(declaration));
      else if (declaration.type === "test" && !unit.pack) this.test(declaration, context);
      else if (declaration.type === "rule") {
        if (!prototype) checkIndents(declaration, tree.declarations[index - 1], tree.text);
        this.rule(declaration, unit, checker);
      } else if (declaration.type === "change") {
        const { kind, label, command, span } = declaration;
        this.labels.declare(kind, label);
        this.policy.changes.push({ kind, label: label.value, command: checker.command(command), span });
      } else if (declaration.type === "trust") {
        const { kind, pattern: text } = declaration;
        const patterns = checker.list([text], kind === "exec" ? "program" : "endpoint");
        for (const pattern of patterns) this.policy.trusts.push({ kind, pattern });
      }
    });
  }

  finish(): Policy {
    for (const { value, span } of this.approvals) {
      if (this.rules.has(value)) continue;
      const fix = didYouMean(value, this.rules.keys(), "name a rule that has `unless approved`");
      throw new PolicyError(`there is no rule \`${value}\``, span, fix);
    }
    return this.policy;
  }

  private rule(declaration: Syntax.Declared<"rule">, unit: Unit, checker: ClauseChecker): void {
    const { clauses, because, span } = declaration;
    const name = this.nameOf(declaration, unit);
    this.clauses += clauses.length;
    if (this.clauses > LIMITS.clauses) {
      const message = `with rule ${name}, this policy has more than ${LIMITS.clauses} clauses`;
      throw new PolicyError(message, span, "give one clause several patterns");
    }
    const rule: Rule = {
      name,
      clauses: clauses.map((each) => ({ ...checker.clause(each), ...exceptionsOf(each, unit) })),
      span,
    };
    if (because) rule.because = unescapeGlob(unit.scope.single(because.reason).value);
    this.rules.set(name, rule);
    this.policy.rules.push(rule);
  }

  private nameOf({ name, span }: Syntax.Declared<"rule">, { pack }: Unit): string {
    if (!name) return this.rules.has(placeOf(span)) ? `${placeOf(span)}:${span.column}` : placeOf(span);
    const full = pack ? `${pack}/${name.value}` : name.value;
    if (full === SELF_RULE || full === ESCAPE_RULE || full === NAMES_RULE) {
      throw new PolicyError(`\`${full}\` is the name of a built-in rule`, name.span, "use another name");
    }
    const earlier = this.rules.get(full);
    if (!earlier) return full;
    const message = `duplicate rule name: \`${full}\` is already declared at ${placeOf(earlier.span)}`;
    throw new PolicyError(message, name.span, "rename one, or put the clauses in one rule");
  }

  private source({ label: name, from, span }: Syntax.Declared<"source">, checker: ClauseChecker): void {
    const origin =
      from.kind === "exec"
        ? { kind: from.kind, command: checker.command(from.command) }
        : { kind: from.kind, patterns: checker.patterns(from.patterns, from.kind) };
    if (UNIVERSAL_LABELS.includes(name.value)) return;
    this.labels.declare("source", name);
    this.policy.sources.push({ label: name.value, span, ...origin });
  }

  private test({ name, steps, span }: Syntax.Declared<"test">, context: ClauseContext): void {
    const checker = new ClauseChecker({ ...context, literal: true });
    const last = steps.at(-1);
    if (last && !last.expect) {
      const fix = "end its last step with `=> allow`, `=> notify`, `=> block` or `=> kill`";
      throw new PolicyError("this test does not end in `=>`, so its last step checks nothing", last.span, fix);
    }
    const title = unescapeGlob(context.scope.single(name).value);
    this.policy.tests.push({ name: title, steps: steps.map((step) => this.step(step, checker)), span });
  }

  private step({ action, expect, span }: Syntax.Step, checker: ClauseChecker): Step {
    const rest = expect ? { expect, span } : { span };
    if ("finish" in action) return { action, ...rest };
    if ("request" in action) return { action: { request: checker.request(action.request) }, ...rest };
    if ("tool" in action) return { action: { tool: checker.tool(action.tool) }, ...rest };
    if ("change" in action) {
      const [message, branch] = [action.message, action.branch].map((text) => checker.texts(text ? [text] : [])[0]);
      return { action: { ...action, message, branch }, ...rest };
    }
    if ("approve" in action) {
      this.approvals.push(action.approve);
      return { action: { approve: action.approve.value }, ...rest };
    }
    const happened = checker.happened(action);
    const { event } = happened;
    const [excluded] = event.op === "exec" ? event.command.without : event.patterns.except;
    if (excluded) throw new PolicyError("a step says what happens, and excludes nothing", excluded.span, "remove this");
    return { action: { ...happened, ...(action.lines && { lines: checker.texts(action.lines) }) }, ...rest };
  }
}

function exceptionsOf({ event, span }: Syntax.Clause, { pack, scope }: Unit): Pick<Clause, "exceptions"> {
  const list = "patterns" in event ? event.patterns.except.find((text) => "list" in text) : undefined;
  if (!pack || !list || !span.file.startsWith(PACK_PREFIX)) return {};
  return { exceptions: { pack, parameter: list.list, values: scope.expand([list]).map(({ value }) => value) } };
}

/** Layout means nothing to the grammar, so a clause whose layout says something else is refused. */
function checkIndents(rule: Syntax.Declared<"rule">, previous: Syntax.Declaration | undefined, text: string): void {
  const owner = rule.name ? rule : previous;
  if (owner?.type !== "rule" || !owner.name) return;
  const name = owner.name.value;
  const unindented = (span: Span): boolean => {
    const indent = indentOf(text, span);
    return indent !== undefined && (indentOf(text, owner.span) ?? "").startsWith(indent);
  };
  for (const { span } of rule.clauses) {
    if (unindented(span)) {
      const fix = `indent it${rule.name ? "" : " above `because`"} to make it part of that rule, or give it its own \`rule NAME:\``;
      throw new PolicyError(`this clause follows rule ${name}, and is not indented`, span, fix);
    }
    if (!rule.name) {
      const fix = "move it above `because`, or give it its own `rule NAME:`";
      throw new PolicyError(`this clause follows the reason of rule ${name}, which ends that rule`, span, fix);
    }
  }
}
