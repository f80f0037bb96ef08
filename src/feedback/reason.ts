import type picocolors from "picocolors";
import type { CompiledClause, Layer } from "../compile/layer.ts";
import type { Report } from "../engine/engine.ts";
import { type Attempt, type Bytes, type Firing, fromBytes } from "../evaluate/operation.ts";
import { isBare } from "../policy/change-terms.ts";
import { type Effect, ESCAPE_RULE, NAMES_RULE, SELF_RULE } from "../policy/policy.ts";
import { secretsIn } from "../project/secrets.ts";
import { escapeLine, shorten } from "../text/display.ts";
import { type Allowance, allowanceFor, trustAllowance } from "./allowance.ts";
import { escapeWords, faultWords, SELF_WORDS, selfWords } from "./built-in.ts";
import { exceptionLine } from "./exception.ts";
import { attemptPhrase, patternsPhrase, targetText } from "./phrases.ts";
import { explain } from "./why.ts";

const LONGEST_TARGET = 8192;
const STRENGTH: Record<Effect, number> = { notify: 0, block: 1, kill: 2 };

/** Why one rule fired on one operation. Its texts are not escaped yet, except `what`. */
export interface Reason {
  rule: string;
  layer?: number;
  /** `FILE:LINE`, unless the rule is built in. */
  place?: string;
  effect: Effect;
  denied: boolean;
  op: Attempt;
  target: Bytes;
  /** The target for the log. */
  shownTarget: string;
  /** "`git push`", or "writing src/main.go". */
  what: string;
  program: string;
  because?: string;
  why?: string;
  next?: string;
  allow?: Allowance;
}

export interface WordingContext {
  root: string;
  layerOf(id: number): Layer | undefined;
}

type RulesReport = Extract<Report, { kind: "rules" }>;

/** Tells apart rules of one name in different layers, such as the unnamed `--rule` of two child domains. */
export const identityOf = ({ rule, layer }: Pick<Reason, "rule" | "layer">): string =>
  rule === SELF_RULE || rule === ESCAPE_RULE ? rule : `${layer} ${rule}`;

/** One reason for each rule that fired, strongest first. */
export function wordReport(report: Report, context: WordingContext): Reason[] {
  if (report.kind !== "rules") {
    const words = report.kind === "guard" ? SELF_WORDS : faultWords(report.cause);
    return [{ ...attempted(report, report, context), effect: "block", denied: true, ...words }];
  }
  const weight = ({ denies, effect }: Firing): number => (denies ? 3 : 0) + STRENGTH[effect];
  const byRule = new Map<string, Reason>();
  for (const firing of report.firings.toSorted((a, b) => weight(b) - weight(a))) {
    const layer = context.layerOf(firing.layer);
    const clause = layer?.clauses[firing.clause];
    // A layer can be replaced or retired while its report is on the way.
    const rule = clause?.rule.name ?? `layer ${firing.layer}`;
    const name = { rule, layer: firing.layer };
    if (rule === NAMES_RULE || firing.quiet || byRule.has(identityOf(name))) continue;
    const effect = firing.effect === "kill" && firing.denies && !report.kills ? "block" : firing.effect;
    const words = layer && clause && clauseWords(firing, clause, layer, report, context);
    byRule.set(identityOf(name), {
      ...attempted(firing, report, context),
      ...name,
      effect,
      denied: firing.denies,
      ...words,
    });
  }
  return [...byRule.values()];
}

function attempted({ op, target }: { op: Attempt; target: Bytes }, { actor }: Report, { root }: WordingContext) {
  const shown = secretsIn(root).redact(target);
  const shownTarget = shorten(targetText(op, shown), LONGEST_TARGET);
  return {
    op,
    target,
    shownTarget,
    what: escapeLine(attemptPhrase(op, shown, root)),
    program: fromBytes(actor.program),
  };
}

function clauseWords(
  firing: Firing,
  clause: CompiledClause,
  layer: Layer,
  report: RulesReport,
  context: WordingContext,
): Partial<Reason> {
  const { name, because } = clause.rule;
  if (name === SELF_RULE) return selfWords(firing, clause.clause, report.actor, context.root);
  if (name === ESCAPE_RULE) return { ...escapeWords(firing, report.actor), allow: trustAllowance(firing) };
  const { file, line } = clause.clause.span;
  const { why, next, hints } = explain({
    ...context,
    clause,
    layer,
    snapshot: report.snapshot,
    findings: firing.findings,
  });
  const secrets = secretsIn(context.root);
  // A line that allowed this target would have to repeat the secret in it.
  const isQuotable = secrets.redact(firing.target) === firing.target;
  const exception = firing.denies && isQuotable && exceptionLine(clause.clause, firing, layer.root);
  if (exception)
    hints.push(`To allow it, a person can write \`${exception}\` in the policy and run \`actplane reload\`.`);
  const advice = [adviceFor(firing, next, because), ...hints].filter(Boolean).join(" ");
  const allow = isQuotable ? allowanceFor(clause.clause, firing, layer.policy, layer.root) : undefined;
  return {
    allow,
    place: `${file}:${line}`,
    because,
    why: secrets.redact(why.join("; ")) || matchPhrase(clause),
    next: advice || undefined,
  };
}

function matchPhrase({ clause: { event } }: CompiledClause): string | undefined {
  if (isBare(event) || event.op === "tool" || event.op === "request") return undefined;
  if (event.op === "exec") return "the rule covers this command, however it is started";
  const { include, except } = event.patterns;
  return `the rule covers ${patternsPhrase(include, "and")}${except.length ? `, except ${patternsPhrase(except, "and")}` : ""}`;
}

function adviceFor({ op, denies }: Firing, next?: string, because?: string): string | undefined {
  if (!denies || op === "finish") return next && `${next}.`;
  const instead = because ? "follow the rule" : "go on without it";
  const step = next ? `${next}, then try again.` : `${instead}, or tell the person you work for that you need this.`;
  if (op === "tool") return step;
  // A rule may well point to another command that does the same job.
  return `${step} Other ways to ${op === "exec" ? "run this command" : "do the same"} are blocked too.`;
}

function headline({ effect, denied, op, what, program }: Reason): string {
  if (effect === "notify") return `noticed ${what}`;
  if (!denied) return `would ${effect} ${what}`;
  if (effect === "block") return `blocked ${what}`;
  return op === "exec" || !program ? `killed ${what}` : `killed \`${escapeLine(program)}\` for ${what}`;
}

const PLAIN = { bold: String, dim: String, red: String, yellow: String };

/** Loading picocolors opens `process.stdout`, which takes milliseconds and would keep the command's output open. */
const palette = () => (require("picocolors") as typeof picocolors).createColors(true);

/** Without a final newline. Every line after the first is indented, so that none can pass for actplane's own. */
export function formatReason(reason: Reason, colour = false, title = headline(reason)): string {
  const { bold, dim, red, yellow } = colour ? palette() : PLAIN;
  const { rule, place, because, why, next } = reason;
  const source = escapeLine(place && place !== rule ? `(rule ${rule}, ${place})` : `(rule ${rule})`);
  return [
    `${(reason.denied ? red : yellow)("actplane:")} ${bold(title)} ${dim(source)}`,
    ...(because?.split("\n").map(escapeLine) ?? []),
    ...(why ? [`${dim("why:")} ${escapeLine(why)}`] : []),
    ...(next ? [`${dim("next:")} ${escapeLine(next)}`] : []),
  ].join("\n  ");
}

/** A `finish` rule that still fires when there is no agent left to send back. */
export const formatUnmet = (reason: Reason): string => formatReason(reason, false, "the run ended with a rule unmet");
