import { PolicyError } from "../policy/error.ts";
import type { Span } from "../policy/policy.ts";

/** About half a second. More would not fit in `LIMITS.tableBytes` either, unless it only repeats itself. */
const MOST_WORK = 3_000_000;

/**
 * Counts the work of gathering a layer's tables. A short policy can multiply it, as a long list of flags does when it
 * applies to every known program, and is then refused before that work is done.
 */
export class Workload {
  private spent = 0;

  /** `current` gives the declaration to blame where no pattern of the policy's own is. */
  constructor(private readonly current: () => Span | undefined) {}

  spend(work: number, blame?: Span): void {
    this.spent += work;
    if (this.spent <= MOST_WORK) return;
    const fix = "replace long lists with `*` or `**`, name programs instead of `*`, or split the policy into layers";
    throw new PolicyError(
      "from here on the policy would make tables that are too large",
      blame?.line ? blame : this.current(),
      fix,
    );
  }
}
