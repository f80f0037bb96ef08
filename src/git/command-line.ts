import type { Invoked } from "../evaluate/whole-command.ts";
import { followLinks } from "../project/files.ts";
import { readGitCommand } from "./push-command.ts";

/** A git command whose repository can be told from its folder. */
export interface PlainCommand {
  cwd: string;
  subcommand: string;
  /** With `-fd` as `-f` and `-d`. An option's value is not told apart from the flags and operands. */
  flags: string[];
  operands: string[];
  /** The patterns of `git clean -e`, which are among neither. */
  excludes: string[];
}

const MOVING_VARIABLE = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE)$/;
const MOVING_SETTING = /core\.(worktree|excludesfile)/i;
const PLAIN_OPTION = /^(-[CcP]|--no-(pager|optional-locks|advice))$/;

/** Undefined where an option or a variable may point git elsewhere, or a `..` may lead back through a symlink. */
export function readPlainCommand(invoked: Invoked): PlainCommand | undefined {
  const { subcommand, args: all, cwd, environment } = readGitCommand(invoked);
  const leading = invoked.argv.slice(1, -all.length - 1);
  const isMoved =
    leading.some((word) => (word.startsWith("-") ? !PLAIN_OPTION.test(word) : /\w\/\.\./.test(word))) ||
    Object.entries(environment).some(
      ([name, value = ""]) =>
        MOVING_VARIABLE.test(name) || (name.startsWith("GIT_CONFIG") && MOVING_SETTING.test(value)),
    );
  if (isMoved) return undefined;
  const { args, excludes } = subcommand === "clean" ? takeExcludes(all) : { args: all, excludes: [] };
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  const isFlag = (argument: string, at: number): boolean => at < end && /^-./.test(argument);
  const letters = (flag: string): string[] => [...flag.slice(1)].map((letter) => `-${letter}`);
  return {
    cwd: followLinks(cwd),
    subcommand,
    flags: args.filter(isFlag).flatMap((flag) => (flag.startsWith("--") ? flag : letters(flag))),
    operands: args.filter((argument, at) => at !== end && !isFlag(argument, at)),
    excludes,
  };
}

function takeExcludes(words: string[]): { args: string[]; excludes: string[] } {
  const [args, excludes, rest]: [string[], string[], string[]] = [[], [], [...words]];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === "--") args.push(word, ...rest.splice(0));
    else if (word === "-e" || word === "--exclude") excludes.push(rest.shift() ?? "");
    else if (word.startsWith("--exclude=")) excludes.push(word.slice("--exclude=".length));
    else args.push(word);
  }
  return { args, excludes };
}
