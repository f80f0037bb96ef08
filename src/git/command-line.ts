import { followLinks } from "../project/files.ts";

/** A git command whose repository can be told from its arguments. */
export interface GitCommand {
  /** The folder that it works in. */
  cwd: string;
  subcommand: string;
  /** With `-fd` as `-f` and `-d`. An option's value is not told apart from the flags and operands. */
  flags: string[];
  operands: string[];
}

const MOVED_BY = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|CONFIG_\w+=.*(?i:worktree|excludesfile))/;
const PLAIN_OPTION = /^(-P|--no-(pager|optional-locks|advice))$/;
const MOVING_SETTING = /^core\.(worktree|excludesfile)/i;

/** `args` follow the program's name. Undefined where an option or a variable may point git elsewhere. */
export function readGitCommand(args: string[], folder: string, environment: string[]): GitCommand | undefined {
  if (environment.some((entry) => MOVED_BY.test(entry))) return undefined;
  const rest = [...args];
  let cwd = folder;
  while (rest[0]?.startsWith("-")) {
    const option = rest.shift() as string;
    if (option === "-C") cwd = followLinks(`${rest[0]?.startsWith("/") ? "" : `${cwd}/`}${rest.shift()}`);
    else if (option === "-c" ? MOVING_SETTING.test(rest.shift() ?? "") : !PLAIN_OPTION.test(option)) return undefined;
  }
  const subcommand = rest.shift() ?? "";
  const end = rest.includes("--") ? rest.indexOf("--") : rest.length;
  const isFlag = (argument: string, at: number): boolean => at < end && /^-./.test(argument);
  const letters = (flag: string): string[] => [...flag.slice(1)].map((letter) => `-${letter}`);
  return {
    cwd,
    subcommand,
    flags: rest.filter(isFlag).flatMap((flag) => (flag.startsWith("--") ? flag : letters(flag))),
    operands: rest.filter((argument, at) => at !== end && !isFlag(argument, at)),
  };
}
