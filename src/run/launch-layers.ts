import { join, resolve } from "node:path";
import type { Guard } from "../compile/layer.ts";
import { namedTexts } from "../policy/lines.ts";
import type { Trust } from "../policy/policy.ts";
import { survey } from "../policy/survey.ts";
import { followLinks } from "../project/files.ts";
import { plural } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import type { CompiledLayer, DomainTree, LayerInput } from "./domain-tree.ts";
import type { LaunchSite } from "./launch-site.ts";
import { isSameOrigin, type LoadedPolicy, labelsOf, outerFolders } from "./policies.ts";
import type { TableCache } from "./table-cache.ts";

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

/** The layers whose labels this one may test. They must be judged before it, and one that a reload added comes last. */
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
  const outer = outerFolders().map(([, folder]) => join(folder, "policy.ap"));
  const { folders } = options.guard;
  const files = [...options.guard.files, ...named, ...outer, ...ownFiles()].filter((path) => !STREAM.test(path));
  const guard = {
    ...options.guard,
    files: [...new Set([...files, ...linksTo([...files, ...folders])])],
    enforcedAbove: index > 0,
  };
  // If git changed the policy so that it trusts another daemon, that waits until a person accepts the change.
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
