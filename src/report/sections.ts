/** A report in words, section by section, for the terminal and the page alike. Nothing here is escaped yet. */

import { dayAndTime, plural, quoteWord } from "../text/display.ts";
import type { Denial } from "./denials.ts";
import type { CommandResult, RunReport } from "./report.ts";

export interface Row {
  text: string;
  /** What came of it. */
  note?: string;
  failed?: boolean;
}

export interface Section {
  title: string;
  summary?: string;
  rows: Row[];
  /** The rows are short, and several fit on a line. */
  inline?: boolean;
}

const OUTCOMES = { approved: "approved later", succeeded: "got past it", stopped: "did not get past it", unknown: "" };
const SIGNS = { added: "+", changed: "", deleted: "-" };

function duration(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes === 0) return `${Math.round(ms / 1000)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const commandOf = ({ command }: RunReport): string => command.map(quoteWord).join(" ");

export function factsOf({ started, ended, status, live, engine, audit }: RunReport): string {
  const lasted = ended && `exited ${status} after ${duration(Date.parse(ended) - Date.parse(started))}`;
  const state = lasted || (live ? "still live" : "its supervisor was killed");
  return `started ${dayAndTime(Date.parse(started))}, ${state} (${engine} engine${audit ? ", audit" : ""})`;
}

function resultRow({ command, runs, failures, status }: CommandResult, success: string): Row {
  const last = status === 0 ? success : status < 0 ? "was killed" : `failed with status ${status}`;
  return { text: command, note: runs > 1 ? `${last} (${runs} runs, ${failures} failed)` : last, failed: status !== 0 };
}

function commitRow({ id, subject, checks }: RunReport["commits"][number]): Row {
  const results = checks.map(({ command, passed }) => `${command} ${passed ? "passed" : "FAILED"}`);
  const failed = checks.some(({ passed }) => !passed);
  return {
    text: `${id.slice(0, 7)} ${subject}`,
    note: results.length ? `after ${results.join(", ")}` : "no check",
    failed,
  };
}

function denialRow({ rule, effect, denied, what, count, outcome }: Denial): Row {
  const verb = effect === "notify" ? "noticed" : denied ? "" : `would ${effect}`;
  const note = [rule, count > 1 && `${count}×`, verb, outcome && OUTCOMES[outcome]].filter(Boolean).join(", ");
  return { text: what, note, failed: outcome === "stopped" };
}

/** The first of each group, then the second of each, so that a flood in one hides no other. */
function interleaved<Item>(items: Item[], groupOf: (item: Item) => string): Item[] {
  const ranked = [...Map.groupBy(items, groupOf).values()].flatMap((group) => [...group.entries()]);
  return ranked.sort(([a], [b]) => a - b).map(([, item]) => item);
}

function filesSection({ files, counts }: RunReport): Section {
  const parts = (["added", "changed", "deleted"] as const).flatMap((verb) =>
    counts?.[verb] ? `${counts[verb]} ${verb}` : [],
  );
  if (counts?.ignored) parts.push(`${counts.ignored} that git ignores`);
  const { plain = [], ignored = [] } = Object.groupBy(files, (file) => (file.ignored ? "ignored" : "plain"));
  const ordered = [...interleaved(plain, ({ path, change }) => `${change} ${path.split("/", 1)}`), ...ignored];
  const rows = ordered.map(({ path, change }) => ({ text: SIGNS[change] + path }));
  return { title: "Files", summary: parts.join(", "), rows, inline: true };
}

/** The sections that are not empty. */
export function sectionsOf(report: RunReport): Section[] {
  const { commits, counts, pushes, pushed, checks, hosts, installs, denials, unmet, warnings } = report;
  const operations = denials.reduce((sum, { count }) => sum + count, 0);
  const sections: Section[] = [
    { title: "Unmet", rows: unmet.map((text) => ({ text, failed: true })), inline: true },
    { title: "Commits", summary: String(counts?.commits), rows: commits.map(commitRow) },
    {
      title: "Pushes",
      rows: [
        ...pushed.map(({ ref, id }) => ({ text: ref, note: `is now at ${id.slice(0, 7)}` })),
        ...pushes.map((push) => resultRow(push, "succeeded")),
      ],
    },
    { title: "Checks", rows: checks.map((check) => resultRow(check, "passed")) },
    filesSection(report),
    { title: "Hosts", rows: hosts.map((text) => ({ text })), inline: true },
    { title: "Packages", rows: installs.map((install) => resultRow(install, "succeeded")) },
    {
      title: "Denials",
      summary: plural(operations, "operation"),
      rows: interleaved(denials, ({ rule }) => rule).map(denialRow),
    },
    { title: "Not recorded", rows: warnings.map((text) => ({ text })) },
  ];
  return sections.filter(({ rows }) => rows.length > 0);
}
