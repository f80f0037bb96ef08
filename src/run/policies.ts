import { lstatSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { PolicyError } from "../policy/error.ts";
import type { Policy } from "../policy/policy.ts";
import { type LoadOptions, loadPolicy } from "../project/load.ts";
import { xdgFolder } from "./state-folder.ts";

export type Author = "organisation" | "user" | "project" | "folder" | `earlier ${string}`;

/** Where one of the launch's layers comes from. */
export interface PolicySource extends LoadOptions {
  author: Author;
  files: string[];
  /** For a subfolder's policy, the folder that it is confined to. */
  folder?: string;
  /** For the project's, the folders whose repositories were searched for policies. */
  searched?: string[];
  /** For an earlier version of a policy, the rules that still count. */
  only?: string[];
}

type Origin = { author: string; folder?: string };

export const isSameOrigin = (one: Origin, other: Origin): boolean =>
  one.author === other.author && one.folder === other.folder;

const userFolder = (): string => xdgFolder("XDG_CONFIG_HOME", ".config");

/** Where the folder is missing, a run could put a symlink in its place or above it, and so write the user's policy. */
export function reserveUserFolder(): string {
  try {
    mkdirSync(userFolder(), { recursive: true, mode: 0o700 });
  } catch {
    // What the user cannot create, the run cannot either.
  }
  return userFolder();
}

/** The folders of the organisation's and the user's policy, which stand above every project's. Outermost first. */
export const outerFolders = (): [Author, string][] => [
  ["organisation", "/etc/actplane"],
  ["user", userFolder()],
];

/** The policies in those folders. An unreadable one is listed too, so that it fails the launch and is not skipped. */
export function outerSources(): PolicySource[] {
  const isAbsent = (file: string): boolean => {
    try {
      return !lstatSync(file, { throwIfNoEntry: false });
    } catch (error) {
      return (error as NodeJS.ErrnoException).code === "ENOTDIR";
    }
  };
  return outerFolders()
    .map(([author, folder]) => ({ author, files: [join(folder, "policy.ap")] }))
    .filter(({ files }) => !files.every(isAbsent));
}

export const labelsOf = ({ sources, changes }: Policy): string[] => [
  ...sources.map(({ label }) => label),
  ...changes.filter(({ kind }) => kind === "endorse").map(({ label }) => label),
];

export interface LoadedPolicy {
  source: PolicySource;
  policy: Policy;
  /** It tests labels of the layers above. */
  inherits: boolean;
}

/**
 * The policies have different authors, who may use the same pack and so the same label names. So each is first loaded
 * alone, and is given the labels of the layers above it only if that fails.
 */
export function loadLayers(sources: PolicySource[]): LoadedPolicy[] {
  const inheritedLabels: string[] = [];
  return sources.map((source) => {
    const loaded = loadLayer(source, inheritedLabels);
    if (source.only) loaded.policy.rules = loaded.policy.rules.filter(({ name }) => source.only?.includes(name));
    inheritedLabels.push(...labelsOf(loaded.policy));
    return loaded;
  });
}

function loadLayer(source: PolicySource, inheritedLabels: string[]): LoadedPolicy {
  try {
    return { source, policy: loadPolicy(source), inherits: false };
  } catch (error) {
    // A pipe could not be read twice, and would seem empty.
    if (!(error instanceof PolicyError) || inheritedLabels.length === 0 || !canReread(source)) throw error;
    return { source, policy: loadPolicy({ ...source, inheritedLabels }), inherits: true };
  }
}

export const canReread = ({ files = [] }: LoadOptions): boolean =>
  files.every((file) => statSync(file, { throwIfNoEntry: false })?.isFile() ?? true);

/** For the start record: the files that were read, and the SHA-256 of every text, packs and `--rule` included. */
export function identifyPolicies(loaded: LoadedPolicy[]): { policies: string[]; digests: Record<string, string> } {
  const texts = loaded.flatMap(({ policy }) => Object.entries(policy.texts));
  return {
    policies: loaded.flatMap(({ policy }) => policy.files),
    digests: Object.fromEntries(texts.map(([name, text]) => [name, Bun.SHA256.hash(text, "hex")])),
  };
}
