import { PolicyError } from "../policy/error.ts";
import type { Span } from "../policy/policy.ts";
import { withoutSpans } from "../policy/survey.ts";
import type { Slot } from "./layer.ts";

/** Equal for two parts of policies that say the same, wherever they stand. */
export const keyOf = (...parts: unknown[]): string => withoutSpans(parts);

/** Hands out the slots of one kind of state. After a reload, what is unchanged gets the slot that it had. */
export class SlotPool<Meaning> {
  readonly slots: (Slot<Meaning> | undefined)[] = [];
  private readonly taken = new Map<string, number>();
  private readonly former = new Map<string, number>();
  private next = 0;

  constructor(
    private readonly what: string,
    private readonly limit: number,
    private readonly previous: (Slot<Meaning> | undefined)[] = [],
  ) {
    for (const [index, slot] of previous.entries()) if (slot) this.former.set(slot.key, index);
  }

  /** `first` is called with the slot the first time that this key is seen. */
  take(key: string, meaning: Meaning, span: Span, first?: (slot: number) => void): number {
    const known = this.taken.get(key);
    if (known !== undefined) return known;
    const slot = this.former.get(key) ?? this.unused(span);
    this.taken.set(key, slot);
    this.slots[slot] = { key, meaning };
    first?.(slot);
    return slot;
  }

  /** A slot of the previous tables may still hold state while they are swapped, so it is not used again at once. */
  private unused(span: Span): number {
    while (this.previous[this.next]) this.next++;
    if (this.next < this.limit) return this.next++;
    if (this.taken.size >= this.limit) {
      throw new PolicyError(
        `a layer may have at most ${this.limit} ${this.what}`,
        span,
        "join some, or move them to another layer",
      );
    }
    const message = `the old and the new policy together have more than ${this.limit} ${this.what}`;
    throw new PolicyError(message, span, "reload once with the old ones removed, then with the new ones added");
  }

  get dropped(): number[] {
    return [...this.former].filter(([key]) => !this.taken.has(key)).map(([, slot]) => slot);
  }
}
