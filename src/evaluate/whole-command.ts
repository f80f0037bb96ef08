/** Tells whether a command that the tables matched is the whole of what `passed` names, and not a part of it. */

import { posix } from "node:path";
import { type Option, parseOptions } from "../compile/options.ts";
import { matchesWord } from "../compile/pieces.ts";
import { PROGRAMS, wordsOf } from "../compile/programs/known.ts";
import { RUNNERS, type Runner, type TestFiles } from "../compile/programs/runners.ts";
import { tableGlobs } from "../compile/table-globs.ts";
import { type Glob, parseGlob, unescapeGlob } from "../policy/glob.ts";
import type { Command } from "../policy/policy.ts";
import { type Bytes, fromBytes } from "./operation.ts";

type Variables = Record<string, string | undefined>;

export interface Invoked {
  argv: string[];
  environment: Variables;
  cwd: string;
}

export function invokedAs(argv: Bytes[], environment: Bytes[], cwd: Bytes): Invoked {
  const entries = environment.map((entry) => fromBytes(entry).split(/=(.*)/s, 2));
  return { argv: argv.map(fromBytes), environment: Object.fromEntries(entries), cwd: fromBytes(cwd) };
}

export interface CommandExtent {
  /** The folder that it works in. */
  folder: string;
  /** The first argument or variable that may make it check less. */
  extra?: string;
  /** It goes up from `folder` to the nearest one that has one of these names. */
  climbsTo?: string[];
  testFiles?: TestFiles;
}

const matchesAny = (globs: Glob[], word: string): boolean => globs.some((glob) => matchesWord(glob, word));

/** Takes a command's arguments one by one. */
class ArgumentReader {
  private readonly options: Option[];
  private readonly words: string[];
  private readonly moves: string[];
  private readonly singleDash: boolean;

  constructor(runners: Runner[]) {
    const joined = (field: "options" | "words" | "moves"): string =>
      runners.map((runner) => runner[field] ?? "").join(" ");
    // The runner that stands last is the most particular, and so decides what a spelling means.
    this.options = parseOptions(wordsOf(joined("options")).reverse().join(" "));
    this.words = wordsOf(joined("words"));
    this.moves = wordsOf(joined("moves"));
    this.singleDash = runners.some(({ singleDash }) => singleDash);
  }

  /** `isWanted` takes the arguments that the policy itself names. */
  read(args: string[], cwd: string, isWanted: (word: string) => boolean = () => false): CommandExtent {
    const reading: CommandExtent = { folder: cwd };
    const rest = [...args];
    for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
      if (isWanted(word) || this.words.includes(word)) continue;
      if (this.words.includes(`${word}=${rest[0]}`)) rest.shift();
      else if (this.moves.includes(word.split("=")[0] as string)) {
        reading.folder = posix.resolve(reading.folder, /=(.*)/s.exec(word)?.[1] ?? rest.shift() ?? "");
      } else if (!this.takeOption(word, rest)) reading.extra ??= word;
    }
    return reading;
  }

  private takeOption(word: string, rest: string[]): boolean {
    const long = word.startsWith("--") || this.singleDash;
    const end = long ? `${word}=`.indexOf("=") : 2;
    const [name, attached] = [word.slice(0, end), word.slice(end)];
    const option = this.options.find(({ spellings }) => spellings.includes(name));
    if (!option) return false;
    if (option.value === "none") return !attached || (!long && this.takeOption(`-${attached}`, rest));
    if (!attached && (option.value === "needed" || /^\d+$/.test(rest[0] ?? ""))) rest.shift();
    return true;
  }
}

/** Takes each of the command's own arguments once, under any of its names. */
function wantedBy({ args }: Command, name: string): (word: string) => boolean {
  const program = Object.hasOwn(PROGRAMS, name) ? PROGRAMS[name] : undefined;
  const lines = (program?.synonyms ?? []).map((line) => line.split(/, */));
  const wanted = args.map(parseGlob);
  if (program?.scripts && !wanted.some((globs) => matchesAny(globs, "run"))) wanted.push(tableGlobs("run"));
  return (word) => {
    const names = lines.find((line) => line.includes(word)) ?? [word];
    const at = wanted.findIndex((globs) => names.some((each) => matchesAny(globs, each)));
    return at >= 0 && wanted.splice(at, 1).length > 0;
  };
}

/** The arguments of the program itself. For `python -m pytest`, those of the interpreter join them. */
function argumentsOf([first = "", ...args]: string[], name: string): { args: string[]; interpreter: string[] } {
  const at = args.findIndex((word) => word.startsWith("-m"));
  if (!posix.basename(first).startsWith("python") || name.startsWith("python") || at < 0)
    return { args, interpreter: [] };
  return { args: args.toSpliced(at, args[at] === "-m" ? 2 : 1), interpreter: ["python"] };
}

/** `atLaunch` is the environment that the person gave the run, whose variables are theirs to choose. */
export function readCommand(command: Command, { argv, environment, cwd }: Invoked, atLaunch: Variables): CommandExtent {
  const named = [command.program, ...command.args].map(({ value }) => posix.basename(unescapeGlob(value)));
  const [name = ""] = named;
  const { args, interpreter } = argumentsOf(argv, name);
  const words = [...named, ...interpreter, posix.basename(argv[0] ?? "")];
  const runners = RUNNERS.filter(({ names }) => words.some((word) => matchesAny(tableGlobs(names), word)));
  const reader = new ArgumentReader(runners);
  const reading = reader.read(args, cwd, wantedBy(command, name));
  const climbs = runners.find(({ names, climbs }) => climbs && wordsOf(names).includes(name))?.climbs;
  if (climbs && reading.folder === cwd && wordsOf(climbs.subcommands).includes(named[1] ?? ""))
    reading.climbsTo = wordsOf(climbs.to);
  const { testFiles } = runners.find((runner) => runner.testFiles) ?? {};
  if (testFiles) reading.testFiles = testFiles;
  const altering = tableGlobs(runners.map(({ variables = "" }) => variables.toUpperCase()).join(" "));
  const asked = command.with.flatMap(parseGlob);
  for (const [variable, value = ""] of Object.entries(environment)) {
    if (value === atLaunch[variable] || !matchesAny(altering, variable.toUpperCase())) continue;
    // Make hands its letters down without their dash.
    const options = wordsOf(variable.endsWith("MAKEFLAGS") ? value.replace(/^(?=[a-z]+( |$))/i, "-") : value);
    const { extra, folder } = reader.read(options, cwd);
    if ((extra !== undefined || folder !== cwd) && !matchesAny(asked, `${variable}=${value}`))
      reading.extra ??= variable;
  }
  return reading;
}
