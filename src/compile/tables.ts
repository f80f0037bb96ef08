import { PolicyError } from "../policy/error.ts";
import { LIMITS } from "../policy/limits.ts";
import type { Span } from "../policy/policy.ts";
import { type Effort, writeEmits } from "./automaton.ts";
import { Fact, type Formula, writeFormula } from "./formula.ts";
import { ACTION, HEADER, TABLE_MAGIC, TRIGGER, VIEW } from "./layout.ts";
import { Machine } from "./machine.ts";
import type { ObservedTopic, Topic } from "./topics.ts";
import { Workload } from "./workload.ts";
import { Writer } from "./writer.ts";

export class Trigger extends Fact {
  constructor(
    readonly condition: Formula,
    readonly action: number,
    /** For a view's trigger, the facts that it sets. */
    readonly argument: number | Fact[],
    readonly detail: number,
  ) {
    super();
  }
}

export interface Step {
  machines: Machine[];
  next?: Machine;
  view?: number;
}

const NAMED_MACHINES = ["files", "programs", "folders", "environment", "addresses", "names", "sockets"] as const;

/** A layer's tables while they are being gathered. `write` numbers the facts and lays everything out. */
export class Tables {
  readonly workload = new Workload(() => this.current);
  readonly files = new Machine(this.workload, true);
  readonly programs = this.machine();
  readonly folders = this.machine();
  readonly environment = this.machine();
  readonly addresses = this.machine();
  readonly names = this.machine();
  readonly sockets = this.machine();
  readonly plainMode = this.machine();
  readonly finish: Fact[] = [];
  readonly imports = new Set<number>();
  readonly ports = new Set<number>();
  readonly topics: (Topic | ObservedTopic)[] = [];
  uses = 0;
  fileLabels = 0n;
  streamLabels = 0n;
  /** The declaration being compiled, which is blamed if the facts run out. */
  current: Span | undefined;
  private readonly steps: Step[] = [];
  private readonly triggers: Trigger[] = [];
  private readonly facts: Fact[] = [];
  private readonly viewTriggers: Trigger[] = [];
  private readonly viewFacts: Fact[] = [];
  /** Room for word 0, and for rounding each region up to a word. */
  private count = 5 * 32;

  machine(): Machine {
    return new Machine(this.workload);
  }

  fact(): Fact {
    return this.enrol(this.facts, new Fact());
  }

  viewFact(): Fact {
    return this.enrol(this.viewFacts, new Fact());
  }

  trigger(condition: Formula, action: number, argument: number, detail = 0): Trigger {
    return this.enrol(this.triggers, new Trigger(condition, action, argument, detail));
  }

  /** A trigger that puts a question to the supervisor. */
  ask(condition: Formula, topic: Topic | ObservedTopic, detail = 0): Trigger {
    return this.trigger(condition, ACTION.ask, this.topics.push(topic) - 1, detail);
  }

  /** `sets` may grow until the tables are written. */
  viewTrigger(condition: Formula, sets: Fact[]): Trigger {
    return this.enrol(this.viewTriggers, new Trigger(condition, ACTION.emit, sets, 0));
  }

  /** Returns the step's number. */
  step(step: Step): number {
    if (this.steps.length >= LIMITS.facts) throw this.tooLarge();
    return this.steps.push(step);
  }

  private enrol<Kind extends Fact>(region: Kind[], fact: Kind): Kind {
    if (++this.count > LIMITS.facts) throw this.tooLarge();
    region.push(fact);
    return fact;
  }

  private tooLarge(): PolicyError {
    const message = `from here on the policy tests more than ${LIMITS.facts} different things`;
    return new PolicyError(message, this.current, "join rules that differ only in a pattern");
  }

  write(): Uint32Array {
    const writer = new Writer();
    const effort: Effort = { spent: 0 };
    const set = (offset: number, value: number): void => {
      writer.words[offset] = value;
    };
    const machine = (...parts: Machine[]): number => writer.list(parts.flatMap((part) => part.write(writer, effort)));
    const emits = (facts: Fact[]): number =>
      writeEmits(
        writer,
        facts.map((fact) => ({ fact })),
      );
    writer.reserve(HEADER.size + 1 + this.steps.length);

    this.triggers.sort((a, b) => a.action - b.action);
    let word = 1;
    [this.triggers, this.facts, this.viewTriggers, this.viewFacts].forEach((region, index) => {
      for (const [at, fact] of region.entries()) fact.number = word * 32 + at;
      word += Math.ceil(region.length / 32);
      set(HEADER.triggerEnd + index, word);
    });

    const table = writer.reserve(((writer.words[HEADER.viewTriggerEnd] as number) - 1) * 32 * TRIGGER.size);
    for (const { number, condition, action, argument, detail } of [...this.triggers, ...this.viewTriggers]) {
      const record = [
        writeFormula(writer, condition),
        action,
        Array.isArray(argument) ? emits(argument) : argument,
        detail,
      ];
      writer.words.set(record, table + (number - 32) * TRIGGER.size);
    }
    for (const name of NAMED_MACHINES) set(HEADER[name], machine(this[name]));
    this.steps.forEach(({ machines, next, view = VIEW.none }, at) => {
      set(HEADER.size + 1 + at, writer.record([machine(...machines), next ? machine(next) : 0, view]));
    });
    set(HEADER.plainMode, machine(this.plainMode));
    set(HEADER.finish, emits(this.finish));
    set(HEADER.imports, writer.list([...this.imports]));
    set(HEADER.ports, writer.list([...this.ports]));
    writer.words.set(new Uint32Array(BigUint64Array.of(this.fileLabels, this.streamLabels).buffer), HEADER.fileLabels);
    writer.words.set([TABLE_MAGIC, writer.length, this.uses, table], HEADER.magic);
    return writer.words.slice(0, writer.length);
  }
}
