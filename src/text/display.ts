import { type Bytes, fromBytes } from "../evaluate/operation.ts";
import { escapeLine } from "../policy/escape.ts";

export { escapeLine };

/** JSON that is as safe to display. JSON itself leaves DEL, C1 and the direction marks as they are. */
export const safeJson = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(/[^ -~\n]/g, (character) =>
    escapeLine(character) === character ? character : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const escapeLines = (text: string): string => text.split("\n").map(escapeLine).join("\n");

export const showBytes = (bytes: Bytes): string => escapeLine(fromBytes(bytes));

/** One word of a shell command. */
export const quoteWord = (word: string): string =>
  /^[\p{L}\p{N}_@%+=:,./-]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export const showCommand = (argv: string[]): string => escapeLine(argv.map(quoteWord).join(" "));

export const shorten = (text: string, length: number): string =>
  text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`;

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The local time of day, as `14:02:11`. Locale formatting would load ICU, which costs milliseconds. */
export const clock = (timeMs: number): string => new Date(timeMs).toTimeString().slice(0, 8);

/** The local date and time, as `2026-03-14 14:02`. */
export function dayAndTime(timeMs: number): string {
  const local = new Date(timeMs - new Date(timeMs).getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 16).replace("T", " ");
}

/** Rows with their columns lined up. */
export function table(rows: string[][], indent = ""): string {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return rows.map((row) => indent + line(row).trimEnd()).join("\n");
}
