import type { LayerTables } from "../../compile/layer.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Address } from "../../policy/endpoint.ts";
import { matchesOf } from "./patterns.ts";

/** An engine can hold only so many names. Beyond these counts, it is told only those that can change a verdict. */
const SHOWN = { inAll: 4096, perAddress: 8 } as const;
/** Answers that are kept for layers yet to come. */
const REMEMBERED = 16384;

/** The addresses that names have had during the run, and which of them the engine has been told. */
export class KnownNames {
  private readonly answers = new Map<string, Set<Address>>();
  /** By address and name. */
  private readonly told = new Map<Address, Map<string, Promise<void>>>();
  private hosts = new Map<string, Address[]>();
  private count = 0;

  constructor(private readonly engine: Pick<Engine, "learnName">) {}

  /** Resolves once connecting to the addresses is judged as connecting to the name. */
  async learn(name: string, addresses: Address[], layers: LayerTables[]): Promise<void> {
    const known = this.answers.get(name);
    this.answers.delete(name);
    this.answers.set(name, new Set([...(known ?? []), ...addresses]));
    if (this.answers.size > REMEMBERED) this.answers.delete(this.answers.keys().next().value as string);
    await this.tell(name, addresses, matchesOf(layers));
  }

  /** The names that the engine knows the address by. */
  of(address: Address): string[] {
    return [...(this.told.get(address)?.keys() ?? [])];
  }

  /** Whether a lookup or `/etc/hosts` has given the name this address, even if no rule is about it. */
  resolves(name: string, address: Address): boolean {
    return Boolean(this.answers.get(name)?.has(address) || this.hosts.get(name)?.includes(address));
  }

  /** Brings the engine up to date for a new set of layers. */
  async revise(hosts: Map<string, Address[]>, layers: LayerTables[]): Promise<void> {
    const matches = matchesOf(layers);
    this.hosts = hosts;
    for (const [name, addresses] of [...hosts, ...this.answers]) {
      if (matches(name)) await this.tell(name, [...addresses], matches);
    }
  }

  private async tell(name: string, addresses: Address[], matches: (name: string) => string): Promise<void> {
    const own = matches(name);
    const pending = addresses.map((address) => {
      const names = this.told.get(address) ?? new Map<string, Promise<void>>();
      if (!names.has(name)) {
        if (this.count >= SHOWN.inAll || names.size >= SHOWN.perAddress) {
          if (!own) return undefined;
          const alike = names.keys().find((other) => matches(other) === own);
          if (alike) return names.get(alike);
        }
        this.count++;
      }
      // Telling it again makes this the name that a reason shows.
      this.told.set(address, names.set(name, this.engine.learnName(name, [address])));
      return names.get(name);
    });
    await Promise.all(pending);
  }
}
