import type { Layer } from "../compile/layer.ts";
import type { Actor } from "../engine/engine.ts";
import type { LayerSnapshot, Snapshot } from "../evaluate/snapshot.ts";
import { gatePhrase, trailPhrase } from "../feedback/phrases.ts";
import { clausesText, namedTexts } from "../policy/lines.ts";
import type { Rule } from "../policy/policy.ts";
import { clock, escapeLine, plural, shorten, showBytes, showCommand } from "../text/display.ts";
import type { CompiledLayer, Domain } from "./domain-tree.ts";
import type { Run } from "./run.ts";

/** A fork storm should not make `status` take minutes. */
const MOST_PROCESSES = 512;
const HOLDERS_SHOWN = 8;
const WIDTH = 160;

const TITLES = {
  organisation: "the organisation's policy",
  user: "the user's policy",
  project: "the project's policy",
  folder: "a folder's policy",
  launch: "launched with",
  added: "added while running",
};

interface Sighting {
  actor: Actor;
  snapshot: Snapshot;
}

const indent = (lines: string[]): string[] => lines.map((line) => `  ${line}`);

/** The domain tree with its rules, the state of each gate and approval, and who holds which label. */
export async function describeRun(run: Run, caller?: Actor): Promise<string> {
  const { engine, tree, record, reporter } = run.parts;
  const actors = await engine.actors();
  // Any process of a domain shows the state of all its gates, so the first of each is never left out.
  const firsts = new Map(actors.toReversed().map((actor) => [actor.domain, actor])).values();
  const sightings: Sighting[] = [];
  for (const actor of new Set([...firsts, ...actors.slice(0, MOST_PROCESSES)])) {
    sightings.push({ actor, snapshot: await engine.snapshot(actor.pid) });
  }
  const describeDomain = (domain: Domain): string[] => {
    const count = actors.filter((actor) => actor.domain === domain.id).length;
    const children = [...tree.domains.values()].filter(({ parent }) => parent === domain).flatMap(describeDomain);
    if (domain.parent && count === 0 && children.length === 0) return [];
    const notes = [
      `${count} ${count === 1 ? "process" : "processes"}`,
      ...(caller?.domain === domain.id ? ["you are here"] : []),
    ];
    const layers = domain.layers.flatMap((compiled) => describeLayer(compiled, sightings, record.root));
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

function describeLayer({ layer, input }: CompiledLayer, sightings: Sighting[], root: string): string[] {
  const states = sightings.flatMap(({ actor, snapshot }) => {
    const state = snapshot.layers.find(({ id }) => id === layer.id);
    return state ? [{ actor, state }] : [];
  });
  const files = namedTexts(layer.policy);
  const title = `${TITLES[input.author]}: ${files.join(", ") || "empty"}${layer.audit ? " (audit: denies nothing)" : ""}`;
  const clauses = Map.groupBy(layer.clauses, ({ rule }) => rule.name);
  const rules = layer.policy.rules.flatMap((rule) => {
    const gates = (clauses.get(rule.name) ?? [])
      .flatMap(({ slots }) => [...slots])
      .flatMap(([term, slot]) => {
        if (term.kind !== "after") return [];
        const gate = states[0]?.state.gates[slot];
        return `gate ${GATE_WORDS[gate?.state ?? "never"]}: ${gatePhrase(term, gate, root)}`;
      });
    const line = `rule ${rule.name}: ${shorten(clausesText(rule, layer.policy), WIDTH)}`;
    return [line, ...indent([...new Set(gates), ...approvalLines(rule, layer, states[0]?.state)])];
  });
  return [title, ...indent([...rules, ...labelLines(layer, states)])];
}

const GATE_WORDS = { never: "closed", open: "fresh", stale: "stale", failed: "failed" };

function approvalLines({ name }: Rule, layer: Layer, state?: LayerSnapshot): string[] {
  const slot = layer.slots.approvals.findIndex((each) => each?.meaning === name);
  if (slot < 0) return [];
  const { tokens = 0, untilMs = 0 } = state?.approvals[slot] ?? {};
  if (untilMs > Date.now()) return [`approved until ${clock(untilMs)}`];
  return [tokens ? `${plural(tokens, "approval")} not yet used` : "not approved"];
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
