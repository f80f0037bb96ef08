import { wordsOf } from "../../src/compile/programs/known.ts";
import type { Program } from "../../src/compile/programs/program.ts";
import { expandBraces, matchesGlob } from "./glob.ts";

/** An option that was given: all the names that it goes by, and its value. */
interface Given {
  names: string[];
  value?: string;
  /** The table does not list it, so it may be the start of any longer name. */
  cut?: boolean;
}

/** A command line as its program reads it. */
export interface Reading {
  program?: Program;
  operands: string[];
  options: Given[];
  /** The options before the subcommand, and the arguments after `--`. */
  leading: Given[];
  trailing: string[];
  /** An option before the subcommand is in no list, so the line has more readings than this one. */
  doubtful?: boolean;
}

const matches = (pattern: string, text: string | undefined) =>
  text !== undefined && matchesGlob(pattern, text, "argument");

export const isFlag = (pattern: string) => expandBraces(pattern).some((glob) => /^-./.test(glob));

function optionsIn(list: string) {
  return wordsOf(list).map((entry) => ({
    names: entry.replace(/[=?]$/, "").split("|"),
    takes: /[=?]?$/.exec(entry)?.[0],
  }));
}

/** Reads one argument that starts with a dash, taking its value from `rest` if it needs one. */
export function readOption(argument: string, rest: string[], list: string, style: Partial<Program> = {}): Given[] {
  const known = optionsIn(list);
  if (style.singleDash || argument.startsWith("--")) {
    const [, written = "", value] = /^([^=]*)(?:=(.*))?$/s.exec(argument) ?? [];
    const name = style.singleDash ? written.replace(/^--/, "-") : written;
    const cuts = style.abbreviates ? known.filter(({ names }) => names.some((each) => each.startsWith(name))) : [];
    const option = known.find(({ names }) => names.includes(name)) ?? (cuts.length === 1 ? cuts[0] : undefined);
    const names = [...(option?.names ?? [name]), ...(style.singleDash ? [`-${name}`] : [])];
    return [
      {
        names,
        cut: style.abbreviates && !option && !cuts.length,
        value: value ?? (option?.takes === "=" ? rest.shift() : undefined),
      },
    ];
  }
  const given: Given[] = [];
  for (let at = 1; at < argument.length; at++) {
    const name = `-${argument[at]}`;
    const option = known.find(({ names }) => names.includes(name));
    const attached = argument.slice(at + 1).replace(/^=/, "");
    if (option?.takes)
      return [...given, { names: option.names, value: attached || (option.takes === "=" ? rest.shift() : undefined) }];
    given.push({ names: option?.names ?? [name] });
    if (!/^-[a-z0-9]$/i.test(name)) break;
  }
  return given;
}

const isPrefix = ({ prefixes }: Program, operand: string) => wordsOf(prefixes).some((each) => matches(each, operand));

function isListed({ options, switches }: Program, argument: string, given: Given[]): boolean {
  const listed = optionsIn(options).flatMap(({ names }) => names);
  return (
    argument.includes("=") ||
    wordsOf(switches).some((each) => matches(each, argument)) ||
    listed.includes(given.at(-1)?.names[0] ?? "")
  );
}

export function readArguments(args: string[], program?: Program): Reading {
  const reading: Reading = { program, operands: [], options: [], leading: [], trailing: [] };
  const rest = [...args];
  for (let argument = rest.shift(); argument !== undefined; argument = rest.shift()) {
    if (argument === "--") {
      reading.trailing = rest.splice(0);
      reading.operands.push(...(program ? [] : [argument]), ...reading.trailing);
    } else if (!/^-./s.test(argument)) reading.operands.push(argument);
    else if (!program) {
      // Nothing is known of this program, so the argument may be a word, one option or several.
      reading.operands.push(argument);
      reading.options.push(
        ...readOption(argument, rest, ""),
        ...readOption(argument, rest, "", { singleDash: true })
          .filter(() => !argument.startsWith("--"))
          .map(({ names, value }) => ({ names: names.slice(0, 1), value })),
      );
    } else {
      const [subcommand] = reading.operands;
      const shared = subcommand === undefined || !program.strictOrder ? program.options : "";
      const own = program.commands?.[canonical(program, [subcommand ?? ""])[0] ?? ""] ?? "";
      const given = readOption(
        argument,
        rest,
        `${own} ${shared}`,
        subcommand === undefined && program.strictOrder ? {} : program,
      );
      reading.options.push(...given);
      if (subcommand === undefined) reading.leading.push(...given);
      const prefixed = reading.operands.every((operand) => isPrefix(program, operand));
      if (program.commands && prefixed && !isListed(program, argument, given)) reading.doubtful = true;
    }
  }
  return reading;
}

export function hasFlag(pattern: string, options: Given[]): boolean {
  const [, name = "", wanted] = /^([^=]*)(?:=(.*))?$/s.exec(pattern) ?? [];
  return options.some(
    ({ names, value, cut }) =>
      names.some((each) => matches(name, each) || (cut && !wanted && name.startsWith(each))) &&
      (wanted === undefined || matches(wanted, value)),
  );
}

const synonymsOf = (program: Program) => (program.synonyms ?? []).map((line) => line.split(",").map(wordsOf));
const startsWith = (words: string[], start: string[]) => start.every((word, at) => words[at] === word);

function canonical(program: Program, operands: string[]): string[] {
  const line = synonymsOf(program).find((members) =>
    members.some((member) => member.length === 1 && startsWith(operands, member)),
  );
  return line?.[0]?.length === 1 ? [...line[0], ...operands.slice(1)] : operands;
}

/** Every list of operands that names the same command. A pattern must say the first `fixed` of them to mean it. */
function spellings(program: Program, operands: string[]) {
  const found = [{ words: operands, fixed: 1 }];
  const isScript = (word = "run") =>
    !["run", ...Object.keys(program.commands ?? {})].includes(canonical(program, [word])[0]);
  for (const { words, fixed } of found) {
    const replace = (count: number, start: string[]) => {
      const next = { words: [...start, ...words.slice(count)], fixed: start.length + Math.max(fixed - count, 0) };
      if (!found.some((each) => Bun.deepEquals(each.words, next.words))) found.push(next);
    };
    for (const members of synonymsOf(program)) {
      const said = members.find((member) => startsWith(words, member));
      if (said) for (const member of members) replace(said.length, member);
    }
    if (program.scripts !== "bare") continue;
    if (words[0] === "run" && isScript(words[1])) replace(2, [words[1]]);
    if (isScript(words[0])) replace(1, ["run", words[0]]);
  }
  return found;
}

function inOrder(patterns: string[], operands: string[]): boolean {
  const [first, ...rest] = patterns;
  return (
    first === undefined ||
    operands.some((operand, at) => matches(first, operand) && inOrder(rest, operands.slice(at + 1)))
  );
}

/** Whether the arguments match. With `anchored`, the first word must be the subcommand of a program that has them. */
export function hasArguments(patterns: string[], { program, operands, options }: Reading, anchored: boolean): boolean {
  if (!patterns.filter(isFlag).every((flag) => hasFlag(flag, options))) return false;
  const wanted = patterns.filter((pattern) => !isFlag(pattern));
  if (!anchored || !program?.commands || !wanted.length) return inOrder(wanted, operands);
  return spellings(program, operands).some(
    ({ words, fixed }) =>
      words.length > 0 &&
      words.slice(0, fixed).every((word, at) => at < wanted.length && matches(wanted[at], word)) &&
      inOrder(wanted.slice(fixed), words.slice(fixed)),
  );
}
