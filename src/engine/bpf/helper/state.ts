import { runProgram } from "../../../system/bpf.ts";
import type { Struct, ValueOf } from "../../../system/struct.ts";
import { DOMAIN, KEY, MAX, RUN } from "../abi.ts";
import type { Pins } from "./pins.ts";

type Run = ValueOf<typeof RUN>;
type Counter = "paused" | "lost" | "entries";

/** Runs a program of `bpf/authority.h`, and returns its result and what it made of its argument. */
export function invoke<Type extends Struct>(
  pins: Pins,
  program: string,
  type: Type,
  values: Partial<ValueOf<Type>>,
): { result: number; argument: ValueOf<Type> } {
  const argument = type.encode(values);
  const result = runProgram(pins.program(program), argument);
  return { result, argument: type.decode(argument) as ValueOf<Type> };
}

/** One run's entry in `runs`, and its share of the other maps. */
export class RunState {
  readonly #record: Buffer;

  constructor(
    readonly pins: Pins,
    readonly slot: number,
  ) {
    this.#record = Buffer.from(pins.map("runs").values, slot * RUN.size, RUN.size);
  }

  get id(): number {
    return this.get("id");
  }

  get<Name extends keyof Run>(name: Name): Run[Name] {
    return RUN.get(this.#record, 0, name);
  }

  /** Only for what hooks never write. */
  set<Name extends keyof Run>(name: Name, value: Run[Name]): void {
    RUN.set(this.#record, 0, name, value);
  }

  /** A field that hooks change too, for use with `Atomics`. */
  counter(name: Counter): Int32Array {
    return new Int32Array(this.#record.buffer, this.#record.byteOffset + RUN.offsets[name], 1);
  }

  /** Sets the flag that makes hooks look for the labels of a holder. */
  markLabelled(index: number): void {
    this.#record[RUN.offsets.labelled + (index % MAX.filter)] = 1;
  }

  /** Makes every cached verdict void. */
  advanceEpoch(): void {
    Atomics.add(new BigUint64Array(this.#record.buffer, this.#record.byteOffset + RUN.offsets.epoch, 1), 0, 1n);
  }

  key(layer: number, id: number | bigint = 0, space: number | bigint = 0): Buffer {
    return KEY.encode({ run: this.id, layer, id: BigInt(id), space: BigInt(space) });
  }

  /** The entry of `domains` in which a cgroup belongs, whoever holds it. */
  domainEntry(cgroup: number): Buffer {
    return Buffer.from(this.pins.map("domains").values, (cgroup % MAX.domains) * DOMAIN.size, DOMAIN.size);
  }

  /** The cgroups of the run's domains, as the kernel has them. */
  cgroups(): number[] {
    const words = new Uint32Array(this.pins.map("domains").values);
    const found: number[] = [];
    for (let at = 0; at < words.length; at += DOMAIN.size / 4) {
      const cgroup = words[at + DOMAIN.offsets.cgroup / 4] + words[at + DOMAIN.offsets.cgroup / 4 + 1] * 2 ** 32;
      if (cgroup !== 0 && words[at + DOMAIN.offsets.run / 4] === this.slot) found.push(cgroup);
    }
    return found;
  }

  /** Only for a cgroup that is gone: its processes would be free. */
  dropDomain(cgroup: number): void {
    const entry = this.domainEntry(cgroup);
    if (DOMAIN.get(entry, 0, "cgroup") === BigInt(cgroup)) DOMAIN.set(entry, 0, "cgroup", 0n);
  }

  /** Deletes the run's entries whose key's `layer` is picked, and returns how many there were. */
  sweep(name: string, picks: (layer: number) => boolean = () => true): number {
    const [map, id] = [this.pins.map(name), this.id];
    let count = 0;
    for (const [key] of map.entries()) {
      if (KEY.get(key, 0, "run") !== id || !picks(KEY.get(key, 0, "layer"))) continue;
      map.delete(key);
      count++;
    }
    return count;
  }

  /** The names of the hashes that hold state by run. */
  hashes(): string[] {
    return this.pins.list("maps").filter((name) => {
      const { isHash, keyBytes } = this.pins.map(name);
      return isHash && keyBytes === KEY.size;
    });
  }

  erase(): void {
    this.set("id", 0);
    this.#record.fill(0);
  }
}
