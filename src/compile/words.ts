import { type Glob, joinGlob, literalOf } from "../policy/glob.ts";
import type { Arguments, Word } from "./arguments.ts";
import type { Fact } from "./formula.ts";
import { matchesWord } from "./pieces.ts";
import { type Program, wordsOf } from "./programs.ts";

/** One way to say a command. The first `fixed` words must be its first operands, and the rest follow anywhere. */
interface Phrase {
  words: Word[];
  fixed: number;
}

const literalWord = (...texts: string[]): Word => ({ globs: texts.map((text) => joinGlob(text)) });
const matches = (word: Word | undefined, text: string): boolean =>
  word?.globs.some((glob) => matchesWord(glob, text)) ?? false;

/** Each line of synonyms, as the words of its members. */
const synonymsOf = (program: Program): string[][][] =>
  (program.synonyms ?? []).map((line) => line.split(",").map(wordsOf));

/** The other ways to say a phrase, among the synonyms that `fits` lets through. */
function rephrase({ words, fixed }: Phrase, synonyms: string[][][], fits: (member: string[]) => boolean): Phrase[] {
  return synonyms.flatMap((members) => {
    const said = members.filter((member) => member.every((text, at) => matches(words[at], text)));
    const names = members.filter((member) => member.length === 1).flat();
    const heads = members
      .filter((member) => member.length > 1)
      .map((member) => member.map((text) => literalWord(text)));
    if (names.length) heads.push([literalWord(...names)]);
    return [...new Set(said.filter(fits).map(({ length }) => length))].flatMap((length) =>
      heads.map((head) => ({
        words: [...head, ...words.slice(length)],
        fixed: head.length + Math.max(fixed - length, 0),
      })),
    );
  });
}

/** `NAME` for `run NAME` and the reverse, where NAME can only be a script's. */
function scriptPhrases({ words, fixed }: Phrase, reserved: Set<string>, runs: boolean): Phrase[] {
  const [named, ...rest] = runs ? words.slice(1) : words;
  const globs = named?.globs.filter((glob) => !reserved.has(literalOf(glob) ?? "")) ?? [];
  if (!globs.length) return [];
  const script = { ...named, globs };
  return [
    runs ? { words: [script, ...rest], fixed: 1 } : { words: [literalWord("run"), script, ...rest], fixed: fixed + 1 },
  ];
}

/** `exact`: the script after `run` must be the next operand, as it must for a pattern that relaxes. */
function phrasesOf(program: Program, words: Word[], exact: boolean): Phrase[] {
  const synonyms = synonymsOf(program);
  const namesOf = (name: string): string[] => synonyms.find(([first]) => first?.join(" ") === name)?.flat() ?? [name];
  const runNames = program.scripts ? namesOf("run") : [];
  const runs = ({ words }: Phrase): boolean => words.length > 1 && runNames.some((name) => matches(words[0], name));
  const phrases: Phrase[] = [{ words, fixed: 1 }];
  const add = (make: (phrase: Phrase) => Phrase[]): number => phrases.push(...phrases.flatMap(make));
  const respell = (): number => add((phrase) => rephrase(phrase, synonyms, ({ length }) => length === 1));

  if (exact && runs({ words, fixed: 1 })) phrases[0] = { words, fixed: 2 };
  respell();
  add((phrase) => rephrase(phrase, synonyms, ({ length }) => length > 1));
  if (program.scripts === "bare") {
    const reserved = new Set([...runNames, ...Object.keys(program.commands ?? {}).flatMap(namesOf)]);
    const [written] = phrases as [Phrase];
    const named = runs(written) ? [written] : phrases.filter((phrase) => phrase.fixed === 1);
    phrases.push(...named.flatMap((phrase) => scriptPhrases(phrase, reserved, runs(written))));
  }
  if (program.scripts) respell();
  return phrases;
}

export interface WordMatch {
  /** One of these is set once all the words have appeared in order. Empty if there are none. */
  facts: Fact[];
  /** Whether it reads anything after the subcommand. */
  deep: boolean;
}

/** With `anchored`, the first word of a program that has subcommands must be one. */
export function matchWords(args: Arguments, words: Word[], anchored: boolean, exact: boolean): WordMatch {
  const { program } = args;
  const phrases =
    anchored && program?.commands && words.length ? phrasesOf(program, words, exact) : [{ words, fixed: 0 }];
  const facts = phrases.flatMap(({ words, fixed }) => {
    let last: Fact | undefined;
    for (const [at, word] of words.entries())
      last = args.word(word, at >= fixed ? "any" : at ? "second" : "first", last);
    return last ? [last] : [];
  });
  return {
    facts: [...new Set(facts)],
    deep: phrases.some(({ words, fixed }) => words.length > Math.min(fixed, 1)),
  };
}

/** The subcommands that a command with these words can be. */
export function subcommandsOf({ program }: Arguments, words: Word[]): Glob[] {
  if (!program?.commands || !words.length) return [[{ kind: "star" }]];
  return phrasesOf(program, words, false).flatMap((phrase) => phrase.words[0]?.globs ?? []);
}
