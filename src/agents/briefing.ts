import type { Layer } from "../compile/layer.ts";
import { escapeLine, plural, shorten } from "../feedback/text.ts";
import type { Rule } from "../policy/policy.ts";

const LIST_LENGTH = 4000;
const CLAUSE_LENGTH = 100;
const BECAUSE_LENGTH = 200;

const INTRODUCTION = `This session runs under actplane, which enforces the project's rules on every process that you start and on \
your file tools. What a rule blocks fails with "Operation not permitted", and a message that starts with "actplane:" \
says why and what to do next. Follow it: another command or a script that does the same is blocked too. The rules:`;

const oneLine = (text: string, length: number): string => escapeLine(shorten(text.replace(/\s+/g, " "), length));

function describe({ name, clauses, because }: Rule, texts: Record<string, string>): string {
  const written = clauses.map(({ span }) => texts[span.file]?.slice(span.start, span.end)).join("; ");
  return `- ${escapeLine(name)} [${oneLine(written, CLAUSE_LENGTH)}] ${oneLine(because ?? "", BECAUSE_LENGTH)}`.trim();
}

/** The rules in force, short enough to stand at the start of every conversation. */
export function briefing(layers: Layer[]): string {
  const rules = layers.flatMap(({ policy, audit }) => (audit ? [] : policy.rules.map((rule) => ({ rule, policy }))));
  if (rules.length === 0) return "";
  const lines: string[] = [];
  let length = 0;
  for (const { rule, policy } of rules) {
    const line = describe(rule, policy.texts);
    length += line.length;
    if (length > LIST_LENGTH) break;
    lines.push(line);
  }
  const rest = rules.length - lines.length;
  if (rest > 0) lines.push(`- and ${plural(rest, "more rule")}, which \`actplane status\` lists`);
  return [INTRODUCTION, ...lines].join("\n");
}
