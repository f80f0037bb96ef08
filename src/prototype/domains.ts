import { PolicyError } from "../policy/error.ts";
import type { Span } from "../policy/policy.ts";
import { didYouMean, listOf } from "../policy/suggest.ts";
import type { Name } from "../policy/syntax.ts";
import { type Entry, isEmpty, type YamlFile } from "./document.ts";

type Mode = "locked" | "default";

interface Domain {
  name: string;
  parent?: Name;
  disable: Name[];
  bind: { rule: Name; mode: Mode }[];
}

const MOST_DOMAINS = 256;

/** The `domains:` of a file: named sets of rules, each of which may start from a parent's. */
export class YamlDomains {
  private readonly domains = new Map<string, Domain>();
  private readonly resolved = new Map<string, Map<string, Mode>>();

  constructor(
    private readonly yaml: YamlFile,
    private readonly section: Entry,
    private readonly rules: ReadonlySet<string>,
  ) {
    const entries = yaml.map(section);
    if (entries.size > MOST_DOMAINS) {
      throw new PolicyError(`a file may have at most ${MOST_DOMAINS} domains`, section.span, "split it");
    }
    for (const [name, entry] of entries) this.domains.set(name, this.read(entry));
    for (const domain of this.domains.values()) this.resolve(domain, []);
  }

  /** The domain that was asked for, else `default_domain`, else `session`, else the only one. */
  select(asked: string | undefined, fallback: Name | undefined): { name: string; rules: string[] } {
    const names = [...this.domains.keys()];
    if (fallback) this.find(fallback.value, fallback.span);
    const name = asked ?? fallback?.value ?? (names.length === 1 ? names[0] : names.find((each) => each === "session"));
    if (name === undefined) {
      const message = `it is ambiguous which domain to use: there are ${listOf(names, "and")}`;
      throw new PolicyError(message, this.section.span, "pass `--domain NAME`, or set `default_domain`");
    }
    const rules = [...this.resolve(this.find(name, this.section.span), []).keys()];
    if (rules.length > 0) return { name, rules };
    throw new PolicyError(`domain \`${name}\` has no rules`, this.section.span, "bind one, or pass another `--domain`");
  }

  private read(entry: Entry): Domain {
    const { yaml } = this;
    const fields = yaml.map(entry, ["parent", "bind", "disable"]);
    const parent = fields.get("parent");
    return {
      name: entry.name,
      parent: parent && !isEmpty(parent.node) ? yaml.word(parent) : undefined,
      disable: yaml.list(fields.get("disable")).map((item) => yaml.word(item)),
      bind: yaml.list(fields.get("bind")).map((item) => this.binding(item, entry.name)),
    };
  }

  private binding(item: Entry, domain: string): Domain["bind"][number] {
    const fields = this.yaml.map(item, ["rule", "mode"]);
    const [rule, mode] = [fields.get("rule"), fields.get("mode")].map((field) => field && this.yaml.word(field));
    if (!rule || (mode?.value !== "locked" && mode?.value !== "default")) {
      const fix = "write `rule: NAME` with `mode: locked` or `mode: default`";
      throw new PolicyError("a binding needs a rule and a mode", (rule && mode?.span) ?? item.span, fix);
    }
    if (this.rules.has(rule.value)) return { rule, mode: mode.value };
    const fix = didYouMean(rule.value, this.rules, "add it under `rules:`");
    throw new PolicyError(`domain \`${domain}\` binds unknown rule \`${rule.value}\``, rule.span, fix);
  }

  private find(name: string, span: Span): Domain {
    const domain = this.domains.get(name);
    if (domain) return domain;
    const names = [...this.domains.keys()];
    throw new PolicyError(`unknown domain \`${name}\``, span, didYouMean(name, names, `choose ${listOf(names, "or")}`));
  }

  private resolve(domain: Domain, descendants: string[]): Map<string, Mode> {
    const { name, parent, disable, bind } = domain;
    const known = this.resolved.get(name);
    if (known) return known;
    const chain = [...descendants, name];
    if (descendants.includes(name)) {
      const message = `the domains' parents form a cycle: ${chain.slice(chain.indexOf(name)).join(" → ")}`;
      throw new PolicyError(message, parent?.span, "remove one `parent`");
    }
    const modes = new Map(parent && this.resolve(this.find(parent.value, parent.span), chain));
    for (const { value, span } of disable) {
      const mode = modes.get(value);
      if (mode === "default") modes.delete(value);
      else {
        const why = mode ? "a parent has locked it" : "it is not an inherited default rule";
        const fix = "only a rule that a parent binds with `mode: default` can be disabled";
        throw new PolicyError(`domain \`${name}\` cannot disable \`${value}\`: ${why}`, span, fix);
      }
    }
    for (const { rule, mode } of bind) if (modes.get(rule.value) !== "locked") modes.set(rule.value, mode);
    this.resolved.set(name, modes);
    return modes;
  }
}
