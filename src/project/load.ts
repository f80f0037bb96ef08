import { lstatSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type PolicyText, parsePolicies } from "../policy/parse.ts";
import type { Policy } from "../policy/policy.ts";
import { ancestorsOf, followLinks, isWithin, readPolicyFile } from "./files.ts";
import { POLICY_NAME } from "./site.ts";

export interface LoadOptions {
  /** Paths of policy files: `.ap`, or the prototype's `.yaml`. */
  files?: string[];
  /** Policy texts, as given to `--rule` or `rule add`. */
  rules?: string[];
  /** What the texts of `rules` are reported under. */
  rulesName?: string;
  inheritedLabels?: Iterable<string>;
  /** The domain to take from a YAML file that has several. */
  domain?: string;
  /** What relative paths start from; the current folder unless given. */
  cwd?: string;
}

/** The nearest AGENTS.ap at or above a folder. One that cannot be read is found too, so that it is not skipped. */
export function findPolicy(cwd: string): string | undefined {
  return ancestorsOf(resolve(cwd))
    .map((folder) => join(folder, POLICY_NAME))
    .find((path) => lstatSync(path, { throwIfNoEntry: false }));
}

/** Reads and checks the files and texts of one layer. Throws a PolicyError, which `formatPolicyError` can show. */
export function loadPolicy(options: LoadOptions): Policy {
  const { files = [], rules = [], rulesName = "--rule", inheritedLabels, cwd = process.cwd() } = options;
  const reader = new Reader(cwd);
  const sources = files.map((file) => reader.read(resolve(cwd, file)));
  const texts = rules.map((text, index) => ({
    text,
    file: rules.length > 1 ? `${rulesName}#${index + 1}` : rulesName,
  }));
  const read = (path: string, from: PolicyText): PolicyText => {
    const base = from.path ? dirname(from.path) : cwd;
    return reader.read(
      resolve(
        base,
        path.replace(/^~(?=\/)/, () => process.env.HOME ?? "~"),
      ),
    );
  };
  const policy = parsePolicies([...sources, ...texts], { inheritedLabels, read });
  return { ...policy, files: [...reader.paths] };
}

class Reader {
  /** Both ends of a symlink, since changing either changes the policy. */
  readonly paths = new Set<string>();
  private readonly texts = new Map<string, PolicyText>();
  private readonly names = new Set<string>();

  constructor(private readonly cwd: string) {}

  read(given: string): PolicyText {
    const path = followLinks(given);
    const source = this.texts.get(path) ?? this.open(given, path);
    this.paths.add(join(followLinks(dirname(given)), basename(given))).add(path);
    return source;
  }

  private open(given: string, path: string): PolicyText {
    // A file above the current folder goes by its bare name, so that unnamed rules are called the same from anywhere.
    const above = isWithin(this.cwd, dirname(given)) && !this.names.has(basename(given));
    const near = isWithin(given, this.cwd) && !this.names.has(relative(this.cwd, given));
    const file = above ? basename(given) : (near && relative(this.cwd, given)) || given;
    const source = { text: readPolicyFile(given, file), file, path };
    this.names.add(file);
    this.texts.set(path, source);
    return source;
  }
}
