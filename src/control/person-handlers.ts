import { didYouMean } from "../policy/suggest.ts";
import { type CompiledLayer, type LayerInput, ruleNames } from "../run/domain-tree.ts";
import { launchLayerInput } from "../run/launch-layers.ts";
import { rereadSources } from "../run/launch-sources.ts";
import { isSameOrigin } from "../run/policies.ts";
import type { Run } from "../run/run.ts";
import { clock, escapeLine, plural } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";

// What only a person outside the run may ask for.

/** Every named slot of one kind, in the layers of all live domains. */
async function slotsOf(run: Run, kind: "approvals" | "labels") {
  await run.prune();
  return run.parts.tree
    .inForce()
    .flatMap(({ layer }) =>
      layer.slots[kind].flatMap((each, slot) => (each ? { layer: layer.id, slot, name: each.meaning } : [])),
    );
}

export async function approve(run: Run, rule: string, forMs?: number): Promise<string> {
  const slots = await slotsOf(run, "approvals");
  const matching = slots.filter(({ name }) => name === rule);
  if (matching.length === 0) {
    const names = [...new Set(slots.map(({ name }) => name))];
    const fallback = names.length ? `These do: ${names.join(", ")}.` : "Only a rule with `unless approved` does.";
    throw new Refusal(`no rule named ${rule} takes an approval`, didYouMean(rule, names, fallback));
  }
  await run.approvals.grantRule(
    matching.map(({ layer, slot }) => ({ layer, slot, rule })),
    forMs,
  );
  run.parts.log.write({ type: "approval", rule, forMs });
  const scope = forMs === undefined ? "for the next process that needs it" : `until ${clock(Date.now() + forMs)}`;
  return escapeLine(`approved ${rule} ${scope}`);
}

export async function answerPending(run: Run, number: number, approves: boolean): Promise<string> {
  const approval = run.approvals.pending.all.find((each) => each.number === number);
  if (!approval) throw new Refusal(`no request ${number} is pending`, "`actplane approve` lists those that are.");
  const slots = await slotsOf(run, "approvals");
  const current = slots.find(({ layer, name }) => layer === approval.layer && name === approval.rule);
  if (!current) {
    run.approvals.pending.close(approval);
    throw new Refusal(escapeLine(`the rule ${approval.rule} is no longer in force`));
  }
  if (approves) await run.approvals.grantPending(Object.assign(approval, { slot: current.slot }));
  else run.approvals.refuse(approval);
  return escapeLine(
    `${approves ? "approved" : "refused"} ${approval.rule}${approves ? " once" : ""}, for ${approval.text}`,
  );
}

export async function clear(run: Run, label: string): Promise<string> {
  const slots = await slotsOf(run, "labels");
  const matching = slots.filter(({ name }) => name === label);
  for (const { layer, slot } of matching) await run.parts.engine.clearLabel(layer, slot);
  if (run.carryOver.clear(label) && matching.length === 0) {
    run.parts.log.write({ type: "clear", label });
    return escapeLine(`cleared ${label}: this run does not have to meet it for what earlier runs changed`);
  }
  if (matching.length === 0) {
    const hint = didYouMean(
      label,
      slots.map(({ name }) => name),
      "`actplane status` lists the labels.",
    );
    throw new Refusal(`no policy of this run declares a label ${label}`, hint);
  }
  run.parts.log.write({ type: "clear", label });
  return escapeLine(`cleared ${label} from every process and file of the run`);
}

export async function reload(run: Run): Promise<string> {
  const { tree, log, project, layerOptions } = run.parts;
  const launched = tree.root.layers.filter(({ input }) => input.author !== "added");
  const before = new Set(launched.flatMap(ruleNames));
  const loaded = rereadSources(project, launched);
  tree.findCopies();
  const inputs = new Map<CompiledLayer, LayerInput>();
  const arrivals: CompiledLayer[] = [];
  for (const index of loaded.keys()) {
    const input = launchLayerInput(loaded, index, [...launched, ...arrivals], layerOptions);
    const compiled = launched.find((each) => isSameOrigin(each.input, input));
    if (compiled) inputs.set(compiled, input);
    else arrivals.push(tree.compile(input));
  }
  await run.recompile(inputs, arrivals);
  const rules = [...launched, ...arrivals].flatMap(ruleNames);
  log.write({ type: "layer", action: "reload", domain: tree.root.id, rules });
  const after = new Set(rules);
  const changes = [
    ...[...after.difference(before)].map((name) => `  + ${name}`),
    ...[...before.difference(after)].map((name) => `  - ${name}`),
  ];
  return [`reloaded: ${plural(rules.length, "rule")} in force`, ...changes].map(escapeLine).join("\n");
}
