import { type Diagnostic, formatDiagnostic } from "../policy/format-error.ts";
import type { Policy } from "../policy/policy.ts";
import { escapeLine, plural, table } from "../text/display.ts";
import type { Findings } from "./check.ts";
import type { Explanation } from "./explain.ts";
import type { Matches } from "./matches.ts";

export interface CheckReport extends Findings {
  files: string[];
  root: string;
  domain?: string;
  policy: Policy;
  /** Where the meaning differs from the prototype's. */
  notes: Diagnostic[];
  explanations?: Explanation[];
}

/** Of each severity, on a terminal. `--json` has them all. */
const MOST_SHOWN = 200;

export const failuresOf = ({ tests }: Findings): Diagnostic[] => tests.flatMap(({ failure }) => failure ?? []);

export function diagnosticJson({ message, span, suggestion }: Diagnostic): object {
  const place = span && { file: span.file, line: span.line, column: span.column, length: span.end - span.start };
  return { message, ...place, suggestion };
}

export function reportJson(report: CheckReport): object {
  const { files, root, domain, policy, warnings, notes, tests, explanations } = report;
  const errors = failuresOf(report).map(diagnosticJson);
  return {
    ok: errors.length === 0,
    files,
    root,
    domain,
    errors,
    warnings: warnings.map(diagnosticJson),
    notes: notes.map(diagnosticJson),
    rules: policy.rules.map(({ name, span, because }) => ({ name, file: span.file, line: span.line, because })),
    tests: tests.map(({ name, span, failure }) => ({ name, file: span.file, line: span.line, passed: !failure })),
    explanations,
  };
}

export function reportText(report: CheckReport): string {
  const { policy, explanations = [], root } = report;
  const show = (severity: string, diagnostics: Diagnostic[]): string[] => [
    ...diagnostics.slice(0, MOST_SHOWN).map((each) => formatDiagnostic(severity, each, policy.texts)),
    ...(diagnostics.length > MOST_SHOWN
      ? [`… and ${plural(diagnostics.length - MOST_SHOWN, `more ${severity}`)}`]
      : []),
  ];
  return [
    ...(report.explanations ? [`The project root is ${escapeLine(root)}.`] : []),
    ...explanations.map(explanationText),
    ...show("note", report.notes),
    ...show("warning", report.warnings),
    ...show("error", failuresOf(report)),
    summary(report),
  ].join("\n\n");
}

function summary(report: CheckReport): string {
  const { files, domain, policy, tests, warnings, notes } = report;
  const failed = failuresOf(report).length;
  const parts = [
    plural(policy.rules.length, "rule"),
    tests.length > 0 &&
      (failed ? `${failed} of ${plural(tests.length, "test")} failed` : `${plural(tests.length, "test")} passed`),
    warnings.length > 0 && plural(warnings.length, "warning"),
    notes.length > 0 && `${plural(notes.length, "difference")} from the prototype`,
  ];
  const subject = files.join(", ") + (domain ? ` (domain ${domain})` : "");
  return escapeLine(`${subject}: ${failed ? "failed" : "ok"}: ${parts.filter(Boolean).join(", ")}`);
}

function explanationText({ title, place, sentences, because, patterns }: Explanation): string {
  const head = title.endsWith(place) ? title : `${title} (${place})`;
  const body = [...sentences, ...(because === undefined ? [] : [`Reason: ${because}`])];
  const rows = patterns.map((each) => [countText(each), `${each.pattern} → ${resolvedText(each)}`].map(escapeLine));
  return [escapeLine(head), ...body.map((line) => `  ${escapeLine(line)}`), table(rows, "    ")].join("\n").trimEnd();
}

function resolvedText({ resolved: [first = "", ...rest] }: Matches): string {
  return rest.length > 1 ? `${first} and ${rest.length} more` : [first, ...rest].join(" ");
}

function countText({ files, complete, projectOnly }: Matches): string {
  return `${complete ? "" : "at least "}${plural(files, "file")}${projectOnly ? " in the project" : ""}`;
}
