import { PolicyError } from "./error.ts";
import { LIMITS } from "./limits.ts";
import type { Pattern } from "./policy.ts";

export type GlobElement =
  | { kind: "text"; text: string }
  /** One character, from inclusive ranges of code points. `?` is the negated empty set. */
  | { kind: "set"; ranges: [number, number][]; negated: boolean }
  | { kind: "star" }
  | { kind: "globstar" };

/** A glob without braces. Neighbouring `text` elements are always joined. */
export type Glob = GlobElement[];

const SPECIAL = /[\\*?[\]{}]/;
const ESCAPABLE = /["\\*?[\]{},!^~$-]/;
const CLASSES: Record<string, string> = {
  alpha: "azAZ",
  digit: "09",
  alnum: "azAZ09",
  lower: "az",
  upper: "AZ",
  xdigit: "09afAF",
  space: "\t\r  ",
  blank: "\t\t  ",
  punct: "!/:@[`{~",
};

/** The pattern text that matches exactly `text`. */
export function escapeGlob(text: string): string {
  return text.replace(/["\\*?[\]{}]/g, "\\$&");
}

/** A string's text with its escapes resolved, and no character special. */
export function unescapeGlob(value: string): string {
  return value.replace(/\\(.)/gs, (whole, next) => (ESCAPABLE.test(next) ? next : whole));
}

/** The only text that the glob matches, if there is just one. */
export function literalOf(glob: Glob): string | undefined {
  const [only] = glob;
  if (!only) return "";
  return glob.length === 1 && only.kind === "text" ? only.text : undefined;
}

/** Joins globs and literal texts into one glob. */
export function joinGlob(...parts: (Glob | string)[]): Glob {
  const glob: Glob = [];
  for (const part of parts) {
    if (typeof part === "string") append(glob, { kind: "text", text: part });
    else for (const element of part) append(glob, element);
  }
  return glob;
}

function append(glob: Glob, element: GlobElement): void {
  const last = glob.at(-1);
  if (element.kind !== "text") glob.push(element);
  else if (last?.kind === "text") glob[glob.length - 1] = { kind: "text", text: last.text + element.text };
  else if (element.text) glob.push(element);
}

/** Expands the braces and parses each alternative. Throws a PolicyError for a malformed pattern. */
export function parseGlob(pattern: Pattern): Glob[] {
  const { value, span } = pattern;
  if (value.length * 3 > LIMITS.pathBytes && Buffer.byteLength(unescapeGlob(value)) > LIMITS.pathBytes) {
    throw new PolicyError(`a pattern may be at most ${LIMITS.pathBytes} bytes long`, span, "shorten it with `**`");
  }
  if (value.includes("\0")) throw new PolicyError("a pattern cannot hold a NUL character", span, "remove it");
  if (!SPECIAL.test(value)) return [joinGlob(value)];
  return expandBraces(pattern).map((text) => elementsOf(text, pattern));
}

export function expandBraces(pattern: Pattern): string[] {
  return new BraceReader(pattern).sequence(0);
}

class BraceReader {
  private at = 0;
  constructor(private readonly pattern: Pattern) {}

  /** Reads to the end, or inside braces to the next `,` or `}`. */
  sequence(depth: number): string[] {
    const { value, span } = this.pattern;
    if (depth > LIMITS.nesting) throw new PolicyError("braces are nested too deeply", span, "use several patterns");
    let texts = [""];
    let run = "";
    while (this.at < value.length) {
      const next = value.charAt(this.at);
      if (depth > 0 && (next === "," || next === "}")) break;
      if (next === "{") {
        const choices = this.group(depth);
        this.limit(texts.length * choices.length);
        texts = texts.flatMap((text) => choices.map((choice) => text + run + choice));
        run = "";
      } else {
        const end = this.at + (next === "\\" ? 2 : 1);
        run += value.slice(this.at, end);
        this.at = end;
      }
    }
    return texts.map((text) => text + run);
  }

  private group(depth: number): string[] {
    const { value, span } = this.pattern;
    const choices: string[] = [];
    let count = 0;
    do {
      this.at++;
      count++;
      choices.push(...this.sequence(depth + 1));
      this.limit(choices.length);
    } while (value[this.at] === ",");
    if (value[this.at++] !== "}") {
      throw new PolicyError("this pattern has a `{` that is never closed", span, "add `}`, or write `\\{` for a brace");
    }
    // As in a shell, braces without a comma are plain text: `stash@{0}`, `{}`.
    return count > 1 ? choices : choices.map((choice) => `{${choice}}`);
  }

  private limit(count: number): void {
    if (count <= LIMITS.alternatives) return;
    const message = `these braces expand to more than ${LIMITS.alternatives} patterns`;
    throw new PolicyError(message, this.pattern.span, "use `*` or `[...]` in place of some of them");
  }
}

function elementsOf(text: string, pattern: Pattern): Glob {
  const glob: Glob = [];
  const pieces = /(\*+)|(\?)|\[([!^]?)(\]?(?:\[:\w+:\]|\\.|[^\\\]])*)\]|(\[)|((?:\\.?|[^\\*?[])+)/gsu;
  for (const [, stars, any, negated, members, unclosed, plain] of text.matchAll(pieces)) {
    if (unclosed || members === "") {
      const fix = "add `]`, or write `\\[` for a bracket";
      throw new PolicyError("this pattern has a `[` that is never closed", pattern.span, fix);
    }
    if (stars) glob.push({ kind: stars.length > 1 ? "globstar" : "star" });
    else if (any) glob.push({ kind: "set", ranges: [], negated: true });
    else if (members) glob.push({ kind: "set", ranges: parseRanges(members, pattern), negated: Boolean(negated) });
    else append(glob, { kind: "text", text: unescapeGlob(plain ?? "") });
  }
  return glob;
}

function parseRanges(members: string, { span }: Pattern): [number, number][] {
  const ranges: [number, number][] = [];
  const point = (character = ""): number => character.codePointAt(0) ?? 0;
  for (const [whole, name, from, to] of members.matchAll(/\[:(\w+):\]|\\?(.)(?:-\\?(.))?/gsu)) {
    if (name) {
      const pairs = Object.hasOwn(CLASSES, name) ? CLASSES[name]?.match(/../gs) : undefined;
      if (!pairs) throw new PolicyError(`\`${whole}\` is no character class`, span, "write a range, such as `[a-z]`");
      for (const pair of pairs) ranges.push([point(pair[0]), point(pair[1])]);
    } else if (point(from) > point(to ?? from)) {
      throw new PolicyError(`the range \`${whole}\` runs backwards`, span, `write \`${to}-${from}\``);
    } else ranges.push([point(from), point(to ?? from)]);
  }
  return ranges;
}
