import { PolicyError } from "./error.ts";
import { escapeLine } from "./escape.ts";
import { lineOf } from "./lines.ts";
import type { Span } from "./policy.ts";

/** Something to say about a place in a policy. */
export interface Diagnostic {
  message: string;
  span?: Span | undefined;
  suggestion?: string | undefined;
}

/** A PolicyError that brings the texts its span points into, since a policy that failed to parse has none to give. */
export class SourcedError extends PolicyError {
  constructor(
    error: PolicyError,
    readonly texts: Record<string, string>,
  ) {
    super(error.message, error.span, error.suggestion);
  }
}

const CONTEXT = 70;
const LONGEST_MESSAGE = 600;

/** The place, the message, the line with an underline, and the suggestion. It ends without a newline. */
export function formatDiagnostic(severity: string, diagnostic: Diagnostic, texts: Record<string, string>): string {
  const { message, span, suggestion } = diagnostic;
  const place = span ? `${escapeLine(span.file)}:${span.line}:${span.column}: ` : "";
  const lines = [`${place}${severity}: ${brief(message)}`];
  const text = span && texts[span.file];
  if (span && typeof text === "string") lines.push(...excerpt(text, span));
  if (suggestion) lines.push(`  help: ${brief(suggestion)}`);
  return lines.join("\n");
}

/** `texts` is needed only for an error of the compiler: pass the policy's. */
export function formatPolicyError(error: PolicyError, texts: Record<string, string> = {}): string {
  return formatDiagnostic("error", error, error instanceof SourcedError ? error.texts : texts);
}

function brief(text: string): string {
  const half = LONGEST_MESSAGE / 2;
  return escapeLine(text.length > LONGEST_MESSAGE ? `${text.slice(0, half)}…${text.slice(-half)}` : text);
}

function excerpt(text: string, span: Span): string[] {
  const show = (part: string): string => escapeLine(part.replaceAll("\t", "  "));
  const line = lineOf(text, span);
  const from = span.column - 1;
  const to = from + Math.min(span.end - span.start, 2 * CONTEXT);
  const head = show((from > CONTEXT ? "…" : "") + line.slice(Math.max(0, from - CONTEXT), from));
  const marked = show(line.slice(from, to));
  const tail = show(line.slice(to, to + CONTEXT) + (line.length > to + CONTEXT ? "…" : ""));
  const number = String(span.line);
  const underline = " ".repeat(Bun.stringWidth(head)) + "^".repeat(Math.max(1, Bun.stringWidth(marked)));
  return [`  ${number} | ${head}${marked}${tail}`, `  ${" ".repeat(number.length)} | ${underline}`];
}
