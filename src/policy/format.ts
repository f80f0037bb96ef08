/**
 * Lays a policy out. Only blanks change: every declaration, clause, reason and step starts a line, the
 * author's other line breaks stay, and so does every comment.
 */

import { normalizeText } from "./lines.ts";
import { readTree } from "./read-tree.ts";
import { withoutSpans } from "./survey.ts";
import type { Declaration } from "./syntax.ts";

const INDENT = "  ";
const REGEX = /\/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n])+\/[a-z]*/;
const LEXEMES = new RegExp(
  `${REGEX.source}|${/#[^\n]*|"[^"\\]*(?:\\.[^"\\]*)*"|=>|[:=()]|(?<!(?:rule|approve)\s+)(?:adds|message)(?=\/)|\$?[^\s#"$:=()]+/.source}`,
  "gs",
);

/** A lexeme that must start a line. */
interface Opening {
  depth: number;
  /** A blank line sets it off from what comes before. */
  apart?: boolean;
}

interface Comment {
  text: string;
  blankBefore: boolean;
  indented: boolean;
}

/** The formatted text. Throws a PolicyError if the text does not parse. */
export function formatPolicy(written: string, file: string): string {
  const text = normalizeText(written);
  const { declarations } = readTree(text, file);
  const openings = openingsOf(declarations);
  const printer = new Printer();
  let end = 0;
  for (const { 0: lexeme, index } of text.matchAll(LEXEMES)) {
    const gap = text.slice(end, index);
    end = index + lexeme.length;
    if (lexeme.startsWith("#")) printer.comment(lexeme.trimEnd(), gap);
    else printer.lexeme(lexeme, gap, openings.get(index));
  }
  const formatted = printer.finish();
  if (withoutSpans(readTree(formatted, file).declarations) === withoutSpans(declarations)) return formatted;
  throw new Error(`formatting would change what ${file} means, so it was left alone`);
}

function openingsOf(declarations: Declaration[]): Map<number, Opening> {
  const openings = new Map<number, Opening>();
  let afterBlock = false;
  for (const declaration of declarations) {
    const { span } = declaration;
    const named = declaration.type === "rule" && declaration.name;
    const body = declaration.type === "test" ? declaration.steps : named ? declaration.clauses : [];
    openings.set(span.start, { depth: 0, apart: afterBlock || body.length > 0 });
    for (const item of body) openings.set(item.span.start, { depth: 1 });
    if (declaration.type === "rule" && declaration.because) openings.set(declaration.because.span.start, { depth: 1 });
    afterBlock = body.length > 0;
  }
  return openings;
}

class Printer {
  private readonly lines: string[] = [];
  /** Comments on lines of their own, which take their indentation from what follows. */
  private comments: Comment[] = [];
  private depth = 0;
  /** A line of this clause started with `if` or `unless`, and what continues it hangs below that. */
  private inCondition = false;
  private previous = "";

  comment(text: string, gap: string): void {
    if (this.previous && !gap.includes("\n")) this.append(`  ${text}`);
    else this.comments.push({ text, blankBefore: hasBlankLine(gap), indented: !gap.endsWith("\n") && gap !== "" });
  }

  lexeme(lexeme: string, gap: string, opening: Opening | undefined): void {
    if (!opening && !gap.includes("\n")) {
      this.append(lexeme === ":" || lexeme === ")" || this.previous === "(" ? lexeme : ` ${lexeme}`);
    } else {
      const condition = lexeme === "if" || lexeme === "unless";
      const depth = opening?.depth ?? this.depth + (this.inCondition && !condition ? 2 : 1);
      this.inCondition = !opening && (this.inCondition || condition);
      if (depth === 0) this.closeBody();
      const attached = this.comments.some((comment) => comment.blankBefore) || hasBlankLine(gap);
      if (opening?.apart && !attached) this.blank();
      this.flush(this.comments.splice(0), depth);
      if (hasBlankLine(gap)) this.blank();
      this.lines.push(INDENT.repeat(depth) + lexeme);
      this.depth = opening?.depth ?? this.depth;
    }
    this.previous = lexeme;
  }

  finish(): string {
    this.closeBody();
    this.flush(this.comments, 0);
    return this.lines.map((line) => `${line}\n`).join("");
  }

  /** Indented comments right under a rule's body belong to it, and not to the next declaration. */
  private closeBody(): void {
    if (this.depth === 0) return;
    const count = this.comments.findIndex((comment) => !comment.indented || comment.blankBefore);
    this.flush(this.comments.splice(0, count < 0 ? Infinity : count), 1);
  }

  private flush(comments: Comment[], depth: number): void {
    for (const { text, blankBefore } of comments) {
      if (blankBefore) this.blank();
      this.lines.push(INDENT.repeat(depth) + text);
    }
  }

  private blank(): void {
    if (this.lines.at(-1)) this.lines.push("");
  }

  private append(text: string): void {
    this.lines[this.lines.length - 1] += text;
  }
}

function hasBlankLine(gap: string): boolean {
  return gap.indexOf("\n") !== gap.lastIndexOf("\n");
}
