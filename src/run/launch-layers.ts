import { join, resolve } from "node:path";
import type { Guard } from "../compile/layer.ts";
import { namedTexts } from "../policy/lines.ts";
import { survey } from "../policy/survey.ts";
import { followLinks } from "../project/files.ts";
import { findPolicy } from "../project/load.ts";
import { plural } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import type { CompiledLayer, DomainTree, LayerInput } from "./domain-tree.ts";
import type { LaunchSite } from "./launch-site.ts";
import {
  canReread,
  fleetFolders,
  fleetSources,
  type LoadedPolicy,
  labelsOf,
  loadLayers,
  type PolicySource,
} from "./policies.ts";
import type { TableCache } from "./table-cache.ts";

/** The policy that the command line asks for. */
export interface PolicyChoice {
  policies: string[];
  rules: string[];
  /** The domain to take from the prototype's YAML. */
  domain?: string;
}

/** The launch's policies, outermost first. The project's is always there, since it carries the built-in rules. */
export function launchSources({ policies, rules, domain }: PolicyChoice, cwd: string): PolicySource[] {
  const nearest = policies.length ? undefined : findPolicy(cwd);
  const files = nearest ? [nearest] : policies;
  const fleet = fleetSources();
  if (fleet.length + files.length + rules.length === 0) {
    throw new Refusal(
      "there is no AGENTS.ap in this folder or above it",
      "Run `actplane init` to write one, or name a policy with --policy or --rule.",
    );
  }
  return [...fleet, { author: "project", files, rules, domain, cwd }];
}

export interface LayerOptions {
  audit: boolean;
  launchSite: LaunchSite;
  /** What to protect besides the policies and the binary. */
  guard: Guard;
  cache?: TableCache;
}

/** A name such as /dev/stderr or /dev/fd/63 is another file for each process. */
const STREAM = /^\/(dev(?!\/shm)|proc)\//;

/** Replacing a symlink on the way to a file is as good as replacing the file. */
function linksTo(paths: string[]): string[] {
  const links: string[] = [];
  for (const path of new Set(paths)) followLinks(path, (link) => links.push(link));
  return links;
}

/** The binary, and the name by which it was started, which may be a symlink. */
function ownFiles(): string[] {
  const name = process.argv0;
  const invoked = name.includes("/") ? resolve(name) : Bun.which(name);
  return invoked && followLinks(invoked) === process.execPath ? [process.execPath, invoked] : [process.execPath];
}

/** Labels are settled in the order of the layers, and one that a reload brought in stands last. */
function layersAbove(loaded: LoadedPolicy[], index: number, compiled: CompiledLayer[]): CompiledLayer[] {
  const { source, policy } = loaded[index] as LoadedPolicy;
  const own = compiled.findIndex(({ input }) => input.author === source.author);
  const earlier = own < 0 ? compiled : compiled.slice(0, own);
  return loaded.slice(0, index).flatMap((outer) => {
    const layer = earlier.find(({ input }) => input.author === outer.source.author);
    if (layer) return layer;
    const labels = labelsOf(outer.policy);
    if (!survey(policy).terms.some((term) => term.kind === "label" && labels.includes(term.name))) return [];
    throw new Refusal(
      `the ${source.author}'s policy tests a label of the ${outer.source.author}'s, which this run was launched without`,
      "Start the run anew.",
    );
  });
}

/** `compiled` is the launch's layers, as far as they exist yet. */
export function launchLayerInput(
  loaded: LoadedPolicy[],
  index: number,
  compiled: CompiledLayer[],
  options: LayerOptions,
): LayerInput {
  const { source, policy, inherits } = loaded[index] as LoadedPolicy;
  const { author } = source;
  const above = inherits ? layersAbove(loaded, index, compiled) : [];
  // `--audit` is for trying a project's policy. It is no way around those above it.
  if (author !== "project") return { author, policy, above, audit: false, launchSite: options.launchSite };
  const named = loaded.flatMap((each) => [...each.source.files.map((file) => resolve(file)), ...each.policy.files]);
  const fleet = fleetFolders().map(([, folder]) => join(folder, "policy.ap"));
  const { folders } = options.guard;
  const files = [...options.guard.files, ...named, ...fleet, ...ownFiles()].filter((path) => !STREAM.test(path));
  const guard = {
    ...options.guard,
    files: [...new Set([...files, ...linksTo([...files, ...folders])])],
    enforcedAbove: index > 0,
  };
  // The built-in rules are everyone's, so a daemon that the organisation or the user trusts is trusted.
  const daemons = loaded
    .slice(0, index)
    .flatMap((each) => each.policy.trusts.filter(({ kind }) => kind === "endpoint"));
  return {
    author,
    policy: { ...policy, trusts: [...policy.trusts, ...daemons] },
    above,
    audit: options.audit,
    launchSite: options.launchSite,
    guard,
  };
}

export function compileLaunchLayers(tree: DomainTree, loaded: LoadedPolicy[], options: LayerOptions): void {
  for (const index of loaded.keys()) {
    const compiled = tree.compile(launchLayerInput(loaded, index, tree.root.layers, options), options.cache);
    tree.root.layers.push(compiled);
    tree.expect(compiled);
  }
}

/**
 * The launch's policies as they are now. An organisation's or user's may have been created since, or removed, which
 * leaves its layer empty.
 */
export function rereadSources(project: PolicySource, compiled: CompiledLayer[]): LoadedPolicy[] {
  const present = fleetSources();
  const fleet = fleetFolders().flatMap(([author]) => {
    const emptied = compiled.some(({ input }) => input.author === author) ? { author, files: [] } : [];
    return present.find((source) => source.author === author) ?? emptied;
  });
  const sources = [...fleet, project];
  if (sources.every(canReread)) return loadLayers(sources);
  throw new Refusal("this run's policy came from a pipe, which cannot be read again");
}

/** Names the engine, the policies and the number of rules. */
export function launchLine(layers: CompiledLayer[], engine: string): string {
  const parts = [false, true].flatMap((audit) => {
    const policies = layers.filter(({ layer }) => layer.audit === audit).map(({ layer }) => layer.policy);
    const files = policies.flatMap(namedTexts);
    const rules = policies.reduce((count, policy) => count + policy.rules.length, 0);
    return files.length ? `${audit ? "auditing" : "enforcing"} ${plural(rules, "rule")} from ${files.join(", ")}` : [];
  });
  return `actplane: ${parts.join(" and ")} (${engine} engine)`;
}
