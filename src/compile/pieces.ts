import { type Glob, type GlobElement, literalOf, parseGlob } from "../policy/glob.ts";
import type { Pattern } from "../policy/policy.ts";

/** Inclusive ranges of bytes, as pairs of characters. */
export type ByteSet = string;

/** A part of what an automaton reads. A string stands for its own bytes, one per character. */
export type Piece =
  | string
  /** Any number of bytes from the set. */
  | { loop: ByteSet }
  /** One of several sequences of byte sets. With `tail`, any UTF-8 continuation bytes follow. */
  | { choices: ByteSet[][]; tail?: boolean }
  /** Any number of whole folders. */
  | { folders: true };

export const END = "\0";
export const SLASH = 0x2f;
export const ANY_BYTE: ByteSet = "\x01\xff";
export const CONTINUATION: ByteSet = "\x80\xbf";
const NAME_BYTE: ByteSet = "\x01.0\xff";
export const ANYTHING: Piece = { loop: ANY_BYTE };
export const FOLDERS: Piece = { folders: true };
const ANY_CHARACTER: Piece = { choices: [["\x01\x7f\xc0\xff"]], tail: true };
const NAME_CHARACTER: Piece = { choices: [["\x01.0\x7f\xc0\xff"]], tail: true };

const LAST_POINT = 0x10ffff;

export const one = (set: ByteSet): Piece => ({ choices: [[set]] });
export const utf8 = (text: string): string => (/^[\0-\x7f]*$/.test(text) ? text : Buffer.from(text).toString("latin1"));

/** The set of these characters, with neighbours joined into ranges. */
export function oneOf(characters: string): ByteSet {
  let set = "";
  for (let at = 0; at < characters.length; at++) {
    const byte = characters.charCodeAt(at);
    if (byte !== characters.charCodeAt(at - 1) + 1) set += characters.charAt(at);
    if (byte !== characters.charCodeAt(at + 1) - 1) set += characters.charAt(at);
  }
  return set;
}

/** In a path, `*` and `?` stay within a name; in an argument they do not. */
export function globPieces(glob: Glob, within: "path" | "argument"): Piece[] {
  const pieces: Piece[] = [];
  let skip = 0;
  glob.forEach((element, at) => {
    const [before, after] = [pieces.at(-1), glob[at + 1]];
    if (element.kind === "text") pieces.push(utf8(element.text.slice(skip)));
    else if (element.kind === "set") pieces.push(characterPiece(element, within === "path"));
    else if (within === "path" && element.kind === "star") pieces.push({ loop: NAME_BYTE });
    else {
      const startsName = typeof before === "string" && (before.endsWith("/") || before === "");
      pieces.push(
        within === "path" && startsName && after?.kind === "text" && after.text[0] === "/" ? FOLDERS : ANYTHING,
      );
    }
    skip = pieces.at(-1) === FOLDERS ? 1 : 0;
  });
  return pieces;
}

/** A whole argument. A last `*` is matched as soon as it is reached, which keeps automata small. */
export function argumentPieces(glob: Glob, prefix: Piece[] = []): Piece[] {
  const pieces = [...prefix, ...globPieces(glob, "argument")];
  return pieces.length > 1 && pieces.at(-1) === ANYTHING ? pieces.slice(0, -1) : [...pieces, END];
}

function characterPiece({ ranges, negated }: Extract<GlobElement, { kind: "set" }>, inPath: boolean): Piece {
  if (negated && !ranges.length) return inPath ? NAME_CHARACTER : ANY_CHARACTER;
  const barred: [number, number][] = inPath ? [[0x2f, 0x2f]] : [];
  const members = complement([...(negated ? ranges : complement(ranges)), ...barred, [0xd800, 0xdfff]]);
  if (!negated || ranges.some(([, to]) => to > 0x7f))
    return { choices: members.flatMap(([from, to]) => encode(from, to)) };
  const ascii = members
    .filter(([from]) => from < 0x80)
    .map(([from, to]) => String.fromCharCode(from, Math.min(to, 0x7f)));
  return { choices: [[`${ascii.join("")}\xc0\xff`]], tail: true };
}

function complement(ranges: [number, number][]): [number, number][] {
  const gaps: [number, number][] = [];
  let next = 1;
  for (const [from, to] of ranges.toSorted((a, b) => a[0] - b[0])) {
    if (from > next) gaps.push([next, from - 1]);
    next = Math.max(next, to + 1);
  }
  return next > LAST_POINT ? gaps : [...gaps, [next, LAST_POINT]];
}

/** Cuts a range of code points until each part is a product of byte ranges in UTF-8. */
function encode(from: number, to: number): ByteSet[][] {
  const cutAfter = (last: number): ByteSet[][] => [...encode(from, last), ...encode(last + 1, to)];
  for (const last of [0x7f, 0x7ff, 0xffff]) if (from <= last && last < to) return cutAfter(last);
  for (const low of to > 0x7f ? [0x3f, 0xfff, 0x3ffff] : []) {
    if ((from & ~low) === (to & ~low)) continue;
    if (from & low) return cutAfter(from | low);
    if ((to & low) !== low) return cutAfter((to & ~low) - 1);
  }
  const [first, last] = [utf8(String.fromCodePoint(from)), utf8(String.fromCodePoint(to))];
  return [[...first].map((byte, at) => byte + last[at])];
}

/** Whether any of the patterns matches any of the words. */
export const matchesAnyWord = (patterns: Pattern[], words: string[]): boolean =>
  patterns.flatMap(parseGlob).some((glob) => words.some((word) => matchesWord(glob, word)));

/** Whether a glob matches a short word, such as an argument or a branch's name, without an automaton. */
export function matchesWord(glob: Glob, word: string): boolean {
  const literal = literalOf(glob);
  if (literal !== undefined) return literal === word;
  let ends = [0];
  for (const element of glob) {
    const [first] = ends;
    if (first === undefined) return false;
    if (element.kind === "text")
      ends = ends.filter((at) => word.startsWith(element.text, at)).map((at) => at + element.text.length);
    else if (element.kind !== "set") ends = Array.from({ length: word.length - first + 1 }, (_, at) => first + at);
    else {
      const inside = (point: number): boolean => element.ranges.some(([from, to]) => from <= point && point <= to);
      ends = ends
        .filter((at) => at < word.length && inside(word.charCodeAt(at)) !== element.negated)
        .map((at) => at + 1);
    }
  }
  return ends.includes(word.length);
}
