/** Ties a drafted policy to the lines of prose that it came from. */

import { readTree } from "../policy/read-tree.ts";
import { escapeLine, shorten } from "../text/display.ts";

/** An instruction file. */
export interface Prose {
  name: string;
  lines: string[];
}

const CITATION = /^\s*# (from|cannot enforce) lines? (\d+)(?:\s*-\s*(\d+))?\b:?\s*(.*)$/i;
const QUOTE_LENGTH = 100;

interface Citation {
  enforced: boolean;
  first: number;
  last: number;
  remark: string;
}

function citationIn(line: string): Citation | undefined {
  const [, kind, first, last = first, remark = ""] = CITATION.exec(line) ?? [];
  if (!kind) return undefined;
  return { enforced: kind.toLowerCase() === "from", first: Number(first), last: Number(last), remark };
}

/** What is wrong with the citations of a draft that parses, in words for its author. */
export function citationProblems(draft: string, file: string, prose: Prose): string[] {
  const lines = draft.split("\n");
  if (!lines.some(citationIn)) return [`${file}: error: the draft cites no line of ${prose.name}`];
  const dangling = lines.flatMap((line, index) => {
    const { first, last } = citationIn(line) ?? {};
    if (first === undefined || last === undefined) return [];
    if (first <= last && last <= prose.lines.length && prose.lines[first - 1]?.trim()) return [];
    return `${file}:${index + 1}: error: ${prose.name} has no text at the line that this comment cites`;
  });
  const uncited = readTree(draft, file).declarations.flatMap(({ type, span }) => {
    if (type !== "rule" && type !== "use") return [];
    for (let above = span.line - 2; /^\s*(#|let |source |$)/.test(lines[above] ?? "-"); above--) {
      if (citationIn(lines[above] ?? "")?.enforced) return [];
    }
    return `${file}:${span.line}: error: this needs a \`# from line N\` comment above it`;
  });
  return [...dangling, ...uncited];
}

/** Gives each citation the prose's own words, and gathers at the end every instruction that has no rule. */
export function quoteSources(draft: string, prose: Prose): string {
  const quote = (first: number, last = first): string => {
    const words = prose.lines.slice(first - 1, last).map((line) => line.trim().replace(/^([-*+]|\d+[.)])\s+/, ""));
    return escapeLine(`${prose.name}:${first}: ${shorten(words.join(" "), QUOTE_LENGTH)}`);
  };
  const citations = draft.split("\n").flatMap((line) => citationIn(line) ?? []);
  const body = draft.split("\n").flatMap((line) => {
    const citation = citationIn(line);
    if (!citation) return line;
    return citation.enforced ? `# ${quote(citation.first, citation.last)}` : [];
  });
  const unenforceable = citations
    .filter(({ enforced }) => !enforced)
    .map(({ first, last, remark }) => `#   ${quote(first, last)}${remark && ` (${remark})`}`);
  const passedOver = instructionLines(prose)
    .filter((line) => !citations.some(({ first, last }) => first <= line && line <= last))
    .map((line) => `#   ${quote(line)}`);
  const sections = [
    escapeLine(`# Drafted by a model from ${prose.name}. After a change, run \`actplane check\`.`),
    body.join("\n").trim(),
    unenforceable.length > 0 && ["# An operating system cannot enforce these:", ...unenforceable].join("\n"),
    passedOver.length > 0 && ["# The model passed over these:", ...passedOver].join("\n"),
  ];
  return `${sections.filter(Boolean).join("\n\n")}\n`;
}

/** The lines that read like an order. */
const instructionLines = ({ lines }: Prose): number[] =>
  lines.flatMap((line, index) => (/^(?!#).*\b(never|always|must|do not|don['’]t)\b/i.test(line) ? [index + 1] : []));
