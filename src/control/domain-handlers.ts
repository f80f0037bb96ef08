import { statSync } from "node:fs";
import { basename } from "node:path";
import type { ControlCaller } from "../engine/engine.ts";
import { formatUnmet } from "../feedback/reason.ts";
import { Tally } from "../feedback/tally.ts";
import { LIMITS } from "../policy/limits.ts";
import { ESCAPE_RULE, POLICY_NAME, type Policy, SELF_RULE } from "../policy/policy.ts";
import { didYouMean, listOf } from "../policy/suggest.ts";
import { isWithin } from "../project/files.ts";
import { refuseToolRule } from "../run/agent.ts";
import { type CompiledLayer, type Domain, type LayerInput, ruleNames } from "../run/domain-tree.ts";
import { LaunchSite } from "../run/launch-site.ts";
import { labelsOf } from "../run/policies.ts";
import type { Run } from "../run/run.ts";
import { sendSignal } from "../system/process-control.ts";
import { SIGNAL } from "../system/signals.ts";
import { escapeLine, plural } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import type { Answer, ControlMessage } from "./protocol.ts";

// What a process in the run may ask for. All of it only restricts, or ends what the caller itself began.

const SWEEP_PAUSE_MS = 2;
const SWEEPS = 500;
const PRUNE_EVERY = 64;

const domainOf = (run: Run, { actor }: ControlCaller): Domain => run.parts.tree.domain(actor.domain);

export function inheritance(run: Run, caller: ControlCaller): Answer<"labels"> {
  const labels = run.layersOf(domainOf(run, caller)).flatMap(({ policy }) => labelsOf(policy));
  return { labels, nextLayer: run.parts.tree.nextId };
}

function compileLayer(run: Run, caller: ControlCaller, input: Omit<LayerInput, "above">): CompiledLayer {
  const { tree } = run.parts;
  const domain = domainOf(run, caller);
  const { sources, changes } = input.policy;
  const inherited = new Set(inheritance(run, caller).labels);
  const touched = [...sources, ...changes].find(({ label }) => inherited.has(label));
  if (touched) throw new Refusal(`the label ${touched.label} is inherited, so this layer can only test it`);
  const bound = input.author === "added" ? tree.subtree(domain) : [domain];
  if (bound.some((each) => tree.stack(each).length >= LIMITS.layers)) {
    throw new Refusal(`a process can be under at most ${LIMITS.layers} layers`, "Put several rules in one layer.");
  }
  return tree.compile({ ...input, above: tree.stack(domain) });
}

const projectSite = (run: Run): LaunchSite => (run.parts.tree.root.layers[0] as CompiledLayer).input.launchSite;

/** The run's project, unless the caller works in another. Inside a sandbox its paths may mean nothing here. */
function siteFor(run: Run, { actor }: ControlCaller, { cwd, files }: ControlMessage<"enter">): LaunchSite {
  const launchSite = projectSite(run);
  const [named, real] = [cwd, `/proc/${actor.pid}/cwd`].map((path) => statSync(path, { throwIfNoEntry: false }));
  const elsewhere = !isWithin(cwd, launchSite.site.root) || files.some((file) => basename(file) === POLICY_NAME);
  if (!elsewhere || !named || named.ino !== real?.ino || named.dev !== real.dev) return launchSite;
  return new LaunchSite({ cwd, files, inheritedFiles: launchSite.site.inheritedFiles });
}

export async function enter(run: Run, caller: ControlCaller, ask: ControlMessage<"enter">): Promise<Answer<"enter">> {
  const { tree, engine, log, reporter, record } = run.parts;
  const { policy, audit, argv } = ask;
  const parent = domainOf(run, caller);
  const agent = ask.agentState && (await run.parts.connectAgent(caller.actor.session, ask.agentState.map(String)));
  const layers = policy
    ? [compileLayer(run, caller, { author: "launch", policy, audit, launchSite: siteFor(run, caller, ask) })]
    : [];
  await run.prepare(layers.map(({ layer }) => layer));
  await run.changes.prepare(layers);
  for (const compiled of layers) tree.expect(compiled);
  const id = await engine
    .createDomain(
      caller,
      layers.map(({ layer }) => layer),
    )
    .catch((error) => {
      for (const compiled of layers) tree.forget(compiled);
      throw error;
    });
  tree.domains.set(id, { id, parent, argv: argv.map(String), layers, agent });
  reporter.tallies.set(id, new Tally());
  if (id % PRUNE_EVERY === 0) await run.prune();
  const rules = layers.flatMap(ruleNames);
  log.write({ type: "layer", action: "enter", domain: id, rules });
  const adding = `${audit ? "auditing" : "adding"} ${plural(rules.length, "rule")}`;
  return { domain: id, launchLine: `actplane: ${adding} in child domain ${id} (${record.engine} engine)` };
}

export async function leave(
  run: Run,
  caller: ControlCaller,
  { domain: id }: ControlMessage<"leave">,
): Promise<Answer<"leave">> {
  const { tree, engine, reporter } = run.parts;
  const domain = tree.domains.get(id);
  if (!domain) return { unmet: [], summary: "" };
  if (domain.parent !== domainOf(run, caller)) throw new Refusal(`domain ${id} is no child of the caller's`);
  const ending = tree.subtree(domain);
  await killAllIn(run, ending);
  const last = await engine.closeDomain(id);
  const unmet = last ? await run.finish({ ...caller.actor, domain: id }, last) : [];
  const summary = reporter.tallies.get(id)?.summary({ audit: domain.layers[0]?.layer.audit }) ?? "";
  for (const each of ending) run.drop(each);
  return { unmet: unmet.map(formatUnmet), summary };
}

async function killAllIn(run: Run, domains: Domain[]): Promise<void> {
  const ids = new Set(domains.map(({ id }) => id));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const left = (await run.parts.engine.actors()).filter((actor) => ids.has(actor.domain));
    if (left.length === 0) return;
    for (const { pid } of left) sendSignal(pid, SIGNAL.SIGKILL);
    await Bun.sleep(SWEEP_PAUSE_MS);
  }
  throw new Refusal("what the command left running would not end");
}

export async function addRules(run: Run, caller: ControlCaller, policy: Policy): Promise<string> {
  const { tree, log } = run.parts;
  const domain = domainOf(run, caller);
  const taken = new Set(tree.stack(domain).flatMap(ruleNames));
  const clash = policy.rules.find(({ name }) => taken.has(name));
  if (clash) throw new Refusal(`a rule named ${clash.name} is already in force`, "Give the new one another name.");
  if (policy.rules.length === 0)
    throw new Refusal("this text has no rule", "A layer is named, and removed, by its rules.");
  if (!tree.agentOf(domain.id)) refuseToolRule([{ policy, audit: false }], "this run has no known agent");
  const compiled = compileLayer(run, caller, { author: "added", policy, audit: false, launchSite: projectSite(run) });
  await run.addLayer(domain, compiled, caller);
  const rules = ruleNames(compiled);
  log.write({ type: "layer", action: "add", domain: domain.id, rules });
  return escapeLine(`added ${listOf(rules, "and")} to domain ${domain.id}`);
}

export async function removeRule(run: Run, caller: ControlCaller, rule: string): Promise<string> {
  const { tree, engine, log } = run.parts;
  const domain = domainOf(run, caller);
  const stack = tree.stack(domain);
  const compiled = stack.findLast((each) => ruleNames(each).includes(rule));
  if (!compiled && rule !== SELF_RULE && rule !== ESCAPE_RULE) {
    throw new Refusal(
      `there is no rule named ${rule}`,
      didYouMean(rule, stack.flatMap(ruleNames), "`actplane status` lists them."),
    );
  }
  if (compiled?.input.author !== "added" || !domain.layers.includes(compiled)) {
    throw new Refusal(
      `${rule} is not this domain's to remove`,
      "A domain can remove only what it added with `actplane rule add`.",
    );
  }
  await engine.retireLayer(caller, compiled.layer.id);
  domain.layers.splice(domain.layers.indexOf(compiled), 1);
  tree.forget(compiled);
  const rules = ruleNames(compiled);
  log.write({ type: "layer", action: "remove", domain: domain.id, rules });
  return escapeLine(`removed ${listOf(rules, "and")} from domain ${domain.id}`);
}
