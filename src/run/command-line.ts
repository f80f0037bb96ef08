import { type Bytes, fromBytes, toBytes } from "../evaluate/operation.ts";

export type Environment = Record<string, string | undefined>;

/** The command and its environment, byte for byte. Edits are made as text, and what they leave alone keeps its bytes. */
export class CommandLine {
  constructor(
    public argv: Bytes[],
    public environment: Bytes[],
  ) {}

  get words(): string[] {
    return this.argv.map(fromBytes);
  }

  get variables(): Environment {
    const entries = this.environment.map(fromBytes).map((entry) => /^([^=]*)=?(.*)$/s.exec(entry)?.slice(1) ?? []);
    // Of two entries with one name, `getenv` finds the first.
    return Object.fromEntries(entries.reverse());
  }

  setWords(words: string[]): void {
    const exact = new Map(this.argv.map((bytes) => [fromBytes(bytes), bytes]));
    this.argv = words.map((word) => exact.get(word) ?? toBytes(word));
  }

  /** `undefined` removes a variable. */
  setVariables(changes: Environment): void {
    for (const [name, value] of Object.entries(changes)) {
      const prefix = toBytes(`${name}=`);
      const present = this.environment.find((entry) => entry.startsWith(prefix));
      if (present && fromBytes(present) === `${name}=${value}`) continue;
      this.environment = this.environment.filter((entry) => !entry.startsWith(prefix));
      if (value !== undefined) this.environment.push(prefix + toBytes(value));
    }
  }
}
