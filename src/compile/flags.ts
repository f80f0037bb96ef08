import { joinGlob, literalOf } from "../policy/glob.ts";
import { type Arguments, isFlag, type Word } from "./arguments.ts";
import { all, any, type Fact, type Formula, not } from "./formula.ts";
import { allOptions, splitAtEquals } from "./options.ts";
import type { Polarity } from "./paths.ts";
import { matchesWord } from "./pieces.ts";
import { IDLE, PLAIN_IDLE, wordsOf } from "./programs/known.ts";

/** Values that turn a flag off. */
const OFF = wordsOf("false False FALSE f F 0 null none");

const onlyText = ({ globs: [glob, ...more] }: Word): string => (glob && !more.length && literalOf(glob)) || "";

/** Where the table knows each of its letters, `-rf` stands for `-r` and `-f`, however they are given. */
export function hasFlag(args: Arguments, word: Word): Formula {
  const { program } = args;
  const text = onlyText(word);
  const present = (name: string): Fact => args.present({ ...word, globs: [joinGlob(name)] });
  const parts = text.startsWith("-") && program?.shorthands?.[text];
  if (parts) return any(args.present(word), all(...parts.map(present)));
  if (!program || program.singleDash || !/^-[a-z]{2,}$/i.test(text)) return args.present(word);
  const known = allOptions(program).flatMap(({ spellings, value }) => (value === "none" ? spellings : []));
  const names = [...text.slice(1)].map((letter) => `-${letter}`);
  if (!names.every((name) => known.includes(name))) return args.present(word);
  return all(...names.map(present));
}

/** An entry of `without`. A flag that the command takes back, as `--no-dry-run` does, exempts nothing. */
export function lacks(args: Arguments, word: Word, polarity: Polarity): Formula {
  const absent = not(hasFlag(args, word));
  const name = /^--(?!no-)([\w-]+)$/.exec(onlyText(word))?.[1];
  if (!name || !args.program || polarity === "relaxes") return absent;
  const globs = [`--no-${name}`, ...OFF.map((value) => `--${name}=${value}`)].map((text) => joinGlob(text));
  const values = wordsOf(args.program.switchesOff).map((text) => joinGlob(text));
  return any(absent, args.present({ ...word, globs }), values.length > 0 && args.present({ ...word, globs: values }));
}

/** The command has a flag with which it does no work, other than one that the pattern itself asks for. */
export function isIdle(args: Arguments, patterns: Word[]): Fact {
  const { program } = args;
  const asked = patterns.flatMap(({ globs }) => globs.filter(isFlag)).map((glob) => splitAtEquals(glob)[0]);
  const options = program && asked.length ? allOptions(program) : [];
  const unasked = (flag: string): boolean => {
    const names = [flag, ...options.flatMap(({ spellings }) => (spellings.includes(flag) ? spellings : []))];
    return !asked.some((glob) => names.some((name) => matchesWord(glob, name)));
  };
  const anywhere = wordsOf(`${IDLE} ${program ? (program.idle ?? "") : PLAIN_IDLE}`);
  return args.idle(anywhere.filter(unasked), wordsOf(program?.idleFirst).filter(unasked));
}
