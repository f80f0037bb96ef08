import { PolicyError } from "./error.ts";
import { LIMITS } from "./limits.ts";
import { placeOf } from "./lines.ts";
import type { Budget } from "./patterns.ts";
import type { Pattern, Span } from "./policy.ts";
import { didYouMean } from "./suggest.ts";
import type { Binding, Text, Tree } from "./syntax.ts";

/** The `let` lists of one file. They may be used before they are declared. */
export class Scope {
  private readonly bindings = new Map<string, Binding>();
  private readonly lists = new Map<string, Pattern[]>();
  private readonly expanding = new Set<string>();

  constructor(
    tree: Tree,
    private readonly budget: Budget,
  ) {
    for (const declaration of tree.declarations) {
      if (declaration.type !== "let") continue;
      const { value, span } = declaration.name;
      const earlier = this.bindings.get(value);
      if (earlier) {
        const message = `\`${value}\` is already declared at ${placeOf(earlier.name.span)}`;
        throw new PolicyError(message, span, "rename one, or join the two lists");
      }
      this.bindings.set(value, declaration);
    }
  }

  get names(): string[] {
    return [...this.bindings.keys()];
  }

  has(name: string): boolean {
    return this.bindings.has(name);
  }

  /** Gives a parameter the value that `use` passed. */
  override(name: string, values: Pattern[]): void {
    this.lists.set(name, values);
  }

  /** Expands every list, so that a mistake in an unused one is found too. */
  verify(): void {
    for (const [name, binding] of this.bindings) this.list(name, binding.name.span);
  }

  expand(texts: Text[]): Pattern[] {
    const patterns: Pattern[] = [];
    for (const text of texts) {
      for (const pattern of "list" in text ? this.list(text.list, text.span) : [this.string(text)]) {
        this.budget.spend(1, pattern.value.length, text.span);
        patterns.push(pattern);
      }
    }
    return patterns;
  }

  /** For a place that takes exactly one string. */
  single(text: Text): Pattern {
    const [first, second] = this.expand([text]);
    if (first && !second) return first;
    throw new PolicyError("this list has several strings, and only one can stand here", text.span, "write one string");
  }

  private string(pattern: Pattern): Pattern {
    const { value, span } = pattern;
    if (value[0] !== "$" || !this.has(value.slice(1))) return pattern;
    throw new PolicyError("a list's name takes no quotes", span, `write ${value}, or "\\${value}" for the text itself`);
  }

  private list(name: string, span: Span): Pattern[] {
    const known = this.lists.get(name);
    if (known) return known;
    const binding = this.bindings.get(name);
    if (!binding) {
      const fix = didYouMean(name, this.bindings.keys(), `declare it: \`let ${name} = "..."\``);
      throw new PolicyError(`there is no list \`$${name}\``, span, fix);
    }
    if (this.expanding.has(name)) throw new PolicyError(`\`$${name}\` contains itself`, span, "remove this use of it");
    if (this.expanding.size >= LIMITS.nesting) {
      throw new PolicyError(`lists are nested more than ${LIMITS.nesting} deep`, span, "write the strings out");
    }
    this.expanding.add(name);
    const values = this.expand(binding.values);
    this.expanding.delete(name);
    this.lists.set(name, values);
    return values;
  }
}
