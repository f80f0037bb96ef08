// The programs and interpreters whose command lines actplane knows.

import { git } from "./git.ts";
import { bun, npm, pnpm, yarn } from "./javascript.ts";
import { cargo, go, just, make, rm } from "./native.ts";
import type { Program } from "./program.ts";
import { pip, pytest, uv } from "./python.ts";
import { docker, gh, kubectl } from "./services.ts";

export interface Interpreter {
  /** Globs for its file's name. With `aliases`, they are all one program. */
  names: string;
  aliases?: boolean;
  /** Options that take a value. */
  options: string;
  /** Options after which no script is run. */
  stops: string;
  /** `-m NAME` runs that program. */
  modules?: boolean;
}

export const PROGRAMS: Record<string, Program> = {
  git,
  gh,
  npm,
  pnpm,
  yarn,
  bun,
  go,
  cargo,
  uv,
  pip,
  pytest,
  docker,
  kubectl,
  make,
  just,
  rm,
};

/** The flags with which any program does no work, and those of one that is not in the table. */
export const IDLE = "--help --version";
export const PLAIN_IDLE = "--collect-only --no-run --dry-run --listTests";

/** Other programs whose files count as installed. */
export const INSTALLERS = "venv virtualenv ensurepip npx uvx poetry pdm pipenv";

/** The subcommands whose descendants install too, and those that run whatever they are given. */
export const INSTALLING = "install i ci add update rebuild sync";
export const RUNNING = "run run-script exec x dlx test -e --eval";

/** Checks that are commonly run as `python -m NAME`. */
export const MODULES =
  "pytest unittest doctest tox nox coverage mypy pyright ruff black isort flake8 pylint pre_commit";

export const INTERPRETERS: Interpreter[] = [
  { names: "sh bash dash zsh ksh ash fish", options: "-o= -O= --rcfile= --init-file=", stops: "-c -s -n" },
  {
    names: "python python3 python3.*",
    aliases: true,
    options: "-W= -X= --check-hash-based-pycs=",
    stops: "-c",
    modules: true,
  },
  {
    names: "node nodejs",
    aliases: true,
    options: "-r|--require= --import= --loader|--experimental-loader= -C|--conditions= --env-file=",
    stops: "-e|--eval -p|--print -c|--check",
  },
  { names: "perl ruby php", options: "-I= -r= -M? -m?", stops: "-e -E -c" },
  {
    names: "busybox ld.so ld-linux*",
    options: "--library-path= --preload= --argv0= --audit=",
    stops: "--list --verify",
  },
];

/** The options that a subcommand has beside the shared ones, under any of its names. */
export function ownOptions({ commands = {}, synonyms = [] }: Program): Map<string, string> {
  const own = new Map(Object.entries(commands).filter(([, options]) => options));
  for (const line of synonyms) {
    const names = line.split(/, */).filter((member) => !member.includes(" "));
    const options = own.get(names[0] ?? "");
    if (options) for (const name of names) own.set(name, options);
  }
  return own;
}

export const wordsOf = (list = ""): string[] => list.match(/\S+/g) ?? [];
