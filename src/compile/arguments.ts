import { type Glob, joinGlob, literalOf } from "../policy/glob.ts";
import type { Span } from "../policy/policy.ts";
import type { Fact } from "./formula.ts";
import { VIEW } from "./layout.ts";
import type { Machine } from "./machine.ts";
import { type Flag, OptionSet, parseOptions } from "./options.ts";
import {
  ANY_BYTE,
  ANYTHING,
  argumentPieces,
  END,
  FOLDERS,
  globPieces,
  matchesWord,
  one,
  type Piece,
} from "./pieces.ts";
import { IDLE, ownOptions, wordsOf } from "./programs/known.ts";
import type { Program } from "./programs/program.ts";
import { tableGlobs } from "./table-globs.ts";
import type { Step, Tables } from "./tables.ts";

/** An argument pattern, as its alternatives. */
export interface Word {
  globs: Glob[];
  span?: Span;
}

/** Which operand a word must be. */
type Position = "first" | "second" | "any";

export const WHOLE: Piece[] = [ANYTHING, END];
export const OPTION: Piece[] = ["-", one(ANY_BYTE), ANYTHING, END];

export function isFlag(glob: Glob): boolean {
  return Boolean(literalOf(glob.slice(0, 1))?.startsWith("-")) && literalOf(glob) !== "-";
}

/** Makes the mode take `step` on an argument that matches one of the patterns. A later call outranks an earlier one. */
export function choose(tables: Tables, mode: Machine, patterns: Piece[][], step: Step): Machine {
  const emit = { step: tables.step(step), rank: mode.entries.length };
  for (const pieces of patterns) mode.add(pieces, emit);
  return mode;
}

/** The argument patterns that apply to one program of the table, or to all others, and the modes that find them. */
export class Arguments {
  private readonly operands: Record<Position, Machine>;
  /** The subcommand, where it is part of the program's name. */
  private readonly dispatched: Machine;
  /** Flags that count after `--` as well. */
  private readonly late: Flag[] = [];
  private readonly flags: Flag[] = [];
  private readonly facts = new Map<string, Fact>();
  private readonly chains = new Map<Fact | undefined, Map<string, Fact>>();
  /** The subcommands whose own arguments matter, with the flags that do. `""` stands for all without own options. */
  private readonly deep = new Map<string, Set<Fact>>();
  private readonly modes = new Map<string, Machine>();
  private readonly optionSets = new Map<string | undefined, OptionSet>();
  private readonly own: Map<string, string>;
  private moves: Fact | undefined;
  private unsureFact: Fact | undefined;
  private lateFlags: OptionSet | undefined;

  constructor(
    private readonly tables: Tables,
    readonly name = "",
    readonly program?: Program,
  ) {
    this.operands = { first: tables.machine(), second: tables.machine(), any: tables.machine() };
    this.dispatched = tables.machine();
    this.own = program ? ownOptions(program) : new Map();
  }

  /** The fact that an operand matched `word`, after the one that set `needs`. */
  word({ globs, span }: Word, position: Position, needs?: Fact): Fact {
    const chain = this.chains.get(needs) ?? new Map<string, Fact>();
    this.chains.set(needs, chain);
    return this.once(chain, position + JSON.stringify(globs), (fact) => {
      for (const glob of globs) {
        this.operands[position].add(argumentPieces(glob), { fact, needs }, span);
        if (position === "second" || needs || !this.program?.dispatches) continue;
        this.dispatched.add([FOLDERS, `${this.name}-`, ...globPieces(glob, "path"), END], { fact }, span);
      }
    });
  }

  /** The fact that some argument matched, in any order. */
  present({ globs, span }: Word): Fact {
    return this.once(this.facts, JSON.stringify(globs), (fact) => {
      for (const glob of globs) {
        if (isFlag(glob)) this.flags.push({ glob, fact, span });
        else this.operands.any.add(argumentPieces(glob), { fact }, span);
      }
    });
  }

  /** The fact that one of these flags, which do no work, was given. */
  idle(anywhere: string[], early: string[]): Fact {
    return this.once(this.facts, `idle ${anywhere} ${early}`, (fact) => {
      for (const name of early) this.flags.push({ glob: joinGlob(name), fact, early: true });
      for (const name of anywhere) {
        this.flags.push({ glob: joinGlob(name), fact });
        // What follows `--` goes to a test runner, to which a letter such as `-v` means something else.
        if (name.startsWith("--") || name === "-h") this.late.push({ glob: joinGlob(name), fact });
      }
    });
  }

  /** Some pattern reads past these subcommands, and tests these facts there. */
  looksPast(subcommands: Glob[], facts: Fact[]): void {
    const names = subcommands.flatMap((glob) => {
      const literal = literalOf(glob);
      if (literal !== undefined) return this.own.has(literal) ? literal : "";
      return ["", ...[...this.own.keys()].filter((name) => matchesWord(glob, name))];
    });
    for (const name of new Set(names)) {
      const wanted = this.deep.get(name) ?? new Set();
      this.deep.set(name, wanted);
      for (const fact of facts) wanted.add(fact);
    }
  }

  private once(known: Map<string, Fact>, key: string, add: (fact: Fact) => void): Fact {
    let fact = known.get(key);
    if (!fact) {
      fact = this.tables.viewFact();
      known.set(key, fact);
      add(fact);
    }
    return fact;
  }

  /** Fills in the mode that reads the program's own name, and all that follow from it. Call it last. */
  build(start: Machine): void {
    const { tables, program } = this;
    const position = program?.commands ? "first" : "any";
    choose(tables, start, [WHOLE], { machines: [], next: this.mode(undefined, position) });
    if (!program?.dispatches) return;
    const prefix: Piece[] = [FOLDERS, `${this.name}-`];
    const machines = [this.dispatched];
    choose(tables, start, [[...prefix, ...globPieces([{ kind: "star" }], "path"), END]], {
      machines,
      next: this.after(""),
    });
    for (const name of this.subcommands())
      choose(tables, start, [[...prefix, name, END]], { machines, next: this.after(name) });
  }

  private subcommands(): string[] {
    return [...this.deep.keys()].filter(Boolean);
  }

  private after(subcommand: string, literal = false): Machine | undefined {
    if (!this.deep.has(subcommand) && !this.program?.runs) return undefined;
    return this.mode(subcommand, this.operands.second.entries.length || this.program?.runs ? "second" : "any", literal);
  }

  /** `subcommand` is undefined before there is one, and empty for one without options of its own. */
  private optionsOf(subcommand: string | undefined): OptionSet {
    const { program } = this;
    const early = subcommand === undefined;
    const shared = early || !program?.strictOrder;
    const wanted = this.deep.get(subcommand ?? "");
    const flags = early ? this.flags : this.flags.filter((flag) => !flag.early && wanted?.has(flag.fact));
    const key = early || (!subcommand && shared && flags.length === this.flags.length) ? undefined : subcommand;
    let options = this.optionSets.get(key);
    if (!options) {
      const list = `${this.own.get(subcommand ?? "") ?? ""} ${shared ? (program?.options ?? "") : ""}`;
      const abbreviates = program?.abbreviates && !(early && program.strictOrder);
      options = new OptionSet(this.tables, parseOptions(list), { ...program, abbreviates });
      for (const flag of flags) options.addFlag(flag);
      if (shared) this.addMoves(options);
      this.optionSets.set(key, options);
    }
    return options;
  }

  /** The fact that an option changed the folder in which the program works. */
  moved(): Fact | false {
    if (!this.program?.moves) return false;
    this.moves ??= this.tables.viewFact();
    return this.moves;
  }

  /** The fact that the subcommand is uncertain, since an unknown option before it may or may not have taken a value. */
  unsure(): Fact | false {
    if (!this.program?.commands) return false;
    this.unsureFact ??= this.tables.viewFact();
    return this.unsureFact;
  }

  /**
   * Reads what follows an unknown option in every way at once: each operand as the subcommand, as a later word and as
   * an option's value, and each flag as any subcommand's. From the second such argument on, it sets `unsure`.
   */
  private afterUnknownOption(): Machine {
    const { tables, operands, program } = this;
    const sets = [...new Set([undefined, ...this.deep.keys()].map((subcommand) => this.optionsOf(subcommand)))];
    const asOperand = [...Object.values(operands), ...sets.flatMap(({ values }) => [...values.values()])];
    const [first, rest, marksUnsure] = [tables.machine(), tables.machine(), tables.machine()];
    marksUnsure.add(WHOLE, { fact: this.unsure() as Fact });
    const scripts = tableGlobs(program?.runs).map((glob) => [...globPieces(glob, "argument"), END]);
    for (const [mode, also] of [[first, []] as const, [rest, [marksUnsure]] as const]) {
      const machines = [...asOperand, ...also];
      choose(tables, mode, [WHOLE], { machines, next: rest });
      if (scripts.length) choose(tables, mode, scripts, { machines, next: rest, view: VIEW.script });
      choose(tables, mode, [OPTION], { machines: [...sets.map(({ machine }) => machine), ...also], next: rest });
    }
    return first;
  }

  /** The arguments before the subcommand that are known to leave the next one alone. */
  private complete(options: OptionSet): Piece[][] {
    const switches = tableGlobs(`${IDLE} -h ${this.program?.switches ?? ""}`).map((glob) => argumentPieces(glob));
    const listed = options.options.flatMap((option) =>
      options
        .starts(option)
        .map((start) => [...start, ...(option.value !== "none" && start.length > 1 ? WHOLE : [END])]),
    );
    return [["-", ANYTHING, "=", ...WHOLE], ...switches, ...listed];
  }

  private addMoves(options: OptionSet): void {
    const fact = this.moves;
    if (fact) for (const name of wordsOf(this.program?.moves)) options.addFlag({ glob: joinGlob(name), fact });
  }

  private mode(subcommand: string | undefined, position: Position, literal = false): Machine {
    const key = `${literal ? Boolean(subcommand) : subcommand} ${position} ${literal}`;
    const known = this.modes.get(key);
    if (known) return known;
    const mode = this.tables.machine();
    this.modes.set(key, mode);
    this.addOperands(mode, subcommand, position, literal);
    if (literal) return mode;

    const { tables, program } = this;
    const options = this.optionsOf(subcommand);
    // Of a program outside the table nothing is known, so a word may match an option too.
    const machines = program ? [options.machine] : [options.machine, this.operands.any];
    const early = position === "first";
    choose(tables, mode, [OPTION], { machines, next: early ? this.afterUnknownOption() : mode });
    if (early) choose(tables, mode, this.complete(options), { machines, next: mode });
    const skipped: Piece[][] = [];
    for (const option of options.options.filter(({ value }) => value === "needed")) {
      const [spellings, value] = [options.starts(option).map((start) => [...start, END]), options.values.get(option)];
      if (!value) skipped.push(...spellings);
      else
        choose(tables, mode, spellings, {
          machines,
          next: choose(tables, tables.machine(), [WHOLE], { machines: [value], next: mode }),
        });
    }
    if (skipped.length)
      choose(tables, mode, skipped, {
        machines,
        next: choose(tables, tables.machine(), [WHOLE], { machines: [], next: mode }),
      });
    return choose(tables, mode, [[`--${END}`]], { machines, next: this.mode(subcommand, position, true) });
  }

  private addOperands(mode: Machine, subcommand: string | undefined, position: Position, literal: boolean): void {
    const { tables, operands, program } = this;
    const machines = position === "any" ? [operands.any] : [operands[position], operands.any];
    if (literal && this.late.length) {
      if (!this.lateFlags) {
        this.lateFlags = new OptionSet(this.tables, [], { singleDash: true });
        for (const flag of this.late) this.lateFlags.addFlag(flag);
      }
      machines.push(this.lateFlags.machine);
    }
    const next = position === "first" ? this.after("", literal) : this.mode(subcommand, "any", literal);
    choose(tables, mode, [WHOLE], { machines, next });
    if (position === "any") return;
    const scripts = tableGlobs(program?.runs).map((glob) => [...globPieces(glob, "argument"), END]);
    if (scripts.length && !subcommand) choose(tables, mode, scripts, { machines, next, view: VIEW.script });
    if (position !== "first") return;
    for (const name of this.subcommands())
      choose(tables, mode, [[name + END]], { machines, next: this.after(name, literal) });
    for (const prefix of wordsOf(program?.prefixes)) {
      const patterns = tableGlobs(prefix.replace(/=$/, "")).map((glob) => argumentPieces(glob));
      const owned =
        prefix.endsWith("=") && choose(tables, tables.machine(), [WHOLE], { machines: [operands.any], next: mode });
      choose(tables, mode, patterns, { machines, next: owned || mode });
    }
  }
}
