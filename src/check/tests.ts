import type { Layer, Site } from "../compile/layer.ts";
import { approvalSlotOf } from "../compile/layer.ts";
import { ClauseState } from "../evaluate/clause-state.ts";
import { Monitor, type Process } from "../evaluate/monitor.ts";
import type { Ask, Exec, Firing, Operation } from "../evaluate/operation.ts";
import { toBytes } from "../evaluate/operation.ts";
import { requestFirings } from "../evaluate/requests.ts";
import type { Snapshot } from "../evaluate/snapshot.ts";
import { supposedFiring } from "../evaluate/supposed.ts";
import { hookFirings, type ToolUse } from "../evaluate/tool-calls.ts";
import { invokedAs } from "../evaluate/whole-command.ts";
import { isChangeClause } from "../policy/change-terms.ts";
import type { Diagnostic } from "../policy/format-error.ts";
import { unescapeGlob } from "../policy/glob.ts";
import { placeOf } from "../policy/lines.ts";
import type {
  ChangeStep,
  Command,
  Effect,
  Happened,
  Pattern,
  RequestEvent,
  Rule,
  Span,
  Step,
  Test,
} from "../policy/policy.ts";
import { listOf } from "../policy/suggest.ts";
import { fileOperation, literalEndpoint, locate, namedCommand } from "../project/literal.ts";
import { changeMadeBy, TestChanges } from "./test-changes.ts";

export interface TestResult {
  name: string;
  span: Span;
  /** The first step that did not go as it says. */
  failure?: Diagnostic;
  /** Steps that were denied and do not say so, and which therefore never happened. */
  warnings: Diagnostic[];
}

interface Outcome {
  effect: Effect | "allow";
  rules: Rule[];
  denied: boolean;
}

/** Sees what fires on each operation of a test. */
type Observer = (firings: Firing[], snapshot: Snapshot) => void;

const STRENGTH = ["allow", "notify", "block", "kill"] as const;

/** Runs a policy's `test` blocks through the evaluator, each in a run of its own. Nothing is executed or read. */
export function runTests(layer: Layer, site: Site, observe?: Observer): TestResult[] {
  return layer.policy.tests.map((test) => new TestRun(layer, site, observe).run(test));
}

class TestRun {
  private readonly monitor: Monitor;
  private readonly launched: Process;
  private process: Process;
  private readonly changes: TestChanges;
  /** The rules with an approval that a commit, a push or an examined clause may still use. */
  private readonly approved: string[] = [];
  /** The files that steps wrote: as programs, they relax nothing. */
  private readonly written = new Set<string | undefined>();

  constructor(
    private readonly layer: Layer,
    private readonly site: Site,
    private readonly observe?: Observer,
  ) {
    this.monitor = new Monitor([layer]);
    this.launched = this.monitor.launch();
    this.process = this.launched;
    this.changes = new TestChanges(site);
  }

  run({ name, steps, span }: Test): TestResult {
    const warnings: Diagnostic[] = [];
    for (const step of steps) {
      const outcomes = this.perform(step);
      const wrong = step.expect && outcomes.find(({ effect }) => effect !== step.expect);
      if (wrong) return { name, span, warnings, failure: this.failure(name, step, wrong) };
      const denied = step.expect ? undefined : outcomes.find((outcome) => outcome.denied);
      if (!denied) continue;
      const message = `this step is denied by ${namesOf(denied.rules)}, so it does not happen`;
      warnings.push({ message, span: step.span, suggestion: `add \`=> ${denied.effect}\` if that is meant` });
    }
    return { name, span, warnings };
  }

  private failure(test: string, { expect, span }: Step, { effect, rules }: Outcome): Diagnostic {
    const cause = rules.length > 0 ? `from ${namesOf(rules)}` : "as no rule fired";
    const message = `test "${test}" failed: expected ${expect}, got ${effect} ${cause}`;
    const exempt = effect === "allow" && this.process === this.launched && this.mentionsHarness();
    const hint = 'this step runs in the agent itself, which has HARNESS: put `exec "PROGRAM"` before it for a tool';
    return { message, span, suggestion: exempt ? hint : undefined };
  }

  private mentionsHarness(): boolean {
    return Object.values(this.layer.policy.texts).some((text) => text.includes("not HARNESS"));
  }

  private perform({ action }: Step): Outcome[] {
    if ("finish" in action) return [this.judgeHook()];
    if ("tool" in action) {
      const [names, entries] = [action.tool.names.include, action.tool.with].map((list) =>
        list.map(({ value }) => unescapeGlob(value)),
      );
      return (names ?? []).map((name) => this.judgeHook({ names: [name], entries: entries ?? [] }));
    }
    if ("request" in action) return this.request(action.request);
    if ("event" in action) return this.happen(action);
    if ("change" in action) return [this.outcomeOf(this.judgeChange(this.process, action))];
    this.approved.push(action.approve);
    const slot = approvalSlotOf(this.layer, action.approve);
    if (slot >= 0) this.monitor.approve(this.layer.id, slot, { once: true });
    return [{ effect: "allow", rules: [], denied: false }];
  }

  private happen({ event, exits, lines = [] }: Happened & { lines?: string[] }): Outcome[] {
    if (event.op === "exec") return [this.exec(event.command, exits)];
    const { op } = event;
    return event.patterns.include.map((name) => {
      if (op === "signal") return this.attempt(this.process, { op, name: toBytes(unescapeGlob(name.value)) });
      if (op === "connect" || op === "recv") {
        const endpoint = literalEndpoint(this.endpointOf(name), this.monitor);
        return this.attempt(this.process, { op: "network", endpoint, connect: op === "connect", recv: op === "recv" });
      }
      const outcome = this.attempt(this.process, fileOperation(op, this.pathOf(name), name.value.endsWith("/")));
      if (op !== "read" && !outcome.denied) this.changes.write(toBytes(this.pathOf(name)), lines);
      return outcome;
    });
  }

  private exec(command: Command, exits: number | undefined): Outcome {
    const child = this.monitor.fork(this.process);
    const operation = this.operationOf(command);
    const invoked = invokedAs(operation.argv, operation.environment(), operation.cwd);
    const step = changeMadeBy(invoked, this.site);
    const outcome = this.attempt(child, operation, () => (step ? this.judgeChange(child, step, true) : []));
    for (const { topic: index } of outcome.denied || exits === undefined ? [] : this.monitor.asksAtExit(child)) {
      const topic = this.layer.topics[index];
      if (topic?.kind === "pass") this.changes.end(topic.term, invoked, exits ?? 1);
    }
    if (outcome.denied || exits !== undefined) this.monitor.exit(child, exits ?? 1);
    else this.process = child;
    return outcome;
  }

  private operationOf({ program, args, with: entries, in: [folder] }: Command): Exec {
    const cwd = folder ? this.pathOf(folder) : this.site.root;
    const pairs = entries.map(({ value }) => unescapeGlob(value).split(/=(.*)/s, 2));
    const name = program.value.includes("/") ? this.pathOf(program) : unescapeGlob(program.value);
    const argv = [name, ...args.map(({ value }) => unescapeGlob(value))];
    const exec = namedCommand(argv, { cwd, environment: Object.fromEntries(pairs) });
    return this.written.has(exec.program.resolved) ? { ...exec, origin: "forged" } : exec;
  }

  /** Judges a tool call, or without one the end of the turn. */
  private judgeHook(use?: ToolUse): Outcome {
    const { firings } = this.monitor.judge(this.process, { op: "finish" });
    const onContent = use ? [] : this.judgeChange(this.process);
    return this.outcomeOf([...hookFirings(firings, () => this.layer, use), ...onContent]);
  }

  /** Judges a commit or a push, or without a step what the turn leaves behind. */
  private judgeChange(process: Process, step?: ChangeStep, vague = false): Firing[] {
    const { layer, changes } = this;
    const op = step?.change ?? "finish";
    const snapshot = this.monitor.snapshot(process);
    const firings = layer.clauses.flatMap((clause) => {
      if (clause.clause.event.op !== op || !isChangeClause(clause.clause)) return [];
      const judging = new ClauseState({ clause, layer, snapshot, layerOf: () => layer }).judge({ op, target: "" });
      let next = judging.next();
      while (!next.done) next = judging.next(changes.find(next.value, step, vague));
      return next.value && !this.spendsApproval(next.value) ? next.value : [];
    });
    if (step && !firings.some(({ denies }) => denies)) changes.apply(step);
    return firings;
  }

  private request({ methods: [given], targets }: RequestEvent): Outcome[] {
    return targets.include.map(({ value }) => {
      const [, host = "", path = "", query] = /^([^/]*)(.*?)(#query)?$/s.exec(unescapeGlob(value)) ?? [];
      const reading = { method: given?.value.toUpperCase() ?? "", path, isQuery: Boolean(query) };
      const firings = requestFirings([this.layer], this.monitor.snapshot(this.process), host, [reading]);
      return this.outcomeOf(firings.filter((firing) => !this.spendsApproval(firing)));
    });
  }

  /** `effects` judges what the operation goes on to do. */
  private attempt(process: Process, operation: Operation, effects: () => Firing[] = () => []): Outcome {
    const verdict = this.monitor.judge(process, operation);
    const firings = [...verdict.firings, ...(verdict.denied ? [] : this.examine(verdict.asks))];
    const denied = firings.some(({ denies }) => denies);
    if (!denied) this.monitor.commit(verdict);
    if (!denied && operation.op === "open" && operation.write) this.written.add(operation.file.path);
    if (!denied && operation.op === "unlink" && operation.file.id) this.monitor.forget(operation.file.id);
    return this.outcomeOf(denied ? firings : [...firings, ...effects()]);
  }

  private outcomeOf(firings: Firing[]): Outcome {
    this.observe?.(firings, this.monitor.snapshot(this.process));
    const denied = firings.some(({ denies }) => denies);
    const effect = STRENGTH.findLast((each) => firings.some((firing) => firing.effect === each)) ?? "allow";
    const rules = firings.flatMap(({ clause }) => this.layer.clauses[clause]?.rule ?? []);
    return { effect, rules: [...new Set(rules)], denied };
  }

  /** A test has no files to examine, so `loses-work` and `sets-program` hold. */
  private examine(asks: Ask[]): Firing[] {
    return asks
      .flatMap((ask) => supposedFiring(ask, this.layer) ?? [])
      .filter((firing) => !this.spendsApproval(firing));
  }

  private spendsApproval({ clause, approvable }: Firing): boolean {
    const at = approvable ? this.approved.indexOf(this.layer.clauses[clause]?.rule.name ?? "") : -1;
    return at >= 0 && this.approved.splice(at, 1).length > 0;
  }

  private pathOf({ value }: Pick<Pattern, "value">): string {
    return locate(unescapeGlob(value), this.site);
  }

  private endpointOf({ value }: Pattern): string {
    const socket = /^unix:([^@].*)/s.exec(value)?.[1];
    return socket ? `unix:${this.pathOf({ value: socket })}` : value;
  }
}

function namesOf(rules: Rule[]): string {
  const names = rules
    .slice(0, 5)
    .map(({ name, span }) => (name === placeOf(span) ? `the rule at ${name}` : `rule ${name}`));
  return listOf(rules.length > names.length ? [...names, "others"] : names, "and");
}
