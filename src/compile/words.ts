import { type Glob, joinGlob, literalOf } from "../policy/glob.ts";
import type { Arguments, Word } from "./arguments.ts";
import type { Fact } from "./formula.ts";
import { matchesWord } from "./pieces.ts";
import { type Program, wordsOf } from "./programs.ts";

/** One way to say a command: the words that must be its first operands, then those that follow anywhere. */
interface Phrase {
  head: Word[];
  tail: Word[];
}

const literalWord = (...texts: string[]): Word => ({ globs: texts.map((text) => joinGlob(text)) });
const matches = (word: Word | undefined, text: string): boolean =>
  word?.globs.some((glob) => matchesWord(glob, text)) ?? false;

/** `exact`: the script after `run` must be the next operand, as it must for a pattern that relaxes. */
function phrasesOf(program: Program, words: Word[], exact: boolean): Phrase[] {
  const [first, second] = words;
  const runs = Boolean(program.scripts && second && matches(first, "run"));
  const length = runs && exact ? 2 : 1;
  const phrases: Phrase[] = [{ head: words.slice(0, length), tail: words.slice(length) }];
  for (const line of program.synonyms ?? []) {
    const members = line.split(",").map(wordsOf);
    const said = members.find((member) => member.every((text, at) => matches(words[at], text)));
    if (!said) continue;
    const more = said.length === 1 && runs && exact ? 1 : 0;
    const [anchored, tail] = [words.slice(said.length, said.length + more), words.slice(said.length + more)];
    const single = members.filter((member) => member.length === 1).flat();
    if (single.length) phrases.push({ head: [literalWord(...single), ...anchored], tail });
    for (const member of more ? [] : members.filter(({ length }) => length > 1)) {
      phrases.push({ head: member.map((text) => literalWord(text)), tail });
    }
  }
  const script = runs ? second : first;
  const isScript = (glob: Glob): boolean => !Object.hasOwn(program.commands ?? {}, literalOf(glob) ?? "");
  if (program.scripts === "bare" && script?.globs.every(isScript) && !matches(script, "run")) {
    phrases.push(
      runs ? { head: [script], tail: words.slice(2) } : { head: [literalWord("run"), script], tail: words.slice(1) },
    );
  }
  return phrases;
}

export interface WordMatch {
  /** One of these is set once all the words have appeared in order. Empty if there are none. */
  facts: Fact[];
  /** The subcommands that it can match. */
  subcommands: Glob[];
  /** Whether it reads anything after the subcommand. */
  deep: boolean;
}

/** With `anchored`, the first word of a program that has subcommands must be one. */
export function matchWords(args: Arguments, words: Word[], anchored: boolean, exact: boolean): WordMatch {
  const { program } = args;
  const phrases =
    anchored && program?.commands && words.length ? phrasesOf(program, words, exact) : [{ head: [], tail: words }];
  const facts = phrases.flatMap(({ head, tail }) => {
    let last: Fact | undefined;
    for (const [at, word] of head.entries()) last = args.word(word, at ? "second" : "first", last);
    for (const word of tail) last = args.word(word, "any", last);
    return last ? [last] : [];
  });
  return {
    facts: [...new Set(facts)],
    subcommands: phrases.flatMap(({ head }) => head[0]?.globs ?? [[{ kind: "star" }]]),
    deep: phrases.some(({ head, tail }) => tail.length > 0 || head.length > 1),
  };
}
