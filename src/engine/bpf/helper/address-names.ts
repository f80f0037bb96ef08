import type { Address } from "../../../policy/endpoint.ts";
import { NAME } from "../abi.ts";
import type { RunState } from "./state.ts";

const QUOTA = { names: 16384, perAddress: 64 } as const;

/** The names that a run's addresses are known by. */
export class AddressNames {
  readonly #known = new Map<Address, { all: string[]; latest: string }>();
  #count = 0;

  constructor(private readonly state: RunState) {}

  latest(address: Address): string | undefined {
    return this.#known.get(address)?.latest;
  }

  /** A name that does not fit throws, since a rule on it would be missed. */
  learn(name: string, addresses: Address[]): void {
    const before = this.#count;
    try {
      for (const address of addresses) this.#link(name, address);
    } finally {
      if (this.#count > before) this.state.advanceEpoch();
    }
  }

  #link(name: string, address: Address): void {
    const all = this.#known.get(address)?.all ?? [];
    if (!all.includes(name)) {
      if (this.#count >= QUOTA.names || all.length >= QUOTA.perAddress) {
        throw new Error(`a run can know ${QUOTA.names} addresses by name, and ${QUOTA.perAddress} names for one`);
      }
      const bytes = Buffer.from(address, "hex");
      const key = this.state.key(all.length, bytes.readBigUInt64LE(0), bytes.readBigUInt64LE(8));
      this.state.pins.map("names").set(key, NAME.encode({ text: name }));
      all.push(name);
      this.#count++;
    }
    this.#known.set(address, { all, latest: name });
  }
}
