/** Reads the command line of `git push` or `git send-pack`. */

import { basename, resolve } from "node:path";
import { matchesAnyWord } from "../compile/pieces.ts";
import type { Invoked } from "../evaluate/whole-command.ts";
import type { Pattern } from "../policy/policy.ts";

export interface GitCommand {
  subcommand: string;
  args: string[];
  cwd: string;
  /** With the settings of `-c` and the folder of `--git-dir`, as git would hand them to a child. */
  environment: Invoked["environment"];
}

export interface PushCommand extends GitCommand {
  /** The long names of the options that are on. */
  options: Set<string>;
  remote?: string;
  refspecs: string[];
  /** An option that is not known here, and so might push anything. */
  unknown?: string;
}

const GLOBAL_VALUES = /^(-[cC]|--(git-dir|work-tree|namespace|config-env|super-prefix|attr-source|shallow-file))$/;
const VALUES = ["repo", "receive-pack", "exec", "push-option", "recurse-submodules", "remote"];
const SWITCHES = `all branches mirror delete tags dry-run porcelain force force-with-lease force-if-includes thin
  set-upstream progress prune verify follow-tags signed atomic verbose quiet ipv4 ipv6 help stateless-rpc helper-status`;
const OPTIONS = [...VALUES, ...SWITCHES.split(/\s+/)];
const LETTERS: Record<string, string> = {
  f: "force",
  d: "delete",
  n: "dry-run",
  u: "set-upstream",
  o: "push-option",
  q: "quiet",
  v: "verbose",
  h: "help",
  4: "ipv4",
  6: "ipv6",
};

const splitAtEquals = (word: string): string[] => word.split(/=(.*)/s, 2);

export function readGitCommand({
  argv: [program = "", ...words],
  environment: given,
  cwd: start,
}: Invoked): GitCommand {
  const environment = { ...given };
  const dashed = /^git-(.+)/.exec(basename(program))?.[1];
  let cwd = start;
  while (!dashed && words[0]?.startsWith("-")) {
    const [name = "", attached] = splitAtEquals(words.shift() as string);
    const value = attached ?? (GLOBAL_VALUES.test(name) ? words.shift() : undefined) ?? "";
    if (name === "-C") cwd = resolve(cwd, value);
    else if (name === "--git-dir") environment.GIT_DIR = value;
    else if (name === "-c" || name === "--config-env") {
      const setting = name === "-c" ? value : value.replace(/[^=]*$/, (variable) => given[variable] ?? "");
      const quoted = `'${setting.replaceAll("'", "'\\''")}'`;
      environment.GIT_CONFIG_PARAMETERS = `${environment.GIT_CONFIG_PARAMETERS ?? ""} ${quoted}`.trim();
    }
  }
  return { subcommand: dashed ?? words.shift() ?? "", args: words, cwd, environment };
}

/** Git takes any start of a long name that fits no other. */
function longName(given: string): string | undefined {
  const fitting = OPTIONS.filter((name) => name.startsWith(given));
  return fitting.includes(given) ? given : fitting.length === 1 ? fitting[0] : undefined;
}

export function readPush(command: GitCommand): PushCommand {
  const push: PushCommand = { ...command, options: new Set(), refspecs: [] };
  const rest = [...command.args];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === "--" || word === "--end-of-options") push.refspecs.push(...rest.splice(0));
    else if (!/^-./.test(word)) push.refspecs.push(word);
    else if (!word.startsWith("--")) {
      const [name, more] = [LETTERS[word.charAt(1)], word.slice(2)];
      if (!name) push.unknown ??= word;
      else if (name === "push-option") rest.unshift(more ? `--${name}=${more}` : `--${name}`);
      else rest.unshift(`--${name}`, ...(more ? [`-${more}`] : []));
    } else {
      const [given = "", attached] = splitAtEquals(word.replace(/^--(no-)?/, ""));
      const name = longName(given)?.replace("branches", "all");
      if (!name) push.unknown ??= word;
      else if (word.startsWith("--no-")) push.options.delete(name);
      else push.options.add(name);
      const value = name && VALUES.includes(name) && push.options.has(name) ? (attached ?? rest.shift()) : undefined;
      if (name === "repo") push.remote = value;
    }
  }
  push.remote = push.refspecs.shift() ?? push.remote;
  return push;
}

/** The push as the `args` of a rule sees it: each option under its long name, also where a refspec stands for one. */
export function plainArguments({ options, remote, refspecs: given }: PushCommand, configured: string[] = []): string[] {
  const refspecs = given.length > 0 ? given : configured;
  const forces = refspecs.some((refspec) => refspec.startsWith("+"));
  const deletes = refspecs.some((refspec) => /^:./.test(refspec));
  const names = [...options, ...(forces ? ["force"] : []), ...(deletes ? ["delete"] : [])];
  return ["push", ...names.map((name) => `--${name}`), ...(remote ? [remote] : []), ...refspecs];
}

export const hasArguments = (patterns: Pattern[], args: string[] = []): boolean =>
  patterns.every((pattern) => matchesAnyWord([pattern], args));
