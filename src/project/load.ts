import { lstatSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { PolicyError } from "../policy/error.ts";
import { type PolicyText, parsePolicies } from "../policy/parse.ts";
import { POLICY_NAME, type Policy } from "../policy/policy.ts";
import type { Config } from "../prototype/config.ts";
import { ancestorsOf, followLinks, isWithin, readPolicyFile, refusePipe, requireExactName } from "./files.ts";

export interface LoadOptions {
  /** Paths of policy files: `.ap`, or the prototype's `.yaml`. */
  files?: string[];
  /** Policy texts, as given to `--rule` or `rule add`. */
  rules?: string[];
  /** What the texts of `rules` are reported under. */
  rulesName?: string;
  inheritedLabels?: Iterable<string>;
  anyLabels?: boolean;
  /** The domain to take from a YAML file that has several. */
  domain?: string;
  /** What relative paths start from; the current folder unless given. */
  cwd?: string;
  /** Texts by absolute path, which stand in for the files: an earlier version of the policy. */
  stored?: Record<string, string>;
}

/** The nearest AGENTS.ap at or above a folder. One that cannot be read is found too, so that it is not skipped. */
export function findPolicy(cwd: string): string | undefined {
  const found = ancestorsOf(requireExactName(resolve(cwd)))
    .map((folder) => join(folder, POLICY_NAME))
    .find((path) => lstatSync(path, { throwIfNoEntry: false }));
  return found && refusePipe(found);
}

/** The files that a command was given, or else the nearest AGENTS.ap. */
export function policyFilesOr(named: string[]): string[] {
  if (named.length > 0) return named;
  const found = findPolicy(process.cwd());
  if (found) return [found];
  const fix = "`actplane init` writes one; to use another file, name it";
  throw new PolicyError(`there is no ${POLICY_NAME} in this folder or above it`, undefined, fix);
}

/** A layer's policy, with the texts that were named for it. */
export interface Loaded {
  policy: Policy;
  sources: PolicyText[];
  /** What was read from each YAML file. */
  configs: Config[];
}

export const isYaml = (file: string): boolean => /\.ya?ml$/i.test(file);

/** Reads and checks the files and texts of one layer. Throws a PolicyError, which `formatPolicyError` can show. */
export function loadPolicy(options: LoadOptions): Policy {
  return loadSources(options).policy;
}

export function loadSources(options: LoadOptions): Loaded {
  const { files = [], rules = [], rulesName = "--rule", domain, cwd = process.cwd() } = options;
  const reader = new Reader(cwd, options.stored);
  const named = [...new Set(files.map((file) => reader.read(resolve(cwd, file))))];
  const configs = named.filter(({ file }) => isYaml(file)).map((source) => readYaml(source, domain));
  if (domain !== undefined && !configs.some((config) => config.domain)) {
    throw new PolicyError("`--domain` needs an actplane.yaml with `rules:` and `domains:`", undefined, "leave it out");
  }
  const sources = [
    ...named.filter(({ file }) => !isYaml(file)),
    ...configs.flatMap((config) => config.sources),
    ...rules.map((text, index) => ({ text, file: rules.length > 1 ? `${rulesName}#${index + 1}` : rulesName })),
  ];
  const read = (path: string, from: PolicyText): PolicyText => {
    const base = from.path ? dirname(from.path) : cwd;
    const expanded = path.replace(/^~(?=\/)/, () => process.env.HOME ?? "~");
    return reader.read(refusePipe(resolve(base, expanded)));
  };
  const { inheritedLabels, anyLabels } = options;
  const policy = parsePolicies(sources, { inheritedLabels, anyLabels, read });
  return { policy: { ...policy, files: [...reader.paths] }, sources, configs };
}

/** Required here and not imported, so that a launch without YAML does not pay for loading its parser. */
function readYaml(source: PolicyText, domain: string | undefined): Config {
  const { readConfig } = require("../prototype/config.ts") as typeof import("../prototype/config.ts");
  return readConfig(source, domain);
}

class Reader {
  /** Both ends of a symlink, since changing either changes the policy. */
  readonly paths = new Set<string>();
  private readonly texts = new Map<string, PolicyText>();
  private readonly names = new Set<string>();

  constructor(
    private readonly cwd: string,
    private readonly stored?: Record<string, string>,
  ) {}

  read(given: string): PolicyText {
    const known = this.texts.get(given);
    if (known) return known;
    const path = followLinks(given);
    const source = this.texts.get(path) ?? this.open(given, path);
    this.paths.add(join(followLinks(dirname(given)), basename(given))).add(path);
    this.texts.set(path, source).set(given, source);
    return source;
  }

  private open(given: string, path: string): PolicyText {
    // A file above the current folder goes by its bare name, so that unnamed rules are called the same from anywhere.
    const above = isWithin(this.cwd, dirname(given)) && !this.names.has(basename(given));
    const near = isWithin(given, this.cwd) && !this.names.has(relative(this.cwd, given));
    const file = above ? basename(given) : (near && relative(this.cwd, given)) || given;
    const earlier = this.stored?.[given] ?? this.stored?.[path];
    const source =
      earlier === undefined
        ? { text: readPolicyFile(given, file), file, path }
        : { text: earlier, file: `${file}@earlier`, path };
    this.names.add(file);
    return source;
  }
}
