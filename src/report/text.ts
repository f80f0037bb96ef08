/** A report for a terminal, where it fits on one screen. */

import { escapeLine, shorten } from "../text/display.ts";
import type { RunReport } from "./report.ts";
import { commandOf, factsOf, type Row, type Section, sectionsOf } from "./sections.ts";

const WIDTH = 120;
const LEAST_TEXT_WIDTH = 50;
/** The lines that the sections share. Each has at least its title and one row. */
const BODY_LINES = 32;
const INLINE_LINES = 3;
const POLICY_LINES = 4;

function rowLine({ text, note }: Row): string {
  const after = note ? ` — ${escapeLine(note)}` : "";
  return shorten(`  ${shorten(escapeLine(text), Math.max(WIDTH - 2 - after.length, LEAST_TEXT_WIDTH))}${after}`, WIDTH);
}

/** Each line, with the number of rows on it. */
function linesOf({ rows, inline }: Section): [line: string, rows: number][] {
  if (!inline) return rows.slice(0, BODY_LINES).map((row) => [rowLine(row), 1]);
  const lines: [string, number][] = [];
  for (const word of rows.map(rowLine)) {
    const last = lines.at(-1);
    if (last && last[0].length + word.length <= WIDTH) lines[lines.length - 1] = [last[0] + word, last[1] + 1];
    else if (lines.length < INLINE_LINES) lines.push([word, 1]);
    else break;
  }
  return lines;
}

function body(sections: Section[]): string[] {
  const all = sections.map(linesOf);
  const height = (most: number): number => all.reduce((sum, { length }) => sum + 1 + Math.min(length, most), 0);
  let most = BODY_LINES;
  while (most > 1 && height(most) > BODY_LINES) most--;
  return sections.flatMap(({ title, summary, rows }, index) => {
    const shown = all[index]?.slice(0, most) ?? [];
    const count = shown.reduce((sum, [, onLine]) => sum + onLine, 0);
    const notes = [summary, count < rows.length && `${count} shown; --html and --json have more`].filter(Boolean);
    return [notes.length ? `${title} (${notes.join("; ")})` : title, ...shown.map(([line]) => line)];
  });
}

/** A policy line is never cut short, since it is there to be copied. */
function policyLines({ allow }: RunReport): string[] {
  if (allow.length === 0) return [];
  const rest = allow.length > POLICY_LINES ? ` (${POLICY_LINES} of ${allow.length} changes)` : "";
  const lines = allow.slice(0, POLICY_LINES).flatMap(({ step, line }) => [`  # ${step}`, `  ${line}`]);
  return [`To allow what was denied${rest}`, ...lines.map(escapeLine)];
}

export function reportText(report: RunReport): string {
  const sections = sectionsOf(report);
  return [
    shorten(escapeLine(`Run ${report.run} in ${report.root}: ${commandOf(report)}`), 2 * WIDTH),
    factsOf(report),
    ...(sections.length ? body(sections) : ["It changed no file, reached no host and met no rule."]),
    ...policyLines(report),
  ].join("\n");
}
