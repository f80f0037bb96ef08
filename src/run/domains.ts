import { statSync } from "node:fs";
import { basename } from "node:path";
import type { Request } from "../engine/engine.ts";
import { formatUnmet } from "../feedback/reason.ts";
import { Tally } from "../feedback/tally.ts";
import { escapeLine, plural } from "../feedback/text.ts";
import { LIMITS } from "../policy/limits.ts";
import { ESCAPE_RULE, POLICY_NAME, type Policy, SELF_RULE } from "../policy/policy.ts";
import { didYouMean, listOf } from "../policy/suggest.ts";
import { isWithin } from "../project/files.ts";
import { attempt } from "../system/libc.ts";
import { SIGNAL } from "../system/signals.ts";
import { type Domain, type Placed, type Recipe, ruleNames } from "./layers.ts";
import { Place } from "./place.ts";
import { labelsOf } from "./policies.ts";
import type { Answer, Ask } from "./protocol.ts";
import { Refusal } from "./refusal.ts";
import type { Run } from "./run.ts";

// What a process in the run may ask for. All of it only restricts, or ends what the caller itself began.

const SWEEP_PAUSE_MS = 2;
const SWEEPS = 500;
const PRUNE_EVERY = 64;

const domainOf = (run: Run, { actor }: Request): Domain => run.parts.book.domain(actor.domain);

export function inheritance(run: Run, request: Request): Answer<"labels"> {
  const labels = run.layersOf(domainOf(run, request)).flatMap(({ policy }) => labelsOf(policy));
  return { labels, nextLayer: run.parts.book.nextId };
}

function compileLayer(run: Run, request: Request, recipe: Omit<Recipe, "above">): Placed {
  const { book } = run.parts;
  const domain = domainOf(run, request);
  const { sources, changes } = recipe.policy;
  const inherited = new Set(inheritance(run, request).labels);
  const touched = [...sources, ...changes].find(({ label }) => inherited.has(label));
  if (touched) throw new Refusal(`the label ${touched.label} is inherited, so this layer can only test it`);
  const bound = recipe.author === "added" ? book.subtree(domain) : [domain];
  if (bound.some((each) => book.stack(each).length >= LIMITS.layers)) {
    throw new Refusal(`a process can be under at most ${LIMITS.layers} layers`, "Put several rules in one layer.");
  }
  return book.compile({ ...recipe, above: book.stack(domain) });
}

const projectPlace = (run: Run): Place => (run.parts.book.root.layers[0] as Placed).recipe.place;

/** The run's project, unless the caller works in another. Inside a sandbox its paths may mean nothing here. */
function placeFor(run: Run, { actor }: Request, { cwd, files }: Ask<"enter">): Place {
  const place = projectPlace(run);
  const [named, real] = [cwd, `/proc/${actor.pid}/cwd`].map((path) => statSync(path, { throwIfNoEntry: false }));
  const elsewhere = !isWithin(cwd, place.site.root) || files.some((file) => basename(file) === POLICY_NAME);
  if (!elsewhere || !named || named.ino !== real?.ino || named.dev !== real.dev) return place;
  return new Place({ cwd, files, inheritedFiles: place.site.inheritedFiles });
}

export async function enter(run: Run, request: Request, ask: Ask<"enter">): Promise<Answer<"enter">> {
  const { book, engine, log, reporter, record } = run.parts;
  const { policy, audit, argv } = ask;
  const parent = domainOf(run, request);
  const agent =
    ask.agentState &&
    new (await import("../agents/link.ts")).AgentLink(request.actor.session, ask.agentState.map(String));
  const layers = policy
    ? [compileLayer(run, request, { author: "launch", policy, audit, place: placeFor(run, request, ask) })]
    : [];
  await run.names.prepare(layers.map(({ layer }) => layer));
  for (const placed of layers) book.expect(placed);
  const id = await engine
    .createDomain(
      request,
      layers.map(({ layer }) => layer),
    )
    .catch((error) => {
      for (const placed of layers) book.forget(placed);
      throw error;
    });
  book.domains.set(id, { id, parent, argv: argv.map(String), layers, agent });
  reporter.tallies.set(id, new Tally());
  if (id % PRUNE_EVERY === 0) await run.prune();
  const rules = layers.flatMap(ruleNames);
  log.write({ type: "layer", action: "enter", domain: id, rules });
  const adding = `${audit ? "auditing" : "adding"} ${plural(rules.length, "rule")}`;
  return { domain: id, launchLine: `actplane: ${adding} in child domain ${id} (${record.engine} engine)` };
}

export async function leave(run: Run, request: Request, { domain: id }: Ask<"leave">): Promise<Answer<"leave">> {
  const { book, engine, reporter } = run.parts;
  const domain = book.domains.get(id);
  if (!domain) return { unmet: [], summary: "" };
  if (domain.parent !== domainOf(run, request)) throw new Refusal(`domain ${id} is no child of the caller's`);
  const ending = book.subtree(domain);
  await killAllIn(run, ending);
  const last = await engine.closeDomain(id);
  const unmet = last ? await run.finish({ ...request.actor, domain: id }, last) : [];
  const summary = reporter.tallies.get(id)?.summary({ audit: domain.layers[0]?.layer.audit }) ?? "";
  for (const each of ending) run.drop(each);
  return { unmet: unmet.map(formatUnmet), summary };
}

async function killAllIn(run: Run, domains: Domain[]): Promise<void> {
  const ids = new Set(domains.map(({ id }) => id));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const left = (await run.parts.engine.actors()).filter((actor) => ids.has(actor.domain));
    if (left.length === 0) return;
    for (const { pid } of left) attempt("kill", pid, SIGNAL.SIGKILL);
    await Bun.sleep(SWEEP_PAUSE_MS);
  }
  throw new Refusal("what the command left running would not end");
}

export async function addRules(run: Run, request: Request, policy: Policy): Promise<string> {
  const { book, log } = run.parts;
  const domain = domainOf(run, request);
  const taken = new Set(book.stack(domain).flatMap(ruleNames));
  const clash = policy.rules.find(({ name }) => taken.has(name));
  if (clash) throw new Refusal(`a rule named ${clash.name} is already in force`, "Give the new one another name.");
  if (policy.rules.length === 0)
    throw new Refusal("this text has no rule", "A layer is named, and removed, by its rules.");
  const placed = compileLayer(run, request, { author: "added", policy, audit: false, place: projectPlace(run) });
  await run.addLayer(domain, placed, request);
  const rules = ruleNames(placed);
  log.write({ type: "layer", action: "add", domain: domain.id, rules });
  return escapeLine(`added ${listOf(rules, "and")} to domain ${domain.id}`);
}

export async function removeRule(run: Run, request: Request, rule: string): Promise<string> {
  const { book, engine, log } = run.parts;
  const domain = domainOf(run, request);
  const stack = book.stack(domain);
  const placed = stack.findLast((each) => ruleNames(each).includes(rule));
  if (!placed && rule !== SELF_RULE && rule !== ESCAPE_RULE) {
    throw new Refusal(
      `there is no rule named ${rule}`,
      didYouMean(rule, stack.flatMap(ruleNames), "`actplane status` lists them."),
    );
  }
  if (placed?.recipe.author !== "added" || !domain.layers.includes(placed)) {
    throw new Refusal(
      `${rule} is not this domain's to remove`,
      "A domain can remove only what it added with `actplane rule add`.",
    );
  }
  await engine.retireLayer(request, placed.layer.id);
  domain.layers.splice(domain.layers.indexOf(placed), 1);
  book.forget(placed);
  const rules = ruleNames(placed);
  log.write({ type: "layer", action: "remove", domain: domain.id, rules });
  return escapeLine(`removed ${listOf(rules, "and")} from domain ${domain.id}`);
}
