/** A report as one HTML page, which has no script and loads nothing. */

import { clock, escapeLine } from "../text/display.ts";
import type { RunReport, TimelineEvent } from "./report.ts";
import { commandOf, factsOf, type Row, type Section, sectionsOf } from "./sections.ts";

const ROWS_OPEN = 12;
const LANES: Record<TimelineEvent["kind"], string> = {
  run: "run",
  commit: "commits",
  push: "pushes",
  check: "checks",
  install: "packages",
  host: "hosts",
  denial: "denials",
  person: "you",
  checkpoint: "checkpoints",
};

const STYLE = `
:root { color-scheme: light dark; --dim: light-dark(#59636e, #9aa4af); --line: light-dark(#d8dee4, #363d46);
  --good: light-dark(#1a6fb5, #6cb6ff); --bad: light-dark(#c4252f, #ff8a80) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem; margin-bottom: .2rem } h2 { font-size: 1.05rem; margin: 1.8rem 0 .4rem }
p { margin: .2rem 0 } small, .note, summary, time, .axis { color: var(--dim); font-weight: normal }
code, pre, time { font: 13px/1.6 ui-monospace, monospace } pre { white-space: pre-wrap; margin: 0 0 .6rem }
ul { list-style: none; margin: 0; padding: 0 } summary { cursor: pointer; padding: .3rem 0 }
li { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 1.5rem; padding: .2rem 0; border-top: 1px solid var(--line) }
.failed > .note, .failed > code:only-child { color: var(--bad) } li:target { outline: 2px solid var(--good) }
.lanes { display: grid; grid-template-columns: 6.5rem 1fr; align-items: center; margin-right: 6px }
.lane { position: relative; height: 1.5rem; background: linear-gradient(var(--line), var(--line)) center / 100% 1px no-repeat }
.lane a { position: absolute; top: 6px; width: 12px; height: 12px; margin-left: -6px; border-radius: 50%; background: var(--good) }
.lane a.failed { background: var(--bad); border-radius: 0 }
.axis { grid-column: 2; display: flex; justify-content: space-between }`;

/** The run's text, which can neither be markup nor reorder what is around it. */
const text = (value: string): string => Bun.escapeHTML(escapeLine(value));

function item({ text: name, note, failed }: Row, attributes = "", before = ""): string {
  const after = note ? `<span class="note">${text(note)}</span>` : "";
  return `<li${attributes}${failed ? ' class="failed"' : ""}><code>${before}${text(name)}</code>${after}</li>`;
}

function list(items: string[]): string {
  const rest = items.slice(ROWS_OPEN);
  const folded = rest.length
    ? `<details><summary>${rest.length} more</summary><ul>${rest.join("")}</ul></details>`
    : "";
  return `<ul>${items.slice(0, ROWS_OPEN).join("")}</ul>${folded}`;
}

const section = ({ title, summary, rows }: Section): string =>
  `<h2>${title} <small>${text(summary ?? "")}</small></h2>${list(rows.map((row) => item(row)))}`;

function lanes({ timeline, started, ended }: RunReport): string {
  const firstMs = Date.parse(started);
  const lastMs = ended ? Date.parse(ended) : (timeline.at(-1)?.timeMs ?? firstMs);
  const mark = ([index, { timeMs, text: name, failed }]: [number, TimelineEvent]): string => {
    const percent = Math.min(Math.max((timeMs - firstMs) / (lastMs - firstMs || 1), 0), 1) * 100;
    const label = text(`${clock(timeMs)} ${name}`);
    return `<a href="#event-${index}" title="${label}" style="left:${percent.toFixed(2)}%"${failed ? ' class="failed"' : ""}></a>`;
  };
  const byKind = Map.groupBy(timeline.entries(), ([, { kind }]) => kind);
  const rows = Object.entries(LANES).flatMap(([kind, name]) => {
    const events = byKind.get(kind as TimelineEvent["kind"]);
    return events ? `<span>${name}</span><div class="lane">${events.map(mark).join("")}</div>` : [];
  });
  return `<div class="lanes">${rows.join("")}<div class="axis"><time>${clock(firstMs)}</time><time>${clock(lastMs)}</time></div></div>`;
}

export function reportPage(report: RunReport): string {
  const events = report.timeline.map(({ timeMs, kind, text: name, failed }, index) =>
    item({ text: name, note: kind, failed }, ` id="event-${index}"`, `<time>${clock(timeMs)}</time> `),
  );
  const allow = report.allow.map(
    ({ step, line }) => `<pre><span class="note"># ${text(step)}</span>\n${text(line)}</pre>`,
  );
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>actplane run ${text(report.run)}</title>
<style>${STYLE}</style>
<h1>Run ${text(report.run)}</h1>
<p><code>${text(commandOf(report))}</code> in <code>${text(report.root)}</code></p>
<p class="note">${text(factsOf(report))}</p>
<h2>Timeline</h2>
${lanes(report)}
<details><summary>${events.length} events</summary><ul>${events.join("")}</ul></details>
${sectionsOf(report).map(section).join("\n")}
${allow.length ? `<h2>To allow what was denied</h2>${allow.join("")}` : ""}
</html>`;
}
