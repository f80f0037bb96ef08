import type { Exec } from "../../src/evaluate/operation.ts";
import type { After, Clause, Command, Expr, Happened, Source } from "../../src/policy/policy.ts";
import { type Act, counts, isEvent, isTarget } from "./acts.ts";
import { matchesCommand } from "./commands.ts";
import { type Deed, type Layer, type Process, qualified, stackOf, stanceOf } from "./state.ts";

/** A clause, put to one act of a process that would then have `labels`. */
export interface Question {
  layer: Layer;
  clause: Clause;
  process: Process;
  labels: Set<string>;
  approved: boolean;
  act: Act;
}

export function fires(question: Question): boolean {
  const { layer, clause } = question;
  return counts(
    question.act,
    true,
    (act) =>
      isEvent(clause.event, act, stanceOf(layer, true)) &&
      (!clause.if || holds(clause.if, true, { ...question, act })) &&
      (!clause.unless || !holds(clause.unless, false, { ...question, act })),
  );
}

function holds(expr: Expr, restricts: boolean, question: Question): boolean {
  const { layer, clause, process, labels, act } = question;
  switch (expr.kind) {
    case "true":
      return true;
    case "approved":
      return question.approved;
    case "not":
      return !holds(expr.term, !restricts, question);
    case "and":
      return expr.terms.every((term) => holds(term, restricts, question));
    case "or":
      return expr.terms.some((term) => holds(term, restricts, question));
    case "label":
      if (expr.name === "HARNESS") return process.harness;
      if (!restricts && layer.policy.sources.some((source) => source.label === expr.name && wasFaked(source, question)))
        return false;
      return expr.name === "AGENT" || stackOf(process.domain).some((each) => labels.has(qualified(each, expr.name)));
    case "target":
      return (
        expr.negated !== expr.patterns.some((each) => isTarget(each, act, stanceOf(layer, restricts !== expr.negated)))
      );
    case "lineage":
      return process.lineage.some((deed) => layer.history.includes(deed) && ran(expr.command, deed, layer, restricts));
    case "after":
      return isOpen(expr, layer, restricts);
    default: {
      // The conditions on a change are no engine's to decide. Their model is in repository.ts.
      if (clause.event.op !== "exec" || act.op !== "exec" || !("patterns" in expr)) return false;
      const command = { ...clause.event.command, args: [], without: [], with: [], in: [], [expr.kind]: expr.patterns };
      return matchesCommand(command, act.exec, stanceOf(layer, restricts), { loose: true });
    }
  }
}

/** Whether the process descends from this source only through programs that the run wrote. */
function wasFaked(source: Source, question: Question): boolean {
  if (source.kind !== "exec") return false;
  const descends = (restricts: boolean) => holds({ ...source, kind: "lineage" }, restricts, question);
  return descends(true) && !descends(false);
}

/** Whether the deed ran the command. Where that would relax a rule, nobody in the run may have made the program. */
export function ran(
  command: Command,
  { operation }: Pick<Deed, "operation">,
  layer: Layer,
  restricts: boolean,
): boolean {
  return (
    operation.op === "exec" && matchesCommand(command, operation, stanceOf(layer, restricts), { makers: ["outside"] })
  );
}

const MAKERS: Exec["origin"][] = ["outside", "installed"];

function isOpen({ events, since }: After, layer: Layer, restricts: boolean): boolean {
  const opens = (deed: Deed, { event, by }: Happened) =>
    isDoneBy(by, deed, layer, restricts) &&
    deed.acts.some((each) =>
      counts(each, restricts, (act) =>
        isEvent(event, act, stanceOf(layer, restricts), { makers: MAKERS, working: true }),
      ),
    );
  const outcomes = layer.history.flatMap((deed) => {
    const matched = events.filter((happened) => opens(deed, happened));
    const statuses = matched.flatMap(({ exits }) => exits ?? []);
    return [
      ...(statuses.length < matched.length ? [{ deed, time: deed.time, passed: true }] : []),
      ...(statuses.length && deed.ended
        ? [{ deed, time: deed.ended.time, passed: statuses.includes(deed.ended.status) }]
        : []),
    ];
  });
  const latest = outcomes.sort((a, b) => a.time - b.time).at(-1);
  if (!latest?.passed) return false;

  const command = latest.deed;
  return !layer.history.some((deed) =>
    since.some((happened) => {
      const ended = deed.ended?.status === happened.exits ? deed.ended?.time : undefined;
      const time = happened.exits === undefined ? deed.time : ended;
      if (deed === command || time === undefined || time < command.time) return false;
      const own = deed.lineage.includes(command) && time < (command.ended?.time ?? Infinity);
      return !(own && isWrite(deed)) && makesStale(happened, deed, layer, !restricts);
    }),
  );
}

function isDoneBy(by: Expr | undefined, { harness, lineage }: Deed, layer: Layer, restricts: boolean): boolean {
  if (by?.kind !== "lineage") return !by || harness;
  return lineage.some((deed) => layer.history.includes(deed) && ran(by.command, deed, layer, restricts));
}

const isWrite = (deed: Deed) => deed.acts.some(({ op }) => op === "write");

function makesStale({ event, by }: Happened, deed: Deed, layer: Layer, restricts: boolean): boolean {
  const test = (act: Act) => {
    const skipped = "path" in act && /\/\.git(\/|$)/.test(act.path) && "patterns" in event;
    const include = skipped ? event.patterns.include.filter(({ value }) => value.split("/").includes(".git")) : [];
    const narrowed = skipped ? { ...event, patterns: { ...event.patterns, include } } : event;
    return isEvent(narrowed, act, stanceOf(layer, restricts), { makers: MAKERS, working: !restricts });
  };
  return isDoneBy(by, deed, layer, restricts) && deed.acts.some((act) => counts(act, restricts, test));
}

/** Every term of a clause's conditions, with whether its holding makes the clause fire. */
export function termsOf(clause: Clause): [Expr, restricts: boolean][] {
  const within = (expr: Expr | undefined, restricts: boolean): [Expr, boolean][] => {
    if (!expr) return [];
    if (expr.kind === "not") return within(expr.term, !restricts);
    return "terms" in expr ? expr.terms.flatMap((term) => within(term, restricts)) : [[expr, restricts]];
  };
  return [...within(clause.if, true), ...within(clause.unless, false)];
}
