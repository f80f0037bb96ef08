import { join, relative } from "node:path";
import type { CompileOptions, Guard, Layer, Site } from "../compile/layer.ts";
import { ROOT_DOMAIN } from "../engine/engine.ts";
import type { Snapshot } from "../evaluate/snapshot.ts";
import { PolicyError } from "../policy/error.ts";
import { SourcedError } from "../policy/format-error.ts";
import type { Policy } from "../policy/policy.ts";
import { Refusal } from "../text/refusal.ts";
import type { Agent } from "./agent.ts";
import type { LaunchSite } from "./launch-site.ts";
import type { Author } from "./policies.ts";
import type { TableCache } from "./table-cache.ts";

/** Layers that are no longer in force, kept for reports that are still on their way. */
const FORMER_LAYERS = 64;

/** All that a layer is compiled from. */
export interface LayerInput {
  /** `launch` is a nested `exec`'s, and `added` came from `rule add`. */
  author: Author | "launch" | "added";
  /** For a subfolder's policy, the folder that it is confined to. */
  folder?: string;
  policy: Policy;
  audit: boolean;
  launchSite: LaunchSite;
  guard?: Guard;
  namesAgent?: boolean;
  /** The layers whose labels it may test. */
  above: CompiledLayer[];
}

export interface CompiledLayer {
  input: LayerInput;
  layer: Layer;
}

export interface Domain {
  id: number;
  parent?: Domain;
  argv: string[];
  /** Its own layers, oldest first. */
  layers: CompiledLayer[];
  /** The known agent that it was launched with. */
  agent?: Agent;
}

/** Which layers each domain of a run has. The engine enforces them; this tree says what they mean. */
export class DomainTree {
  readonly root: Domain;
  readonly domains = new Map<number, Domain>();
  nextId = 1;
  private readonly compiled = new Map<number, CompiledLayer>();
  private readonly former: number[] = [];

  constructor(
    argv: string[],
    private readonly waitsForApproval = false,
  ) {
    this.root = { id: ROOT_DOMAIN, argv, layers: [] };
    this.domains.set(ROOT_DOMAIN, this.root);
  }

  /** Compiles a new layer, which is in no domain yet. */
  compile(input: LayerInput, cache?: TableCache): CompiledLayer {
    const inherited = input.above.map(({ layer }) => layer);
    return {
      input,
      layer: build(input, { id: this.nextId++, inherited, waitsForApproval: this.waitsForApproval }, cache),
    };
  }

  /** Compiles every layer again, some from new inputs. Nothing changes until the caller assigns the results. */
  recompile(inputs: Map<CompiledLayer, LayerInput>): Map<CompiledLayer, CompiledLayer> {
    const results = new Map<CompiledLayer, CompiledLayer>();
    for (const compiled of this.inForce().sort((a, b) => a.layer.id - b.layer.id)) {
      const input = inputs.get(compiled) ?? compiled.input;
      const inherited = input.above.map((above) => (results.get(above) ?? above).layer);
      results.set(compiled, {
        input,
        layer: build(input, {
          id: compiled.layer.id,
          inherited,
          previous: compiled.layer,
          waitsForApproval: this.waitsForApproval,
        }),
      });
    }
    return results;
  }

  /** The layers of all domains. */
  inForce(): CompiledLayer[] {
    return [...this.domains.values()].flatMap(({ layers }) => layers);
  }

  /** Returns whether the worktrees or clones of any layer's project have changed. */
  findCopies(): boolean {
    const places = new Set(this.inForce().map(({ input }) => input.launchSite));
    return [...places].map((launchSite) => launchSite.findCopies()).includes(true);
  }

  /** Must come before the engine has the layer, whose first report may come at once. */
  expect(compiled: CompiledLayer): void {
    this.compiled.set(compiled.layer.id, compiled);
  }

  forget({ layer }: CompiledLayer): void {
    this.former.push(layer.id);
    if (this.former.length > FORMER_LAYERS) this.compiled.delete(this.former.shift() as number);
  }

  layer(id: number): Layer | undefined {
    return this.compiled.get(id)?.layer;
  }

  /** The layers that bind the process whose snapshot this is, outermost first. */
  layersIn({ layers }: Snapshot): Layer[] {
    return layers.flatMap(({ id }) => this.layer(id) ?? []);
  }

  domain(id: number): Domain {
    const domain = this.domains.get(id);
    if (!domain) throw new Refusal(`domain ${id} has ended`);
    return domain;
  }

  /** The nearest agent at or above a domain. */
  agentOf(id: number): Agent | undefined {
    let domain: Domain | undefined = this.domains.get(id) ?? this.root;
    while (domain && !domain.agent) domain = domain.parent;
    return domain?.agent?.hasEnded() ? undefined : domain?.agent;
  }

  /** Outermost first. */
  stack(domain: Domain): CompiledLayer[] {
    return [...(domain.parent ? this.stack(domain.parent) : []), ...domain.layers];
  }

  /** The domain and those below it. */
  subtree(top: Domain): Domain[] {
    const within = (domain?: Domain): boolean => domain !== undefined && (domain === top || within(domain.parent));
    return [...this.domains.values()].filter(within);
  }

  /** The child domains in and below which no process is left. */
  emptyDomains(occupied: Iterable<number>): Domain[] {
    const kept = new Set<Domain>([this.root]);
    for (const id of occupied) {
      for (let domain = this.domains.get(id); domain; domain = domain.parent) kept.add(domain);
    }
    return [...this.domains.values()].filter((domain) => !kept.has(domain));
  }

  drop(domain: Domain): void {
    this.domains.delete(domain.id);
    for (const compiled of domain.layers) this.forget(compiled);
  }
}

/** The compiler is loaded only when a layer is not in the cache. */
const compile = (policy: Policy, options: CompileOptions): Layer =>
  (require("../compile/compile.ts") as typeof import("../compile/compile.ts")).compile(policy, options);

type Context = Pick<CompileOptions, "id" | "inherited" | "previous" | "waitsForApproval">;

export function siteOf({ launchSite: { site }, folder }: Pick<LayerInput, "launchSite" | "folder">): Site {
  if (!folder) return site;
  const worktrees = site.worktrees.map((root) => join(root, relative(site.root, folder)));
  return { ...site, root: folder, worktrees, confined: true };
}

function build(
  { policy, audit, launchSite, guard, folder, namesAgent }: LayerInput,
  context: Context,
  cache?: TableCache,
): Layer {
  const options = {
    ...context,
    site: siteOf({ launchSite, folder }),
    guard,
    audit,
    namesAgent,
  };
  try {
    const linked = launchSite.withLinkedFiles(policy, options.site);
    return cache ? cache.compile(linked, options, compile) : compile(linked, options);
  } catch (error) {
    throw error instanceof PolicyError ? new SourcedError(error, policy.texts) : error;
  }
}

export const ruleNames = ({ layer }: CompiledLayer): string[] => layer.policy.rules.map(({ name }) => name);
