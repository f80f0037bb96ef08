import { type Glob, joinGlob, literalOf } from "../policy/glob.ts";
import { matchesWord } from "./pieces.ts";
import { INTERPRETERS, PROGRAMS, wordsOf } from "./programs/known.ts";
import type { Program } from "./programs/program.ts";
import { tableGlobs } from "./table-globs.ts";

/** The names that one program goes by. */
export interface Family {
  literals: string[];
  globs: Glob[];
  name: string;
  program?: Program;
}

function family(names: string, program?: Program): Family {
  const [name = ""] = wordsOf(names);
  const dispatched = program?.dispatches
    ? Object.keys(program.commands ?? {}).map((each) => joinGlob(`${name}-${each}`))
    : [];
  const literals = wordsOf(names).filter((each) => !each.includes("*"));
  return { name, program, literals, globs: [...tableGlobs(names), ...dispatched] };
}

export const FAMILIES: Family[] = [
  ...Object.values(PROGRAMS).map((program) => family(program.names, program)),
  ...INTERPRETERS.filter(({ aliases }) => aliases).map(({ names }) => family(names)),
];

/** The part of a program pattern that is about the file's name. */
export function lastName(glob: Glob): Glob {
  const at = glob.findLastIndex((element) => element.kind === "text" && element.text.includes("/"));
  const element = glob[at];
  if (element?.kind !== "text") return glob;
  const name = joinGlob(element.text.slice(element.text.lastIndexOf("/") + 1), glob.slice(at + 1));
  return name.length ? name : [{ kind: "star" }];
}

/** The families that a name pattern can match a member of. */
export function familiesOf(name: Glob): Family[] {
  const literal = literalOf(name);
  if (literal === undefined) return FAMILIES.filter(({ literals }) => literals.some((each) => matchesWord(name, each)));
  return FAMILIES.filter(
    (each) => literal[0] === each.name[0] && each.globs.some((glob) => matchesWord(glob, literal)),
  );
}

/** `git-push` is `git push`. */
export function splitDispatched(name: string): [program: string, subcommand: string] | undefined {
  const [, program = "", subcommand = ""] = /^([a-z]+)-([a-z-]+)$/.exec(name) ?? [];
  const known = Object.hasOwn(PROGRAMS, program) ? PROGRAMS[program] : undefined;
  return known?.dispatches && Object.hasOwn(known.commands ?? {}, subcommand) ? [program, subcommand] : undefined;
}
