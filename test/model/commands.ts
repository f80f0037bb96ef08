import { basename, resolve } from "node:path";
import { IDLE, INTERPRETERS, PLAIN_IDLE, PROGRAMS, wordsOf } from "../../src/compile/programs/known.ts";
import { type Exec, fromBytes, toBytes } from "../../src/evaluate/operation.ts";
import type { Command, Pattern } from "../../src/policy/policy.ts";
import { hasArguments, hasFlag, isFlag, type Reading, readArguments, readOption } from "./arguments.ts";
import { expandBraces, matchesGlob } from "./glob.ts";
import { matchesPath, type Stance } from "./paths.ts";

/** One program of a command's chain. A `handed` one is only named in an interpreter's arguments. */
interface Link {
  path: string;
  args: string[];
  handed: boolean;
}

export interface CommandStance extends Stance {
  trusts: Pattern[];
}

/** What a use of a command pattern asks, beyond a match. */
export interface Demands {
  /** The makers whose programs may relax a rule. Without it, the maker plays no part. */
  makers?: Exec["origin"][];
  working?: boolean;
  /** Its words need not start at the subcommand. */
  loose?: boolean;
}

const isNamed = (names: string, path: string) =>
  wordsOf(names).some((name) => matchesGlob(name, basename(path), "path"));

function linksOf(exec: Exec): Link[] {
  const [argv, cwd] = [exec.argv.map(fromBytes), fromBytes(exec.cwd)];
  return [exec.program, exec.script].flatMap((each) => {
    if (!each) return [];
    const args = argv.slice(each === exec.script ? exec.script.index + 1 : 1);
    const links = [each.invoked, each.resolved].map((path) => ({
      path: resolve(cwd, fromBytes(path)),
      args,
      handed: false,
    }));
    return links.flatMap((link) => withInner(link, exec));
  });
}

/** The link, and the script or module that it runs if it is an interpreter. */
function withInner(link: Link, exec: Exec): Link[] {
  const interpreter = INTERPRETERS.find(({ names }) => isNamed(names, link.path));
  if (!interpreter) return [link];
  const args = [...link.args];
  for (let argument = args.shift(); argument !== undefined && argument !== "-"; argument = args.shift()) {
    const script = argument === "--" ? args.shift() : argument.startsWith("-") ? undefined : argument;
    if (script !== undefined) {
      const paths = [script, fromBytes(exec.locate?.(toBytes(script)) ?? toBytes(script))];
      const links = paths.map((path) => ({ path: resolve(fromBytes(exec.cwd), path), args, handed: true }));
      return [link, ...links.flatMap((each) => withInner(each, exec))];
    }
    const given = readOption(
      argument,
      args,
      `${interpreter.options} ${interpreter.stops} ${interpreter.modules ? "-m=" : ""}`,
    );
    if (wordsOf(interpreter.stops).some((stop) => hasFlag(stop.split("|")[0], given))) break;
    const module = interpreter.modules && given.find(({ names }) => names.includes("-m"))?.value;
    if (module) return [link, ...withInner({ path: `/${module}`, args, handed: link.handed }, exec)];
  }
  return [link];
}

function isProgram(pattern: Pattern, path: string, stance: Stance): boolean {
  return expandBraces(pattern.value).some((value) => {
    if (value.includes("/")) return matchesPath({ ...pattern, value }, path, stance);
    const family = [...Object.values(PROGRAMS), ...INTERPRETERS.filter(({ aliases }) => aliases)].find(({ names }) =>
      wordsOf(names).includes(value),
    );
    return isNamed(family?.names ?? value, path);
  });
}

function readingOf({ path, args }: Link): Reading {
  return readArguments(
    args,
    Object.values(PROGRAMS).find(({ names }) => isNamed(names, path)),
  );
}

/** Such a command has several readings. test/compile/programs.test.ts checks that a restriction covers each. */
export const isDoubtful = (exec: Exec): boolean => linksOf(exec).some((link) => readingOf(link).doubtful);

/** `git-push` is `git push`. */
function dispatched(link: Link): Link[] {
  const [, name = "", subcommand] = /^([a-z]+)-(.+)$/.exec(basename(link.path)) ?? [];
  return PROGRAMS[name]?.dispatches
    ? [{ ...link, path: resolve(link.path, "..", name), args: [subcommand, ...link.args] }]
    : [];
}

function isHonest(link: Link, exec: Exec, stance: CommandStance, makers: Exec["origin"][]): boolean {
  if (link.handed) return false;
  if (stance.trusts.some((pattern) => isProgram(pattern, link.path, stance))) return true;
  const injected = exec.environment().some((entry) => {
    const [, name, value] = /^(LD_PRELOAD|LD_AUDIT|BASH_ENV)=(.+)/s.exec(fromBytes(entry)) ?? [];
    return name && value !== stance.site.environment[name];
  });
  return makers.includes(exec.origin) && !injected;
}

/** A flag that does no work, unless the pattern asks for it. One after `--` is meant for a test runner. */
function isIdle({ program, options, leading, trailing }: Reading, asked: string[]): boolean {
  const flagsOf = (list?: string) =>
    wordsOf(list).filter((flag) => !asked.some((each) => matchesGlob(each, flag, "argument")));
  const passed = trailing
    .filter((argument) => /^(--|-h$)/.test(argument))
    .map((argument) => ({ names: [argument.split("=")[0]] }));
  return (
    flagsOf(`${IDLE} ${program ? (program.idle ?? "") : PLAIN_IDLE}`).some((flag) =>
      hasFlag(flag, [...options, ...passed]),
    ) || flagsOf(program?.idleFirst).some((flag) => hasFlag(flag, leading))
  );
}

function isIn(patterns: Pattern[], exec: Exec, reading: Reading, stance: Stance): boolean {
  const { program, options, leading } = reading;
  if (!patterns.length) return true;
  if (wordsOf(program?.moves).some((flag) => hasFlag(flag, program?.strictOrder ? leading : options)))
    return stance.restricts;
  return patterns.some((pattern) => matchesPath(pattern, fromBytes(exec.cwd), stance));
}

export function matchesCommand(command: Command, exec: Exec, stance: CommandStance, demands: Demands = {}): boolean {
  const args = command.args.map(({ value }) => value);
  const environment = exec.environment().map(fromBytes);
  return linksOf(exec)
    .flatMap((link) => [link, ...dispatched(link)])
    .some((link) => {
      if (!isProgram(command.program, link.path, stance)) return false;
      const reading = readingOf(link);
      return (
        hasArguments(args, reading, !demands.loose) &&
        !command.without.some(({ value }) => hasArguments([value], reading, false)) &&
        command.with.every(({ value }) => environment.some((entry) => matchesGlob(value, entry, "argument"))) &&
        isIn(command.in, exec, reading, stance) &&
        !(demands.working && isIdle(reading, args.filter(isFlag))) &&
        (stance.restricts || !demands.makers || isHonest(link, exec, stance, demands.makers))
      );
    });
}
