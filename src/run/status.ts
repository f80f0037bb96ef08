import type { CompiledClause, Layer } from "../compile/layer.ts";
import { approvalSlotOf } from "../compile/layer.ts";
import type { Actor, Engine } from "../engine/engine.ts";
import { fromBytes } from "../evaluate/operation.ts";
import type { LayerSnapshot, Snapshot } from "../evaluate/snapshot.ts";
import { layerStateIn } from "../evaluate/snapshot.ts";
import { gatePhrase, trailPhrase } from "../feedback/phrases.ts";
import { clausesText, namedTexts } from "../policy/lines.ts";
import type { Rule } from "../policy/policy.ts";
import { clock, escapeLine, plural, shorten, showBytes, showCommand } from "../text/display.ts";
import type { CompiledLayer, Domain } from "./domain-tree.ts";
import type { Run } from "./run.ts";

/** A fork storm should not make `status` take minutes. */
const MOST_PROCESSES = 512;
const WATCHED_PROCESSES = 32;
const HOLDERS_SHOWN = 8;
const WIDTH = 160;

const TITLES: Record<string, string> = {
  organisation: "the organisation's policy",
  user: "the user's policy",
  project: "the project's policy",
  folder: "a folder's policy",
  launch: "launched with",
  added: "added while running",
};

interface ProcessState {
  actor: Actor;
  snapshot: Snapshot;
}

const indent = (lines: string[]): string[] => lines.map((line) => `  ${line}`);

async function snapshotProcesses(
  engine: Engine,
  most: number,
): Promise<{ actors: Actor[]; processes: ProcessState[] }> {
  const actors = await engine.actors();
  // Any process of a domain shows the state of all its gates, so the first of each is never left out.
  const firsts = new Map(actors.toReversed().map((actor) => [actor.domain, actor])).values();
  const processes: ProcessState[] = [];
  for (const actor of new Set([...firsts, ...actors.slice(0, most)])) {
    processes.push({ actor, snapshot: await engine.snapshot(actor.pid) });
  }
  return { actors, processes };
}

/** For `watch`, which asks often: the programs that are running, and the state of the gates and labels. */
export async function overviewOf(run: Run): Promise<{ programs: string[]; state: string[] }> {
  const { engine, tree, record } = run.parts;
  const { actors, processes } = await snapshotProcesses(engine, WATCHED_PROCESSES);
  const state = tree.inForce().flatMap(({ layer }) => {
    const states = statesIn(layer, processes);
    const gates = layer.clauses.flatMap((clause) => gateLines([clause], states[0]?.state, record.root));
    return [...gates, ...labelLines(layer, states)];
  });
  return { programs: [...new Set(actors.map(({ program }) => fromBytes(program)))], state: [...new Set(state)] };
}

/** The domain tree with its rules, the state of each gate and approval, and who holds which label. */
export async function describeRun(run: Run, caller?: Actor): Promise<string> {
  const { engine, tree, record, reporter } = run.parts;
  const { actors, processes } = await snapshotProcesses(engine, MOST_PROCESSES);
  const passes = new Map<Rule, string[]>();
  for (const { layer } of tree.inForce()) {
    for (const rule of layer.policy.rules) passes.set(rule, await run.changes.describe(layer, rule));
  }
  const describeDomain = (domain: Domain): string[] => {
    const count = actors.filter((actor) => actor.domain === domain.id).length;
    const children = [...tree.domains.values()].filter(({ parent }) => parent === domain).flatMap(describeDomain);
    if (domain.parent && count === 0 && children.length === 0) return [];
    const notes = [
      `${count} ${count === 1 ? "process" : "processes"}`,
      ...(caller?.domain === domain.id ? ["you are here"] : []),
    ];
    const layers = domain.layers.flatMap((compiled) => describeLayer(run, compiled, processes, passes));
    return [
      `domain ${domain.id}: ${shorten(showCommand(domain.argv), WIDTH)} (${notes.join(", ")})`,
      ...indent([...layers, ...children]),
    ];
  };
  const facts = [
    `${record.engine} engine`,
    `started at ${clock(Date.parse(record.started))}`,
    plural(reporter.tally.total, "violation"),
  ];
  return [
    `run ${record.id} in ${record.root} (${facts.join(", ")})`,
    `log: ${record.log}`,
    ...describeDomain(tree.root),
  ]
    .map(escapeLine)
    .join("\n");
}

function describeLayer(
  run: Run,
  { layer, input }: CompiledLayer,
  processes: ProcessState[],
  passes: Map<Rule, string[]>,
): string[] {
  const { root } = run.parts.record;
  const states = statesIn(layer, processes);
  const files = namedTexts(layer.policy);
  const title = `${TITLES[input.author] ?? "an earlier version of the policy"}: ${files.join(", ") || "empty"}${layer.audit ? " (audit: denies nothing)" : ""}`;
  const clauses = Map.groupBy(layer.clauses, ({ rule }) => rule.name);
  const rules = layer.policy.rules.flatMap((rule) => {
    const gates = gateLines(clauses.get(rule.name) ?? [], states[0]?.state, root);
    const line = `rule ${rule.name}: ${shorten(clausesText(rule, layer.policy), WIDTH)}`;
    return [
      line,
      ...indent([...new Set(gates), ...(passes.get(rule) ?? []), ...approvalLines(run, rule, layer, states[0]?.state)]),
    ];
  });
  return [title, ...indent([...rules, ...labelLines(layer, states)])];
}

function statesIn(layer: Layer, processes: ProcessState[]): { actor: Actor; state: LayerSnapshot }[] {
  return processes.flatMap(({ actor, snapshot }) => {
    const state = layerStateIn(snapshot, layer.id);
    return state ? [{ actor, state }] : [];
  });
}

function gateLines(clauses: CompiledClause[], state: LayerSnapshot | undefined, root: string): string[] {
  return clauses
    .flatMap(({ slots }) => [...slots])
    .flatMap(([term, slot]) => {
      if (term.kind !== "after") return [];
      const gate = state?.gates[slot];
      return `gate ${GATE_WORDS[gate?.state ?? "never"]}: ${gatePhrase(term, gate, root)}`;
    });
}

const GATE_WORDS = { never: "closed", open: "fresh", stale: "stale", failed: "failed" };

function approvalLines({ approvals }: Run, { name }: Rule, layer: Layer, state?: LayerSnapshot): string[] {
  const slot = approvalSlotOf(layer, name);
  if (slot < 0) return [];
  const [unused, untilMs] = [approvals.unused(layer.id, name), state?.approvals[slot]?.untilMs ?? 0];
  if (untilMs > Date.now()) return [`approved until ${clock(untilMs)}`];
  const ofRule = approvals.pending.all.filter((approval) => approval.layer === layer.id && approval.rule === name);
  const pending = ofRule.map(({ number, text }) => `request ${number} is pending: ${shorten(text, WIDTH)}`);
  return [unused ? `${plural(unused, "approval")} not yet used` : "not approved", ...pending];
}

function labelLines(layer: Layer, states: { actor: Actor; state: LayerSnapshot }[]): string[] {
  return layer.slots.labels.flatMap((label, slot) => {
    if (!label) return [];
    const holders = states.flatMap(({ actor, state }) => {
      const trail = state.trails[slot];
      return trail ? `${actor.pid} ${showBytes(actor.program)}: ${trailPhrase(trail)}` : [];
    });
    const rest = holders.length - HOLDERS_SHOWN;
    const shown = [...holders.slice(0, HOLDERS_SHOWN), ...(rest > 0 ? [`and ${rest} more`] : [])];
    return [`label ${label.meaning}: ${holders.length ? "held by" : "held by no process"}`, ...indent(shown)];
  });
}
