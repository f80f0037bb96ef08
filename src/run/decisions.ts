import type { Grant } from "../engine/engine.ts";
import { clock, escapeLine, plural } from "../feedback/text.ts";
import { didYouMean } from "../policy/suggest.ts";
import { type Placed, type Recipe, ruleNames } from "./layers.ts";
import { launchRecipe, rereadSources } from "./recipes.ts";
import { Refusal } from "./refusal.ts";
import type { Run } from "./run.ts";

// What only a person outside the run may ask for.

/** Every named slot of one kind, in the layers of all live domains. */
async function slotsOf(run: Run, kind: "approvals" | "labels") {
  await run.prune();
  return run.parts.book
    .inForce()
    .flatMap(({ layer }) =>
      layer.slots[kind].flatMap((each, slot) => (each ? { layer: layer.id, slot, name: each.meaning } : [])),
    );
}

export async function approve(run: Run, rule: string, grant: Grant): Promise<string> {
  const slots = await slotsOf(run, "approvals");
  const matching = slots.filter(({ name }) => name === rule);
  if (matching.length === 0) {
    const names = [...new Set(slots.map(({ name }) => name))];
    const fallback = names.length ? `These do: ${names.join(", ")}.` : "Only a rule with `unless approved` does.";
    throw new Refusal(`no rule named ${rule} takes an approval`, didYouMean(rule, names, fallback));
  }
  for (const { layer, slot } of matching) await run.parts.engine.approve(layer, slot, grant);
  const forMs = "forMs" in grant ? grant.forMs : undefined;
  run.parts.log.write({ type: "approval", rule, forMs });
  const scope = forMs === undefined ? "for the next process that needs it" : `until ${clock(Date.now() + forMs)}`;
  return escapeLine(`approved ${rule} ${scope}`);
}

export async function clear(run: Run, label: string): Promise<string> {
  const slots = await slotsOf(run, "labels");
  const matching = slots.filter(({ name }) => name === label);
  if (matching.length === 0) {
    const hint = didYouMean(
      label,
      slots.map(({ name }) => name),
      "`actplane status` lists the labels.",
    );
    throw new Refusal(`no policy of this run declares a label ${label}`, hint);
  }
  for (const { layer, slot } of matching) await run.parts.engine.clearLabel(layer, slot);
  run.parts.log.write({ type: "clear", label });
  return escapeLine(`cleared ${label} from every process and file of the run`);
}

export async function reload(run: Run): Promise<string> {
  const { book, log, project, recipeOptions } = run.parts;
  const launched = book.root.layers.filter(({ recipe }) => recipe.author !== "added");
  const before = new Set(launched.flatMap(ruleNames));
  const loaded = rereadSources(project, launched);
  book.findCopies();
  const recipes = new Map<Placed, Recipe>();
  const arrivals: Placed[] = [];
  for (const index of loaded.keys()) {
    const recipe = launchRecipe(loaded, index, [...launched, ...arrivals], recipeOptions);
    const placed = launched.find((each) => each.recipe.author === recipe.author);
    if (placed) recipes.set(placed, recipe);
    else arrivals.push(book.compile(recipe));
  }
  await run.recompile(recipes, arrivals);
  const rules = [...launched, ...arrivals].flatMap(ruleNames);
  log.write({ type: "layer", action: "reload", domain: book.root.id, rules });
  const after = new Set(rules);
  const changes = [
    ...[...after.difference(before)].map((name) => `  + ${name}`),
    ...[...before.difference(after)].map((name) => `  - ${name}`),
  ];
  return [`reloaded: ${plural(rules.length, "rule")} in force`, ...changes].map(escapeLine).join("\n");
}
