/** Finds the policies that a launch enforces, at its start and again for a reload. */

import { dirname } from "node:path";
import { LIMITS } from "../policy/limits.ts";
import { type FoundPolicies, findPolicies } from "../project/policy-folders.ts";
import { Refusal } from "../text/refusal.ts";
import type { CompiledLayer } from "./domain-tree.ts";
import { earlierSources } from "./earlier-policies.ts";
import {
  type Author,
  canReread,
  isSameOrigin,
  type LoadedPolicy,
  loadLayers,
  outerFolders,
  outerSources,
  type PolicySource,
} from "./policies.ts";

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
  const [outer, folders] = [outerSources(), [...folderSources(project, found), ...earlierSources(project)]];
  if (outer.length + files.length + folders.length + rules.length === 0) {
    throw new Refusal(
      `there is no AGENTS.ap in ${workFolder === cwd ? "this folder" : workFolder} or above it`,
      "Run `actplane init` to write one, or name a policy with --policy or --rule.",
    );
  }
  return [...outer, project, ...folders];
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

/**
 * The launch's policies as they are now. An organisation's, user's or subfolder's may have been created since the
 * launch. One that has been removed leaves an empty layer.
 */
export function rereadSources(project: PolicySource, compiled: CompiledLayer[]): LoadedPolicy[] {
  const present = outerSources();
  const outer = outerFolders().flatMap(([author]) => {
    const emptied = compiled.some(({ input }) => input.author === author) ? { author, files: [] } : [];
    return present.find((source) => source.author === author) ?? emptied;
  });
  const folders = [...folderSources(project, project.searched?.map(findPolicies) ?? []), ...earlierSources(project)];
  const removed = compiled.flatMap(({ input }): PolicySource[] =>
    /^(folder|earlier)/.test(input.author) && !folders.some((source) => isSameOrigin(source, input))
      ? [{ author: input.author as Author, folder: input.folder, files: [] }]
      : [],
  );
  const sources = [...outer, project, ...folders, ...removed];
  if (sources.every(canReread)) return loadLayers(sources);
  throw new Refusal("this run's policy came from a pipe, which cannot be read again");
}
