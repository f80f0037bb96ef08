/** What the runs of one project leave to the next: the labels on its files, and the `finish` rules that were unmet. */

import { closeSync, mkdirSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Bytes } from "../../evaluate/operation.ts";
import type { GateState } from "../../evaluate/snapshot.ts";
import type { Edit } from "../../git/added-lines.ts";
import { isMissing } from "../../git/files.ts";
import { causeOf } from "../../project/files.ts";
import { lock } from "../../system/flock.ts";
import { Refusal } from "../../text/refusal.ts";
import type { StateFolder } from "../state-folder.ts";

const FORMAT_VERSION = 1;

/** An engine knows a file by its inode. It gets its path when the run ends, or if that is killed, at the next launch. */
export interface CarriedLabel {
  /** The run that last wrote this entry, as for an unmet rule. */
  run: string;
  label: string;
  device: number;
  inode: number;
  /** From the project root. */
  path?: Bytes;
  /** The file changed between these times, and so is no source that was merely read, nor a later file. */
  during: [fromMs: number, toMs: number];
}

export interface UnmetRule {
  run: string;
  rule: string;
  /** The rule's gates that were open, by their slot's key. */
  gates: Record<string, GateState>;
  /** What the run had changed, if the policy has a `finish` clause on that. */
  edits: Edit[];
}

export interface Carried {
  labels: CarriedLabel[];
  unmet: UnmetRule[];
}

export class CarriedFile {
  readonly path: string;

  constructor(state: StateFolder, root: string) {
    this.path = join(state.path, "carried", `${Bun.SHA256.hash(root, "hex").slice(0, 24)}.json`);
  }

  /** A file that cannot be read would forget a label, and so is refused. */
  read(): Carried {
    try {
      const { v, labels, unmet } = JSON.parse(readFileSync(this.path, "utf8"));
      if (v !== FORMAT_VERSION) throw new Error("it is a later version's");
      return { labels, unmet };
    } catch (error) {
      if (isMissing(error)) return { labels: [], unmet: [] };
      throw new Refusal(
        `cannot read what earlier runs left in ${this.path}: ${causeOf(error)}`,
        "Delete it to forget their labels and unmet rules.",
      );
    }
  }

  /** Runs of one project take turns at this. */
  update(change: (carried: Carried) => Carried): void {
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    const folder = openSync(dirname(this.path), "r");
    try {
      lock(folder);
      const { labels, unmet } = change(this.read());
      const text = JSON.stringify({ v: FORMAT_VERSION, labels, unmet });
      writeFileSync(`${this.path}.new`, text, { mode: 0o600, flush: true });
      renameSync(`${this.path}.new`, this.path);
    } finally {
      closeSync(folder);
    }
  }

  /** Forgets a label, or an unmet rule, and returns what went. */
  clear(name: string): Carried {
    const { labels, unmet } = this.read();
    const gone = {
      labels: labels.filter(({ label }) => label === name),
      unmet: unmet.filter(({ rule }) => rule === name),
    };
    if (gone.labels.length + gone.unmet.length === 0) return gone;
    this.update((now) => ({
      labels: now.labels.filter(({ label }) => label !== name),
      unmet: now.unmet.filter(({ rule }) => rule !== name),
    }));
    return gone;
  }
}
