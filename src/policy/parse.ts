import { PACKS } from "../../policies/index.ts";
import { PolicyBuilder, type Unit } from "./builder.ts";
import { PolicyError } from "./error.ts";
import { SourcedError } from "./format-error.ts";
import { unescapeGlob } from "./glob.ts";
import { LIMITS } from "./limits.ts";
import { normalizeText, PACK_PREFIX, placeOf } from "./lines.ts";
import type { Pattern, Policy, Span } from "./policy.ts";
import { readTree } from "./read-tree.ts";
import { Scope } from "./scope.ts";
import { didYouMean, listOf } from "./suggest.ts";
import type { Declared, Name } from "./syntax.ts";

export { formatPolicyError } from "./format-error.ts";

export interface PolicyText {
  text: string;
  /** The name that positions and unnamed rules are reported under. */
  file: string;
  /** The absolute path, for a text that was read from disk. */
  path?: string;
  /** Set for text taken from the prototype's YAML: `and` and `or` apply from left to right, and layout is free. */
  prototype?: boolean;
  /** The whole file, where `text` is a copy with all but the policy blanked out. */
  whole?: string;
}

interface ParseOptions {
  /** Labels of the layers above, which this one may test and may not change. */
  inheritedLabels?: Iterable<string>;
  /** Takes every unknown label to be inherited, for a tool that does not know where the policy will run. */
  anyLabels?: boolean;
  /** Reads the file that `use "PATH.ap"` names in `from`, or throws a PolicyError. */
  read?(path: string, from: PolicyText): PolicyText;
  /** The built-in packs unless given. */
  packs?: Record<string, string>;
}

/** Parses and checks one policy. Throws a PolicyError, which `formatPolicyError` can show. */
export function parsePolicy(text: string, file: string, options: ParseOptions = {}): Policy {
  return parsePolicies([{ text, file }], options);
}

/** Parses several texts into one layer. They share their labels and rule names, and each has its own lists. */
export function parsePolicies(sources: PolicyText[], options: ParseOptions = {}): Policy {
  const loader = new Loader(options);
  try {
    for (const source of sources) loader.addTop(source);
    if (!options.anyLabels) loader.builder.labels.verify();
    return loader.builder.finish();
  } catch (error) {
    throw error instanceof PolicyError ? new SourcedError(error, loader.builder.policy.texts) : error;
  }
}

const keyOf = (source: PolicyText): string => source.path ?? source.file;

/** Follows `use` lines. Each file is added once, so no arrangement of them multiplies the work. */
class Loader {
  readonly builder: PolicyBuilder;
  private readonly added = new Map<string, { parameters: string; span?: Span }>();
  private readonly open: PolicyText[] = [];
  private bytes = 0;

  constructor(private readonly options: ParseOptions) {
    this.builder = new PolicyBuilder(options.inheritedLabels ?? []);
  }

  addTop(source: PolicyText): void {
    if (source.path && this.added.get(source.path)?.parameters === "[]") return;
    this.added.set(keyOf(source), { parameters: "[]" });
    this.add(source, this.unitOf(source));
  }

  private unitOf({ text: written, file, path, prototype, whole }: PolicyText): Unit {
    const text = normalizeText(written);
    this.builder.policy.texts[file] = whole ?? text;
    if (path) this.builder.policy.files.push(path);
    const tree = readTree(text, file);
    return { tree, scope: new Scope(tree, this.builder.budget), prototype };
  }

  private add(source: PolicyText, unit: Unit): void {
    this.open.push(source);
    this.builder.add(unit, (declaration) => this.use(declaration, source, unit.scope));
    this.open.pop();
  }

  private use({ target, parameters }: Declared<"use">, from: PolicyText, scope: Scope): void {
    const { span } = target;
    const name = unescapeGlob(scope.single(target).value);
    const source = this.find(name, from, span);
    const given = parameters.map((parameter) => ({ name: parameter.name, values: scope.expand(parameter.values) }));
    const spelled = given.map(({ name, values }) => [name.value, ...values.map(({ value }) => value)]);
    if (!this.admit(source, JSON.stringify(spelled.sort()), span)) return;
    const unit = { ...this.unitOf(source), pack: name.replace(/^.*\/|\.ap$/g, "") || name };
    pass(given, unit.scope, name);
    this.add(source, unit);
  }

  /** Whether the file still has to be added. */
  private admit(source: PolicyText, parameters: string, span: Span): boolean {
    const cycle = this.open.findIndex((outer) => keyOf(outer) === keyOf(source));
    if (cycle >= 0) {
      const chain = [...this.open.slice(cycle), source].map(({ file }) => file).join(" → ");
      throw new PolicyError(`\`use\` goes round in a cycle: ${chain}`, span, "remove one of these `use` lines");
    }
    const earlier = this.added.get(keyOf(source));
    if (earlier?.parameters === parameters) return false;
    if (earlier) {
      const message = `this is already used ${earlier.span ? `at ${placeOf(earlier.span)} ` : ""}with other parameters`;
      throw new PolicyError(message, span, "use it once, and give its parameters both sets of strings");
    }
    if (this.open.length >= LIMITS.nesting) {
      throw new PolicyError(`\`use\` is nested more than ${LIMITS.nesting} deep`, span, "use the files from one place");
    }
    this.bytes += Buffer.byteLength(source.text);
    if (this.bytes > LIMITS.policyBytes) {
      const message = `the files that this policy uses are larger than ${LIMITS.policyBytes >> 20} MiB together`;
      throw new PolicyError(message, span, "replace lists of names with patterns");
    }
    this.added.set(keyOf(source), { parameters, span });
    return true;
  }

  private find(name: string, from: PolicyText, span: Span): PolicyText {
    const { read, packs = PACKS } = this.options;
    if (!name.endsWith(".ap")) {
      const text = Object.hasOwn(packs, name) ? packs[name] : undefined;
      if (text !== undefined) return { text, file: PACK_PREFIX + name };
      const fix = didYouMean(name, Object.keys(packs), "`actplane packs` lists them; a file's name ends in `.ap`");
      throw new PolicyError(`unknown pack "${name}"`, span, fix);
    }
    if (!read) throw new PolicyError("a file cannot be used from here", span, "write its rules out, or use a pack");
    try {
      return read(name, from);
    } catch (error) {
      throw error instanceof PolicyError ? new PolicyError(error.message, span, error.suggestion) : error;
    }
  }
}

function pass(parameters: { name: Name; values: Pattern[] }[], scope: Scope, pack: string): void {
  const seen = new Set<string>();
  for (const { name, values } of parameters) {
    if (!scope.has(name.value)) {
      const names = scope.names.map((known) => `\`${known}\``);
      const fix = didYouMean(name.value, scope.names, `it takes ${listOf(names, "and") || "none"}`);
      throw new PolicyError(`"${pack}" has no parameter \`${name.value}\``, name.span, fix);
    }
    if (seen.has(name.value)) {
      throw new PolicyError(`\`${name.value}\` is given twice`, name.span, "put the strings in one list");
    }
    seen.add(name.value);
    scope.override(name.value, values);
  }
}
