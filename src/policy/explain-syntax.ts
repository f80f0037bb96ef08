import { PolicyError } from "./error.ts";
import { lineOf } from "./lines.ts";
import type { Span } from "./policy.ts";
import { codePointName } from "./slips.ts";
import { closest, listOf } from "./suggest.ts";
import { KEYWORDS } from "./syntax.ts";

/** Where the grammar could not go on, and the display names of the lexemes that would have fitted. */
interface ParseFailure {
  text: string;
  at: number;
  expected: ReadonlySet<string>;
  span(start: number, end: number): Span;
}

interface Stop extends ParseFailure {
  /** The lexeme that does not fit; empty at the end of the text. */
  found: string;
  here: Span;
  /** The last character before the lexeme, where something that is missing belongs. */
  before: Span;
}

const STRING = "a string";
const LEXEME = /"(?:[^"\\\n]|\\.)*"|[\p{L}\p{N}_][\p{L}\p{N}_-]*|&&|\|\||=>|->|\/\/|./suy;
const CURLY = /[“”„‟‘’«»＂]/;

/** Words of other rule languages, and what this one says. */
const SYNONYMS: Record<string, string> = {
  block: "deny forbid prevent reject refuse never disallow",
  notify: "warn log audit alert remind",
  exec: "run execute command spawn",
  write: "edit modify change",
  unlink: "delete remove rm",
  connect: "network net send",
  recv: "receive",
  because: "reason message why",
  if: "when where",
  unless: "until except",
  exits: "exit returns status succeeds passes",
  "lineage-includes": "lineage lineage_includes",
  use: "import include",
  and: "&& &",
  or: "|| |",
  not: "!",
  "=>": "-> =",
  "=": ":",
};

/** Turns a failure of the grammar into a message that names its cause. */
export function explainSyntax(failure: ParseFailure): PolicyError {
  const { text, at, span } = failure;
  LEXEME.lastIndex = at;
  const found = LEXEME.exec(text)?.[0] ?? "";
  const end = text.slice(0, at).trimEnd().length;
  const before = span(Math.max(0, end - 1), end);
  const stop = { ...failure, found, before, here: found ? span(at, at + found.length) : before };
  return badCharacter(stop) ?? badQuote(stop) ?? missingMark(stop) ?? wrongWord(stop) ?? unexpected(stop);
}

function badCharacter({ text, found, here, span }: Stop): PolicyError | undefined {
  const nul = text.indexOf("\0");
  if (nul >= 0) {
    const message = "this file holds NUL bytes, as one saved as UTF-16 does";
    return new PolicyError(message, span(nul, nul + 1), "save it as UTF-8");
  }
  if (/^[\p{Z}\p{C}]$/u.test(found)) {
    const name = found === "\u00a0" ? "a no-break space" : "an invisible character";
    return new PolicyError(`there is ${name} (${codePointName(found)}) here`, here, "replace it with a plain space");
  }
  const fence = /^(```|~~~).*/.exec(text.slice(here.start, here.start + 80))?.[0];
  if (fence) {
    const where = span(here.start, here.start + fence.length);
    return new PolicyError("this is a Markdown code fence", where, "remove it, and the one that matches it");
  }
  if (found === "/" && /\b(adds|message)\s*$/.test(text.slice(Math.max(0, here.start - 80), here.start))) {
    return new PolicyError("this regular expression is never closed", here, "end it with `/` on the same line");
  }
  if (found === "//") return new PolicyError("`//` does not start a comment", here, "write `#`");
  if (found === "," || found === ";") {
    return new PolicyError(`\`${found}\` is not part of the language`, here, "remove it: spaces separate everything");
  }
}

function badQuote({ text, found, here, expected, span }: Stop): PolicyError | undefined {
  const line = lineOf(text, here);
  const lineStart = here.start - here.column + 1;
  const unbalanced = line.matchAll(/"(?:[^"\\]|\\.)*("?)|#.*/g).some(([, closing]) => closing === "");
  const curly = CURLY.test(found[0] ?? "") ? here.column - 1 : unbalanced ? line.search(CURLY) : -1;
  if (curly >= 0) {
    const where = span(lineStart + curly, lineStart + curly + 1);
    return new PolicyError("this is a curly quote, as word processors make them", where, 'write a straight `"`');
  }
  if (found === "'" || found === "`") return new PolicyError("strings take double quotes", here, 'write `"`');
  if (found === '"' || (unbalanced && !KEYWORDS.has(found) && !expected.has("`:`"))) {
    const where = found === '"' ? span(here.start, lineStart + line.length) : here;
    const fix = 'add the missing `"`; inside a string, write `\\"` for a quote and `\\\\` for a backslash';
    return new PolicyError("a string on this line is never closed", where, fix);
  }
}

function missingMark({ found, expected, here, before }: Stop): PolicyError | undefined {
  if (expected.has("`:`")) {
    if (found && !KEYWORDS.has(found) && here.line === before.line && /^[\p{L}\p{N}]/u.test(found)) {
      return new PolicyError("a rule's name is one word, followed by a colon", here, "join its words with `-`");
    }
    return new PolicyError("a colon is missing after the name", before, "add `:`");
  }
  if (expected.has("`)`") && (!found || KEYWORDS.has(found))) {
    return new PolicyError("a `(` is never closed", before, "add `)`");
  }
  if (expected.has("a name") && found.startsWith('"')) {
    return new PolicyError("a name takes no quotes", here, `write ${found.slice(1, -1).replace(/\s+/g, "-")}`);
  }
}

function wrongWord({ found, expected, here, text }: Stop): PolicyError | undefined {
  const fitting = [...expected].flatMap((name) => (name.startsWith("`") ? [name.slice(1, -1)] : []));
  const mayDeclare = expected.has("`rule`");
  const misplaced = (suggestion: string): PolicyError =>
    new PolicyError(`\`${found}\` cannot stand here`, here, suggestion);
  if (found === "except" && expected.has("`without`")) {
    return misplaced("write `without` for arguments, or `unless target` for programs");
  }
  if (found === "allow" && mayDeclare) return misplaced("rules only restrict: make exceptions with `unless`");
  if (found === "if" && mayDeclare) return misplaced("a clause has one `if`, before `unless`; join terms with `and`");
  if (found === "unless" && mayDeclare) return misplaced("a clause has one `unless`, before `because`; use `or`");
  if (found === "because" && mayDeclare) return misplaced("a rule has one `because`, after its last clause");
  if (found === "since" || found === "exits") return misplaced(`write \`after exec "COMMAND" exits 0 since EVENT\``);
  if (found === "after" && expected.has("`unless`")) return misplaced("write `unless after` or `if after`");
  const meant =
    fitting.find((word) => SYNONYMS[word]?.split(" ").includes(found.toLowerCase())) ??
    (/^\w{2}/.test(found) && !KEYWORDS.has(found) ? closest(found, fitting) : undefined);
  if (meant) return misplaced(`did you mean \`${meant}\`?`);
  if (expected.has(STRING) && /^[^"$()=:]/.test(found) && !KEYWORDS.has(found)) {
    if (found === "[" || found === "{") return misplaced('a list is just its strings: `"a" "b"`');
    const word = /\S+/.exec(text.slice(here.start, here.start + 80))?.[0];
    if (here.column > 1) return misplaced(`put it in quotes, \`"${word}"\`, or write \`$${found}\` for a \`let\` list`);
  }
}

function unexpected({ found, expected, here }: Stop): PolicyError {
  const what = found ? `\`${found.slice(0, 60)}\`` : "the end of the policy";
  if (expected.has("`rule`")) {
    const fix = found.startsWith('"')
      ? "write `because` before a reason"
      : "a declaration starts with `rule`, `block`, `notify`, `kill`, `source`, `let`, `use` or `test`; `#` starts a comment";
    return new PolicyError(`${what} cannot stand here`, here, fix);
  }
  const names = expected.has("`after`") ? ["a condition"] : [...expected].filter((name) => name !== "a blank");
  const fix = expected.has("`after`")
    ? 'write a label, `approved`, `target "PATTERN"` or `after EVENT`'
    : "`actplane help language` shows the grammar";
  return new PolicyError(`expected ${listOf(names, "or")}, but found ${what}`, here, fix);
}
