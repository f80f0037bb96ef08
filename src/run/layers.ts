import type { AgentLink } from "../agents/link.ts";
import type { CompileOptions, Guard, Layer } from "../compile/layer.ts";
import { ROOT_DOMAIN } from "../engine/engine.ts";
import { PolicyError } from "../policy/error.ts";
import { SourcedError } from "../policy/format-error.ts";
import type { Policy } from "../policy/policy.ts";
import type { Place } from "./place.ts";
import type { Author } from "./policies.ts";
import { Refusal } from "./refusal.ts";
import type { TableCache } from "./table-cache.ts";

/** Layers that are no longer in force, kept for reports that are still on their way. */
const FORMER_LAYERS = 64;

/** All that a layer is compiled from. */
export interface Recipe {
  /** `launch` is a nested `exec`'s, and `added` came from `rule add`. */
  author: Author | "launch" | "added";
  policy: Policy;
  audit: boolean;
  place: Place;
  guard?: Guard;
  /** The layers whose labels it may test. */
  above: Placed[];
}

export interface Placed {
  recipe: Recipe;
  layer: Layer;
}

export interface Domain {
  id: number;
  parent?: Domain;
  argv: string[];
  /** Its own layers, oldest first. */
  layers: Placed[];
  /** The known agent that it was launched with. */
  agent?: AgentLink;
}

/** Which layers each domain of a run has. The engine enforces them; this book says what they mean. */
export class LayerBook {
  readonly root: Domain;
  readonly domains = new Map<number, Domain>();
  nextId = 1;
  private readonly placed = new Map<number, Placed>();
  private readonly former: number[] = [];

  constructor(argv: string[]) {
    this.root = { id: ROOT_DOMAIN, argv, layers: [] };
    this.domains.set(ROOT_DOMAIN, this.root);
  }

  /** Compiles a new layer, which is in no domain yet. */
  compile(recipe: Recipe, cache?: TableCache): Placed {
    const inherited = recipe.above.map(({ layer }) => layer);
    return { recipe, layer: build(recipe, { id: this.nextId++, inherited }, cache) };
  }

  /** Compiles every layer again, some from new recipes. Nothing changes until the caller assigns the results. */
  recompile(recipes: Map<Placed, Recipe>): Map<Placed, Placed> {
    const results = new Map<Placed, Placed>();
    for (const placed of this.inForce().sort((a, b) => a.layer.id - b.layer.id)) {
      const recipe = recipes.get(placed) ?? placed.recipe;
      const inherited = recipe.above.map((above) => (results.get(above) ?? above).layer);
      results.set(placed, { recipe, layer: build(recipe, { id: placed.layer.id, inherited, previous: placed.layer }) });
    }
    return results;
  }

  /** The layers of all domains. */
  inForce(): Placed[] {
    return [...this.domains.values()].flatMap(({ layers }) => layers);
  }

  /** Returns whether the worktrees or clones of any layer's project have changed. */
  findCopies(): boolean {
    const places = new Set(this.inForce().map(({ recipe }) => recipe.place));
    return [...places].map((place) => place.findCopies()).includes(true);
  }

  /** Must come before the engine has the layer, whose first report may come at once. */
  expect(placed: Placed): void {
    this.placed.set(placed.layer.id, placed);
  }

  forget({ layer }: Placed): void {
    this.former.push(layer.id);
    if (this.former.length > FORMER_LAYERS) this.placed.delete(this.former.shift() as number);
  }

  layer(id: number): Layer | undefined {
    return this.placed.get(id)?.layer;
  }

  domain(id: number): Domain {
    const domain = this.domains.get(id);
    if (!domain) throw new Refusal(`domain ${id} has ended`);
    return domain;
  }

  /** The nearest agent at or above a domain. */
  agentOf(id: number): AgentLink | undefined {
    let domain: Domain | undefined = this.domains.get(id) ?? this.root;
    while (domain && !domain.agent) domain = domain.parent;
    return domain?.agent;
  }

  /** Outermost first. */
  stack(domain: Domain): Placed[] {
    return [...(domain.parent ? this.stack(domain.parent) : []), ...domain.layers];
  }

  /** The domain and those below it. */
  subtree(top: Domain): Domain[] {
    const within = (domain?: Domain): boolean => domain !== undefined && (domain === top || within(domain.parent));
    return [...this.domains.values()].filter(within);
  }

  /** The child domains in and below which no process is left. */
  deserted(inhabited: Iterable<number>): Domain[] {
    const kept = new Set<Domain>([this.root]);
    for (const id of inhabited) {
      for (let domain = this.domains.get(id); domain; domain = domain.parent) kept.add(domain);
    }
    return [...this.domains.values()].filter((domain) => !kept.has(domain));
  }

  drop(domain: Domain): void {
    this.domains.delete(domain.id);
    for (const placed of domain.layers) this.forget(placed);
  }
}

/** The compiler is loaded only when a layer is not in the cache. */
const compile = (policy: Policy, options: CompileOptions): Layer =>
  (require("../compile/compile.ts") as typeof import("../compile/compile.ts")).compile(policy, options);

type Context = Pick<CompileOptions, "id" | "inherited" | "previous">;

function build({ policy, audit, place, guard }: Recipe, context: Context, cache?: TableCache): Layer {
  const options = { ...context, site: place.site, guard, audit };
  try {
    return cache ? cache.compile(policy, options, compile) : compile(policy, options);
  } catch (error) {
    throw error instanceof PolicyError ? new SourcedError(error, policy.texts) : error;
  }
}

export const ruleNames = ({ layer }: Placed): string[] => layer.policy.rules.map(({ name }) => name);
