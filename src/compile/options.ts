import { type Glob, joinGlob, literalOf } from "../policy/glob.ts";
import type { Span } from "../policy/policy.ts";
import type { Fact } from "./formula.ts";
import type { Machine } from "./machine.ts";
import { argumentPieces, END, globPieces, matchesWord, oneOf, type Piece } from "./pieces.ts";
import { wordsOf } from "./programs/known.ts";
import type { Program } from "./programs/program.ts";
import type { Tables } from "./tables.ts";

export interface Option {
  spellings: string[];
  value: "none" | "needed" | "attached";
}

/** A flag pattern, and the fact that it sets. */
export interface Flag {
  glob: Glob;
  fact: Fact;
  span?: Span;
  /** It counts only before the subcommand. */
  early?: boolean;
}

type Style = Pick<Program, "abbreviates" | "singleDash" | "shorthands">;

const LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/** Where two entries share a spelling, the first one has it. */
export function parseOptions(list: string): Option[] {
  const taken = new Set<string>();
  return wordsOf(list).map((entry) => {
    const value = entry.endsWith("=") ? "needed" : entry.endsWith("?") ? "attached" : "none";
    const spellings = (value === "none" ? entry : entry.slice(0, -1)).split("|");
    return { spellings: spellings.filter((name) => !taken.has(name) && taken.add(name)), value };
  });
}

/** Every option that the program has, in any of its subcommands. */
export function allOptions({ options, commands = {} }: Program): Option[] {
  return [options, ...Object.values(commands)].flatMap(parseOptions);
}

/** The options that a program reads at one point of its command line, and every way to spell them. */
export class OptionSet {
  /** Takes facts from an argument that starts with `-`. */
  readonly machine: Machine;
  /** Takes facts from an option's value, where that is an argument of its own. */
  readonly values = new Map<Option, Machine>();
  /** A dash and the letters that may come before another in one argument. */
  private readonly cluster: Piece[];
  private readonly names: Set<string>;
  /** The option that each abbreviation of a long name stands for, or nothing where several start that way. */
  private readonly abbreviations = new Map<string, Option | undefined>();

  constructor(
    private readonly tables: Tables,
    readonly options: Option[],
    private readonly style: Style,
  ) {
    this.machine = tables.machine();
    this.names = new Set(options.flatMap((option) => option.spellings));
    let letters = LETTERS;
    for (const option of options) {
      for (const name of option.spellings) {
        if (option.value !== "none" && name.length === 2) letters = letters.replace(name.charAt(1), "");
        for (const cut of this.abbreviationsOf(name)) {
          this.abbreviations.set(
            cut,
            this.abbreviations.has(cut) && this.abbreviations.get(cut) !== option ? undefined : option,
          );
        }
      }
    }
    this.cluster = ["-", { loop: oneOf(letters) }];
  }

  /** The abbreviations of a long name, less any that is another option's whole name. */
  private abbreviationsOf(name: string): string[] {
    const abbreviations: string[] = [];
    for (let end = 3; this.style.abbreviates && name.startsWith("--") && end < name.length; end++) {
      if (!this.names.has(name.slice(0, end))) abbreviations.push(name.slice(0, end));
    }
    return abbreviations;
  }

  private isShort(name: string): boolean {
    return !this.style.singleDash && /^-[^-]$/.test(name);
  }

  /** The ways to write a long name. The program refuses or ignores an ambiguous abbreviation. */
  private longForms(name: string): string[] {
    if (this.style.singleDash) return ["-", "--"].map((dashes) => dashes + name.replace(/^--?/, ""));
    const listed = this.names.has(name);
    return [
      name,
      ...this.abbreviationsOf(name).filter((cut) =>
        listed ? this.abbreviations.get(cut) : !this.abbreviations.has(cut),
      ),
    ];
  }

  /** The starts of the arguments that give this option. */
  starts(option: Option): Piece[][] {
    return option.spellings.flatMap((name) =>
      this.isShort(name) ? [[...this.cluster, name.slice(1)]] : this.longForms(name).map((form) => [form]),
    );
  }

  addFlag({ glob, fact, span }: Flag): void {
    const add = (pieces: Piece[]): void => this.machine.add(pieces, { fact }, span);
    const [name, value] = splitAtEquals(glob);
    const literal = literalOf(name);
    const meant = this.options.filter((option) => option.spellings.some((spelling) => matchesWord(name, spelling)));
    add(argumentPieces(glob));
    if (value) {
      for (const option of meant) this.addValue(option, value, fact, span);
      return;
    }
    const [dash, letter] = glob;
    if (literal === undefined) add([...globPieces(glob, "argument"), "="]);
    if (glob.length === 2 && letter?.kind === "set" && dash && literalOf([dash]) === "-" && !this.style.singleDash) {
      add([...this.cluster, ...globPieces([letter], "argument")]);
    }
    const spellings = new Set([
      ...meant.flatMap((option) => option.spellings),
      ...(literal && literal !== "--" ? [literal] : []),
    ]);
    for (const [short, parts] of Object.entries(this.style.shorthands ?? {})) {
      if (this.names.has(short) && parts.some((part) => spellings.has(part))) spellings.add(short);
    }
    for (const spelling of spellings) {
      if (this.isShort(spelling)) add([...this.cluster, ...globPieces(joinGlob(spelling.slice(1)), "argument")]);
      else
        for (const form of this.longForms(spelling))
          for (const last of [END, "="]) add([...globPieces(joinGlob(form), "argument"), last]);
    }
  }

  private addValue(option: Option, value: Glob, fact: Fact, span?: Span): void {
    for (const start of this.starts(option)) {
      const joints = start.length > 1 ? ["", "="] : ["="];
      for (const joint of joints) this.machine.add(argumentPieces(value, [...start, joint]), { fact }, span);
    }
    if (option.value !== "needed") return;
    const machine = this.values.get(option) ?? this.tables.machine();
    this.values.set(option, machine);
    machine.add(argumentPieces(value), { fact }, span);
  }
}

export function splitAtEquals(glob: Glob): [name: Glob, value?: Glob] {
  const at = glob.findIndex((element) => element.kind === "text" && element.text.includes("="));
  const element = glob[at];
  if (element?.kind !== "text") return [glob];
  const equals = element.text.indexOf("=");
  return [
    joinGlob(glob.slice(0, at), element.text.slice(0, equals)),
    joinGlob(element.text.slice(equals + 1), glob.slice(at + 1)),
  ];
}
