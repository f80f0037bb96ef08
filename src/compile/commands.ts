import { type Glob, joinGlob, literalOf, parseGlob } from "../policy/glob.ts";
import type { Command, Pattern } from "../policy/policy.ts";
import { Arguments, isFlag, type Word } from "./arguments.ts";
import { hasFlag, isIdle, lacks } from "./flags.ts";
import { all, any, bit, builtIn, type Fact, type Formula, factsOf, not } from "./formula.ts";
import { interpreterMode } from "./interpreters.ts";
import type { Site } from "./layer.ts";
import { ACTION, DETAIL, MARK, TEST } from "./layout.ts";
import type { Machine } from "./machine.ts";
import { FAMILIES, type Family, familiesOf, lastName, splitDispatched } from "./names.ts";
import { addPaths, addPlace, anywhere, hasSlash, type Polarity, placesOf } from "./paths.ts";
import { argumentPieces, END, globPieces, matchesWord, one, utf8 } from "./pieces.ts";
import { INTERPRETERS, wordsOf } from "./programs/known.ts";
import { builtInPattern, tableGlobs } from "./table-globs.ts";
import type { Tables } from "./tables.ts";
import { matchWords, refuseFalseSubcommand } from "./words.ts";

/** How a command pattern is used. */
export interface Use {
  polarity: Polarity;
  /**
   * The program must be from outside the run, or with `installer` may also be installed by it. `refused` inverts that.
   */
  maker?: "outsider" | "installer";
  refused?: boolean;
  /** Holds once the run has made a module of the program's name, which `python -m` might run in its place. */
  shadowed?: Formula;
  /** The command must do work: `--help` does not match. */
  working?: boolean;
  /** For a term of a condition, the arguments of its clause's command. Its own words need not start at the subcommand. */
  beside?: string[];
  /** A program's calls to itself match too. */
  internal?: boolean;
  /** Its arguments are read as those of an unknown program, which spares compiling the program's options. */
  roughly?: boolean;
}

const CHAINED = bit(TEST.marks, MARK.caller, 0);
/** The work of looking one name or word up in the program table. */
const NAME_WORK = 8;
const INJECTING = ["LD_PRELOAD", "LD_AUDIT", "BASH_ENV"];

export function builtInCommand(program: string, ...args: string[]): Command {
  return { program: builtInPattern(program), args: args.map(builtInPattern), without: [], with: [], in: [] };
}

const wordOf = (pattern: Pattern): Word => ({ globs: parseGlob(pattern), span: pattern.span });

/** Compiles command patterns into the triggers of views. */
export class Commands {
  private readonly plain: Arguments;
  private readonly known = new Map<Family, { args: Arguments; fact: Fact }>();
  private readonly matches = new Map<string, Fact[]>();
  private readonly facts = new Map<string, Fact>();
  private readonly callers = new Map<string, Formula>();
  private readonly trusted: Fact;

  constructor(
    private readonly tables: Tables,
    private readonly site: Site,
    trusts: Pattern[],
  ) {
    this.plain = new Arguments(tables);
    this.trusted = tables.viewFact();
    for (const pattern of trusts) this.addProgram(pattern, "relaxes", this.trusted);
  }

  /** Sets `fact` when an exec matches the command. */
  on(command: Command, use: Use, fact: Fact): void {
    const lists = [[command.program], command.args, command.without, command.with, command.in];
    const key = JSON.stringify([lists.map((list) => list.map(({ value }) => value)), use]);
    this.tables.workload.spend(key.length >> 3);
    let sets = this.matches.get(key);
    if (!sets) {
      sets = [];
      this.matches.set(key, sets);
      this.compile(command, use, sets);
    }
    sets.push(fact);
  }

  private once(key: string, add: (fact: Fact) => void): Fact {
    let fact = this.facts.get(key);
    if (!fact) {
      fact = this.tables.viewFact();
      this.facts.set(key, fact);
      add(fact);
    }
    return fact;
  }

  private addProgram(pattern: Pattern, polarity: Polarity, fact: Fact): void {
    for (const glob of parseGlob(pattern)) {
      const literal = literalOf(glob);
      const aliases = literal ? familiesOf(glob).filter(({ literals }) => literals.includes(literal)) : [];
      const names = aliases.length ? aliases.flatMap(({ globs }) => globs) : [glob];
      const places = hasSlash(glob) ? placesOf(glob, this.site, polarity) : names.map(anywhere);
      for (const place of places) addPlace(this.tables.programs, place, fact, false, pattern);
    }
  }

  /** The view fact that the program's path matches. */
  program(pattern: Pattern, polarity: Polarity): Fact {
    const key = `program ${pattern.value.includes("/") ? polarity : ""} ${pattern.value}`;
    return this.once(key, (fact) => this.addProgram(pattern, polarity, fact));
  }

  private compile(written: Command, use: Use, sets: Fact[]): void {
    const [name, subcommand] = splitDispatched(written.program.value) ?? [];
    const { span } = written.program;
    const command =
      name && subcommand
        ? { ...written, program: { value: name, span }, args: [{ value: subcommand, span }, ...written.args] }
        : written;
    const program = this.program(command.program, use.polarity);
    const wants = (what: "wantsArguments" | "wantsFolder" | "wantsEnvironment"): void => {
      const wanted = builtIn(what);
      if (!program.also.some(({ number }) => number === wanted.number)) program.also.push(wanted);
    };
    if (command.in.length) wants("wantsFolder");
    if (command.with.length || command.in.length || use.maker) wants("wantsEnvironment");
    const shared = all(program, this.isReliable(use), ...command.with.map((pattern) => this.variable(pattern)));

    const names = use.roughly ? [] : parseGlob(command.program).map(lastName);
    this.tables.workload.spend(names.length * NAME_WORK, span);
    const families = [...new Set(names.flatMap(familiesOf))].filter((family) => family.program);
    const readers = families.map((family) => this.reader(family));
    for (const { args, fact } of readers) this.addTrigger(command, use, args, all(fact, shared), program, sets);
    const known = (glob: Glob): boolean =>
      literalOf(glob) !== undefined && familiesOf(glob).some(({ program }) => program);
    if (names.length && names.every(known)) return;
    if (command.args.length || command.without.length || use.working) wants("wantsArguments");
    this.addTrigger(command, use, this.plain, all(shared, ...readers.map(({ fact }) => not(fact))), program, sets);
  }

  private addTrigger(command: Command, use: Use, args: Arguments, shared: Formula, program: Fact, sets: Fact[]): void {
    const patterns = command.args.map(wordOf);
    const excluded = command.without.map(wordOf);
    const globs = [...patterns, ...excluded].reduce(
      (count, word) => count + word.globs.length,
      use.beside?.length ?? 0,
    );
    this.tables.workload.spend(globs * NAME_WORK, command.program.span);
    const wordsIn = (list: Word[]): Word[] => list.filter(({ globs }) => !globs.some(isFlag));
    const words = wordsIn(patterns);
    if (!use.beside && args.program && !parseGlob(command.program).some((glob) => literalOf(glob) === undefined))
      refuseFalseSubcommand(command, args.program);
    const said = matchWords(args, words, !use.beside, use.polarity === "relaxes");
    const flags = patterns.filter((each) => !words.includes(each)).map((each) => hasFlag(args, each));
    const absent = excluded.map((word) => lacks(args, word, use.polarity));
    if (use.working) absent.push(not(isIdle(args, patterns)));
    const options = all(...flags, ...absent);
    const unsure = patterns.length + excluded.length > 0 && args.unsure();
    const restricts = use.polarity === "restricts";
    if (said.deep || flags.length || absent.length || (command.in.length && !args.program?.strictOrder)) {
      const beside = use.beside?.map(builtInPattern).map(wordOf);
      const { subcommands } = beside ? matchWords(args, wordsIn(beside), true, false) : said;
      args.looksPast(subcommands, factsOf(options));
    }
    const condition = all(
      shared,
      said.facts.length ? any(...said.facts) : true,
      ...flags,
      restricts ? any(unsure, all(...absent)) : all(not(unsure), ...absent),
      this.folder(command.in, use.polarity, args),
      use.internal ? true : not(this.internalCall(args, said.subcommands)),
    );
    const trigger = this.tables.viewTrigger(condition, sets);
    // To save work, the trigger is tried only once its most selective fact is set: the words, or else the program.
    for (const anchor of args.program && said.facts.length ? said.facts : [program]) anchor.also.push(trigger);
  }

  private reader(family: Family): { args: Arguments; fact: Fact } {
    let reader = this.known.get(family);
    if (!reader) {
      reader = { args: new Arguments(this.tables, family.name, family.program), fact: this.tables.viewFact() };
      for (const glob of family.globs) addPlace(this.tables.programs, anywhere(glob), reader.fact, false);
      this.known.set(family, reader);
    }
    return reader;
  }

  /** Whether the view may be relied on for this use. */
  private isReliable({ polarity, maker, refused, shadowed }: Use): Formula {
    // The script that `env` hands to its interpreter was judged when the chain began.
    if (!maker) return polarity === "restricts" ? not(all(builtIn("weak"), CHAINED)) : true;
    const clean = all(not(builtIn("forged")), maker === "installer" || not(builtIn("installed")), not(this.injected()));
    // The view of a module is a path straight below the root.
    const faked = shadowed ? all(shadowed, this.program(builtInPattern("/*"), "relaxes")) : false;
    const genuine = any(this.trusted, all(clean, not(faked)));
    return all(not(builtIn("weak")), refused ? not(genuine) : genuine);
  }

  private variable(pattern: Pattern): Fact {
    return this.once(`with ${pattern.value}`, (fact) => {
      for (const glob of parseGlob(pattern)) this.tables.environment.add(argumentPieces(glob), { fact }, pattern.span);
    });
  }

  /** The environment loads code into the program, with a value that it did not have at launch. */
  private injected(): Fact {
    return this.once("injected", (fact) => {
      for (const name of INJECTING) {
        const value = utf8(this.site.environment[name] ?? "") + END;
        for (let at = 0; at < value.length; at++) {
          const byte = value.charCodeAt(at);
          const others = String.fromCharCode(at ? 0 : 1, Math.max(byte - 1, 0), byte + 1, 0xff).slice(byte ? 0 : 2);
          this.tables.environment.add([`${name}=${value.slice(0, at)}`, one(others)], { fact });
        }
      }
    });
  }

  private folder(patterns: Pattern[], polarity: Polarity, args: Arguments): Formula {
    if (!patterns.length) return true;
    const key = `in ${polarity} ${JSON.stringify(patterns.map(({ value }) => value))}`;
    const inside = this.once(key, (fact) => addPaths(this.tables.folders, patterns, this.site, polarity, fact));
    const variables = wordsOf(args.program?.movedBy).map((name) => this.variable(builtInPattern(`${name}=?*`)));
    const moved = any(args.moved(), ...variables);
    return polarity === "restricts" ? any(inside, moved) : all(inside, not(moved));
  }

  /** The program was started by itself, as a step of a command that has been judged already. */
  private internalCall(args: Arguments, subcommands: Glob[]): Formula {
    const calls = Object.entries(args.program?.internal ?? {}).flatMap(([caller, called]) => {
      const globs = wordsOf(called)
        .filter((name) => subcommands.some((glob) => matchesWord(glob, name)))
        .map((name) => joinGlob(name));
      return globs.length ? [all(this.caller(args.name, caller), args.word({ globs }, "first"))] : [];
    });
    return any(...calls);
  }

  /** The process itself runs the program, and the run did not write that. */
  isRunning(program: string): Formula {
    return this.caller(program);
  }

  private caller(program: string, ...subcommand: string[]): Formula {
    const key = `${program} ${subcommand}`;
    let test = this.callers.get(key);
    if (!test) {
      const number = this.callers.size + 1;
      test = bit(TEST.marks, MARK.caller, number);
      this.callers.set(key, test);
      const mark = this.tables.trigger(true, ACTION.mark, MARK.caller * 32 + number, DETAIL.relaxes);
      this.on(
        builtInCommand(program, ...subcommand),
        { polarity: "relaxes", maker: "installer", internal: true },
        mark,
      );
    }
    return test;
  }

  /** Adds what every command pattern relies on. Call it last. */
  finish(): void {
    const { tables } = this;
    if (!this.matches.size) return;
    const chains = [builtIn("chains"), tables.trigger(true, ACTION.mark, MARK.caller * 32)];
    this.program(builtInPattern("env"), "restricts").also.push(tables.viewTrigger(builtIn("interpreter"), chains));
    const genuine = all(CHAINED, not(builtIn("weak")), any(this.trusted, not(builtIn("forged"))));
    tables.programs.add(["/"], { fact: tables.viewTrigger(genuine, [builtIn("resumes")]) });

    const start = (names: Glob[], next: Machine): void => {
      const emit = { step: tables.step({ machines: [], next }), rank: 0 };
      for (const name of names) tables.programs.add([...globPieces(anywhere(name).glob, "path"), END], emit);
    };
    for (const family of FAMILIES) if (family.program?.runs) this.reader(family);
    for (const interpreter of INTERPRETERS) start(tableGlobs(interpreter.names), interpreterMode(tables, interpreter));
    for (const [{ globs }, { args }] of this.known) {
      const mode = tables.machine();
      args.build(mode);
      start(globs, mode);
    }
    this.plain.build(tables.plainMode);
  }
}
