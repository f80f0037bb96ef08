import type { LayerTables, SlotIndexes } from "../../../compile/layer.ts";
import { RESERVED } from "../../../compile/layout.ts";
import { LIMITS } from "../../../policy/limits.ts";
import type { Grant } from "../../engine.ts";

const MOST_LAYER_ID = 1 << 22;
/** A hundred years, which still fits the kernel's nanoseconds. */
const LONGEST_GRANT_MS = 100 * 366 * 24 * 3600 * 1000;

/** Some part of a message from the launcher, which any user may have written. Every reader checks or throws. */
export class Input {
  constructor(
    private readonly value: unknown,
    private readonly name = "message",
  ) {}

  field(name: string): Input {
    if (typeof this.value !== "object" || this.value === null) throw this.#bad();
    return new Input(Object.hasOwn(this.value, name) ? Reflect.get(this.value, name) : undefined, name);
  }

  integer(least = 0, most = 2 ** 31 - 1): number {
    const { value } = this;
    if (typeof value !== "number" || !Number.isInteger(value) || value < least || value > most) throw this.#bad();
    return value;
  }

  isTrue(): boolean {
    return this.value === true;
  }

  text(shape: RegExp): string {
    if (typeof this.value !== "string" || !shape.test(this.value)) throw this.#bad();
    return this.value;
  }

  list(most: number): Input[] {
    if (!Array.isArray(this.value) || this.value.length > most) throw this.#bad();
    return this.value.map((item) => new Input(item, this.name));
  }

  layerId(): number {
    return this.integer(1, MOST_LAYER_ID);
  }

  isAbsent(): boolean {
    return this.value === undefined;
  }

  layer(): LayerTables {
    const words = this.field("words");
    if (!(words.value instanceof Uint32Array)) throw words.#bad();
    return { id: this.field("id").layerId(), words: words.value };
  }

  layers(): LayerTables[] {
    return this.list(LIMITS.layers).map((each) => each.layer());
  }

  slotIndexes(): SlotIndexes {
    const slots = (name: string, count: number): number[] =>
      this.field(name)
        .list(count)
        .map((slot) => slot.integer(0, count - 1));
    return {
      labels: slots("labels", LIMITS.labels),
      gates: slots("gates", RESERVED.gateSlots),
      lineages: slots("lineages", RESERVED.refusedLineage + 1),
      approvals: slots("approvals", LIMITS.approvals),
    };
  }

  grant(): Grant {
    if (this.field("once").isTrue()) return { once: true };
    const { value } = this.field("forMs");
    if (typeof value !== "number" || !(value >= 0)) throw this.#bad();
    return { forMs: Math.min(Math.round(value), LONGEST_GRANT_MS) };
  }

  #bad(): Error {
    return new Error(`the root helper was sent a bad \`${this.name}\``);
  }
}
