import { PolicyError } from "./error.ts";
import { LIMITS } from "./limits.ts";
import { HARNESS, UNIVERSAL_LABELS } from "./policy.ts";
import { didYouMean } from "./suggest.ts";
import type { Name } from "./syntax.ts";

const BUILT_IN = [...UNIVERSAL_LABELS, HARNESS];

/** The labels that a layer declares, and those that it may only test. */
export class Labels {
  readonly uses: Name[] = [];
  private readonly own = new Set<string>();

  constructor(private readonly inherited: ReadonlySet<string>) {}

  /** Records a `source`, `endorse`, `declassify` or `fresh` line. */
  declare(kind: string, label: Name): void {
    const { value, span } = label;
    if (BUILT_IN.includes(value)) {
      throw new PolicyError(`\`${value}\` is built in, so \`${kind}\` cannot change it`, span, "use another name");
    }
    if (this.inherited.has(value)) {
      const message = `\`${value}\` belongs to an outer layer: this one may test it, but \`${kind}\` would change it`;
      throw new PolicyError(message, span, "declare a label with another name");
    }
    if (kind === "declassify" || kind === "fresh") this.uses.push(label);
    else if (this.own.add(value).size > LIMITS.labels) {
      throw new PolicyError(`a layer may have at most ${LIMITS.labels} labels`, span, "let several sources share one");
    }
  }

  verify(): void {
    const known = new Set([...this.own, ...this.inherited, ...BUILT_IN]);
    for (const { value, span } of this.uses) {
      if (known.has(value)) continue;
      const fix = didYouMean(value, [...known, "approved"], `declare it: \`source ${value} = file "PATTERN"\``);
      throw new PolicyError(`unknown label \`${value}\``, span, fix);
    }
  }
}
