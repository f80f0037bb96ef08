import type { Site } from "../compile/layer.ts";
import { describeCommand, describeEvent, describeExpr, describePatterns } from "../policy/describe.ts";
import { EXAMINATIONS } from "../policy/examination.ts";
import { placeOf } from "../policy/lines.ts";
import type { Clause, LabelChange, Policy, Source, Span, Trust } from "../policy/policy.ts";
import { survey } from "../policy/survey.ts";
import { countMatches, type Matches } from "./matches.ts";

/** One declaration in plain English. */
export interface Explanation {
  title: string;
  place: string;
  sentences: string[];
  because?: string;
  patterns: Matches[];
}

const EFFECTS = { notify: "Gives a notice on", block: "Blocks", kill: "Kills the process for" } as const;

export function explain(policy: Policy, site: Site): Explanation[] {
  const filesOf = (part: Parameters<typeof survey>[0]) => survey(part).files.filter(({ op }) => op !== "in");
  const matches = countMatches(
    filesOf(policy).map(({ pattern }) => pattern),
    site,
  );
  const entry = (title: string, span: Span, sentences: string[], part: Partial<Policy> = {}): Explanation => {
    const values = new Set(filesOf(part).map(({ pattern }) => pattern.value));
    return {
      title,
      place: placeOf(span),
      sentences,
      patterns: [...values].flatMap((value) => matches.get(value) ?? []),
    };
  };
  return [
    ...policy.rules.map((rule) => ({
      ...entry(`rule ${rule.name}`, rule.span, rule.clauses.map(explainClause), { rules: [rule] }),
      because: rule.because,
    })),
    ...policy.sources.map((each) =>
      entry(`source ${each.label}`, each.span, [explainSource(each)], { sources: [each] }),
    ),
    ...policy.changes.map((each) => entry(`${each.kind} ${each.label}`, each.span, [explainChange(each)])),
    ...policy.hidden.map((each) =>
      entry("hide", each.include[0].span, [`Variables named ${describePatterns(each)} are taken out of the run.`]),
    ),
    ...policy.secrets.map(({ variable, hosts, span }) =>
      entry(`secret ${variable}`, span, [
        `The run holds a stand-in for ${variable}. Only HTTPS requests to ${describePatterns({ include: hosts, except: [] })} get its value.`,
      ]),
    ),
    ...policy.trusts.map((each) => entry(`trust ${each.kind}`, each.pattern.span, [explainTrust(each)])),
  ];
}

function explainClause({ effect, event, if: condition, unless, examines }: Clause): string {
  const terms = [condition && describeExpr(condition), examines && EXAMINATIONS[examines].meaning].filter(Boolean);
  const when = terms.length ? ` if ${terms.join(" and ")}` : "";
  const limit = event.op === "tool" ? " This rests on the agent's hooks, and not on the operating system." : "";
  return `${EFFECTS[effect]} ${describeEvent(event)}${when}${unless ? `, unless ${describeExpr(unless)}` : ""}.${limit}`;
}

function explainSource(source: Source): string {
  const cause =
    source.kind === "exec"
      ? `running ${describeCommand(source.command)}`
      : `${source.kind === "file" ? "reading" : "receiving from"} ${describePatterns(source.patterns)}`;
  return `A process gains label ${source.label} by ${cause}.`;
}

function explainChange({ kind, label, command }: LabelChange): string {
  const who = describeCommand(command);
  if (kind === "fresh") return `A program that ${who} itself starts begins without label ${label}.`;
  return `${who} and its descendants ${kind === "endorse" ? "have" : "neither have nor gain"} label ${label}.`;
}

function explainTrust({ kind, pattern: { value } }: Trust): string {
  return kind === "exec"
    ? `\`${value}\` counts as the program that it is named for, even if the run wrote it.`
    : `\`${value}\` may be used although it starts processes outside the run, or is a proxy.`;
}
