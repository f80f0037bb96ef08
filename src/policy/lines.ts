import type { Policy, Rule, Span } from "./policy.ts";

/** A file reads the same with a byte order mark and with any line ends. */
export function normalizeText(text: string): string {
  return text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
}

/** A function that gives the span between two offsets, in logarithmic time. */
export function spanFinder(file: string, text: string): (start: number, end: number) => Span {
  const starts = [0];
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) starts.push(at + 1);
  return (start, end) => {
    let low = 0;
    for (let high = starts.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      if ((starts[middle] ?? 0) <= start) low = middle;
      else high = middle - 1;
    }
    return { file, line: low + 1, column: start - (starts[low] ?? 0) + 1, start, end };
  };
}

/** The blanks before a node that starts its line, or undefined for one that does not. */
export function indentOf(text: string, span: Span): string | undefined {
  let at = span.start;
  while (text[at - 1] === " " || text[at - 1] === "\t") at--;
  return at === 0 || text[at - 1] === "\n" ? text.slice(at, span.start) : undefined;
}

/** The whole line on which a span starts. */
export function lineOf(text: string, span: Span): string {
  const end = text.indexOf("\n", span.start);
  return text.slice(span.start - span.column + 1, end < 0 ? undefined : end);
}

/** `FILE:LINE`. */
export function placeOf(span: Span): string {
  return `${span.file}:${span.line}`;
}

/** A rule's clauses as they were written, on one line and without comments. */
export function clausesText({ clauses }: Rule, { texts }: Policy): string {
  return onOneLine(clauses.map(({ span }) => texts[span.file]?.slice(span.start, span.end)).join("; "));
}

/** Policy text without its comments and line breaks. */
export function onOneLine(written: string): string {
  return written.replace(/("(?:[^"\\]|\\.)*")|(?:\s|#.*)+/g, (_, string) => string ?? " ");
}

/** What the file name of a built-in pack starts with. */
export const PACK_PREFIX = "pack:";

/** The files and `--rule` texts that a policy was read from, without the built-in packs. */
export const namedTexts = ({ texts }: Policy): string[] =>
  Object.keys(texts).filter((file) => !file.startsWith(PACK_PREFIX));
