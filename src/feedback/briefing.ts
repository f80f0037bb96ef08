import type { Layer } from "../compile/layer.ts";
import { clausesText } from "../policy/lines.ts";
import { escapeLine, plural, shorten } from "../text/display.ts";

type Source = Pick<Layer, "policy" | "audit">;

const LIST_LENGTH = 4000;
const CLAUSE_LENGTH = 100;
const BECAUSE_LENGTH = 200;

const INTRODUCTION = [
  "This session runs under actplane, which enforces the project's rules on your file tools and on every process that",
  'you start. What a rule blocks fails with "Operation not permitted", and a message from actplane says why and what',
  "to do next. Follow it: another command or a script that does the same is blocked too. The rules:",
].join(" ");

const oneLine = (text: string, length: number): string => escapeLine(shorten(text.replace(/\s+/g, " "), length));

function* ruleLines(layers: Source[], clauseLength: number, becauseLength: number): Generator<string> {
  for (const { policy, audit } of layers) {
    for (const rule of policy.rules) {
      const { name, because = "" } = rule;
      const title = escapeLine(name) + (audit ? " (only reported)" : "");
      yield `- ${title} [${oneLine(clausesText(rule, policy), clauseLength)}] ${oneLine(because, becauseLength)}`.trimEnd();
    }
  }
}

/** Every rule in full. */
export const ruleList = (layers: Source[]): string =>
  [...ruleLines(layers, Infinity, Infinity)].join("\n") || "There are no rules.";

/** The rules in force, short enough to stand at the start of every conversation. */
export function briefing(layers: Source[]): string {
  const enforced = layers.filter(({ audit }) => !audit);
  const lines: string[] = [];
  let length = 0;
  for (const line of ruleLines(enforced, CLAUSE_LENGTH, BECAUSE_LENGTH)) {
    length += line.length;
    if (length > LIST_LENGTH) break;
    lines.push(line);
  }
  const rest = enforced.reduce((count, { policy }) => count + policy.rules.length, 0) - lines.length;
  if (rest > 0) lines.push(`- and ${plural(rest, "more rule")}, which actplane's \`rules\` tool lists`);
  return lines.length > 0 ? [INTRODUCTION, ...lines].join("\n") : "";
}
