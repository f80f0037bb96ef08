import { PolicyError } from "../policy/error.ts";
import { type Glob, joinGlob, literalOf, parseGlob } from "../policy/glob.ts";
import type { Command } from "../policy/policy.ts";
import { type Arguments, isFlag, type Word } from "./arguments.ts";
import type { Fact } from "./formula.ts";
import { matchesWord } from "./pieces.ts";
import { wordsOf } from "./programs/known.ts";
import type { Program } from "./programs/program.ts";

/** One way to say a command. The first `fixed` words must be its first operands, and the rest follow anywhere. */
interface Phrase {
  words: Word[];
  fixed: number;
}

const literalWord = (...texts: string[]): Word => ({ globs: texts.map((text) => joinGlob(text)) });
const matches = (word: Word | undefined, text: string): boolean =>
  word?.globs.some((glob) => matchesWord(glob, text)) ?? false;

/** A line of synonyms: the words of each member, and the same as patterns, with the single words joined. */
interface Synonyms {
  members: string[][];
  heads: Word[][];
}

const parsed = new Map<Program, Synonyms[]>();

function synonymsOf(program: Program): Synonyms[] {
  return parsed.getOrInsertComputed(program, ({ synonyms = [] }) =>
    synonyms.map((line) => {
      const members = line.split(",").map(wordsOf);
      const names = members.filter(({ length }) => length === 1).flat();
      const longer = members
        .filter(({ length }) => length > 1)
        .map((member) => member.map((text) => literalWord(text)));
      return { members, heads: names.length ? [...longer, [literalWord(...names)]] : longer };
    }),
  );
}

/** The other ways to say a phrase that starts with a synonym of `length` words. */
function rephrase({ words, fixed }: Phrase, synonyms: Synonyms[], length: number): Phrase[] {
  if (words.length < length) return [];
  const tests = words.slice(0, length).map(testOf);
  const said = (member: string[]): boolean =>
    member.length === length && tests.every((test, at) => test(member[at] ?? ""));
  return synonyms
    .filter(({ members }) => members.some(said))
    .flatMap(({ heads }) => heads)
    .filter((head) => head.some((word, at) => word !== words[at]))
    .map((head) => ({ words: [...head, ...words.slice(length)], fixed: head.length + Math.max(fixed - length, 0) }));
}

function testOf(word: Word): (text: string) => boolean {
  const literals = new Set(word.globs.map(literalOf));
  return literals.has(undefined) ? (text) => matches(word, text) : (text) => literals.has(text);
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
  const namesOf = (name: string): string[] =>
    synonyms.find(({ members: [first] }) => first?.length === 1 && first[0] === name)?.members.flat() ?? [name];
  const runNames = program.scripts ? namesOf("run") : [];
  const runs = ({ words }: Phrase): boolean => words.length > 1 && runNames.some((name) => matches(words[0], name));
  const phrases: Phrase[] = [{ words, fixed: 1 }];
  const add = (make: (phrase: Phrase) => Phrase[]): number => phrases.push(...phrases.flatMap(make));
  const respell = (): number => add((phrase) => rephrase(phrase, synonyms, 1));

  if (exact && runs({ words, fixed: 1 })) phrases[0] = { words, fixed: 2 };
  respell();
  add((phrase) => rephrase(phrase, synonyms, 2));
  if (program.scripts === "bare") {
    const reserved = new Set([...runNames, ...Object.keys(program.commands ?? {}).flatMap(namesOf)]);
    const [written] = phrases as [Phrase];
    const named = runs(written) ? [written] : phrases.filter((phrase) => phrase.fixed === 1);
    phrases.push(...named.flatMap((phrase) => scriptPhrases(phrase, reserved, runs(written))));
  }
  if (program.scripts) respell();
  return phrases;
}

/** Refuses a first word such as `*@latest`, which stands where the subcommand does and can only be an operand. */
export function refuseFalseSubcommand({ program: name, args }: Command, { commands, scripts }: Program): void {
  const first = args.find((pattern) => !parseGlob(pattern).some(isFlag));
  const foreign = scripts === "bare" ? /@/ : /[@/=]|^\.\w/;
  const isOperand = (glob: Glob): boolean =>
    glob.some((element) => element.kind === "text" && foreign.test(element.text));
  if (!commands || !first || !parseGlob(first).every(isOperand)) return;
  const fix = `name a subcommand before it, or write "${name.value}" "*" "${first.value}" for any`;
  throw new PolicyError(`the first word is the subcommand, and no subcommand looks like this`, first.span, fix);
}

interface WordMatch {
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
    anchored && program?.commands && words.length ? phrasesOf(program, words, exact) : [{ words, fixed: 0 }];
  const facts = phrases.flatMap(({ words, fixed }) => {
    let last: Fact | undefined;
    for (const [at, word] of words.entries())
      last = args.word(word, at >= fixed ? "any" : at ? "second" : "first", last);
    return last ? [last] : [];
  });
  return {
    facts: [...new Set(facts)],
    subcommands: phrases.flatMap(({ words: [first], fixed }) => (first && fixed ? first.globs : [[{ kind: "star" }]])),
    deep: phrases.some(({ words, fixed }) => words.length > Math.min(fixed, 1)),
  };
}
