import { dirname, join, resolve } from "node:path";
import type { Guard } from "../compile/layer.ts";
import { LIMITS } from "../policy/limits.ts";
import { namedTexts } from "../policy/lines.ts";
import type { Trust } from "../policy/policy.ts";
import { survey } from "../policy/survey.ts";
import { followLinks } from "../project/files.ts";
import { type FoundPolicies, findPolicies } from "../project/policy-folders.ts";
import { plural } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import type { CompiledLayer, DomainTree, LayerInput } from "./domain-tree.ts";
import { earlierSources } from "./earlier-policies.ts";
import type { LaunchSite } from "./launch-site.ts";
import {
  type Author,
  canReread,
  fleetFolders,
  fleetSources,
  isSameOrigin,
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

/**
 * The launch's policies, outermost first. The project's is always there, since it carries the built-in rules.
 * `workFolder` is where the command will work, if its arguments send it away from `cwd`.
 */
export function launchSources(
  { policies, rules, domain }: PolicyChoice,
  cwd: string,
  workFolder = cwd,
): PolicySource[] {
  const searched = policies.length ? [] : [...new Set([workFolder, cwd])];
  const found = searched.map(findPolicies);
  const nearest = found[0]?.project;
  const files = nearest ? [nearest] : policies;
  const project: PolicySource = { author: "project", files, rules, domain, cwd, searched };
  const [fleet, folders] = [fleetSources(), [...folderSources(project, found), ...earlierSources(project)]];
  if (fleet.length + files.length + folders.length + rules.length === 0) {
    throw new Refusal(
      `there is no AGENTS.ap in ${workFolder === cwd ? "this folder" : workFolder} or above it`,
      "Run `actplane init` to write one, or name a policy with --policy or --rule.",
    );
  }
  return [...fleet, project, ...folders];
}

export const projectOf = (sources: PolicySource[]): PolicySource =>
  sources.find(({ author }) => author === "project") as PolicySource;

/** Every policy that was found, other than the project's. Each is a layer. */
function folderSources({ files: [own], cwd }: PolicySource, found: FoundPolicies[]): PolicySource[] {
  const files = new Set(found.flatMap(({ project, folders }) => [project ?? [], folders].flat()));
  files.delete(own ?? "");
  if (files.size > LIMITS.folderPolicies) {
    throw new Refusal(
      `this repository has ${files.size} policies in subfolders, and a run can have at most ${LIMITS.folderPolicies}`,
      "Move rules that they share into the AGENTS.ap at the top, or name a policy with --policy.",
    );
  }
  const [first] = found;
  // They are named by their path from the top, so that no two are called AGENTS.ap.
  const top = own ? dirname(own) : (first?.top ?? cwd);
  return [...files].map((file) => ({ author: "folder", files: [file], folder: dirname(file), cwd: top }));
}

export interface LayerOptions {
  audit: boolean;
  launchSite: LaunchSite;
  /** What to protect besides the policies and the binary. */
  guard: Guard;
  /** The command line names a known agent. */
  namesAgent?: boolean;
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
  const own = compiled.findIndex(({ input }) => isSameOrigin(input, source));
  const earlier = own < 0 ? compiled : compiled.slice(0, own);
  return loaded.slice(0, index).flatMap((outer) => {
    const layer = earlier.find(({ input }) => isSameOrigin(input, outer.source));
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
  const { author, folder } = source;
  const { namesAgent } = options;
  const above = inherits ? layersAbove(loaded, index, compiled) : [];
  // `--audit` is for trying a project's policy. It is no way around those above it.
  const audit = author !== "organisation" && author !== "user" && options.audit;
  if (author !== "project") return { author, folder, policy, above, audit, namesAgent, launchSite: options.launchSite };
  const named = loaded.flatMap((each) => [...each.source.files.map((file) => resolve(file)), ...each.policy.files]);
  const fleet = fleetFolders().map(([, folder]) => join(folder, "policy.ap"));
  const { folders } = options.guard;
  const files = [...options.guard.files, ...named, ...fleet, ...ownFiles()].filter((path) => !STREAM.test(path));
  const guard = {
    ...options.guard,
    files: [...new Set([...files, ...linksTo([...files, ...folders])])],
    enforcedAbove: index > 0,
  };
  // A daemon that git's change came to trust stays shut until a person accepts that change.
  const earlier = loaded.filter((each) => each.source.stored && !each.source.folder).map((each) => each.policy.trusts);
  const wasTrusted = ({ kind, pattern }: Trust): boolean =>
    kind !== "endpoint" || earlier.every((trusts) => trusts.some((each) => each.pattern.value === pattern.value));
  // The built-in rules are everyone's, so a daemon that the organisation or the user trusts is trusted.
  const daemons = loaded
    .slice(0, index)
    .flatMap((each) => each.policy.trusts.filter(({ kind }) => kind === "endpoint"));
  return {
    author,
    policy: { ...policy, trusts: [...policy.trusts.filter(wasTrusted), ...daemons] },
    above,
    audit: options.audit,
    namesAgent,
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
 * The launch's policies as they are now. An organisation's, user's or subfolder's may have been created since, or removed, which
 * leaves its layer empty.
 */
export function rereadSources(project: PolicySource, compiled: CompiledLayer[]): LoadedPolicy[] {
  const present = fleetSources();
  const fleet = fleetFolders().flatMap(([author]) => {
    const emptied = compiled.some(({ input }) => input.author === author) ? { author, files: [] } : [];
    return present.find((source) => source.author === author) ?? emptied;
  });
  const folders = [...folderSources(project, project.searched?.map(findPolicies) ?? []), ...earlierSources(project)];
  const removed = compiled.flatMap(({ input }): PolicySource[] =>
    /^(folder|earlier)/.test(input.author) && !folders.some((source) => isSameOrigin(source, input))
      ? [{ author: input.author as Author, folder: input.folder, files: [] }]
      : [],
  );
  const sources = [...fleet, project, ...folders, ...removed];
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
