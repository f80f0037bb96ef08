/** What the runs of one project leave to the next: the labels on its files, and the `finish` rules that were unmet. */

import { closeSync, mkdirSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { LIMITS } from "../../checkpoints/limits.ts";
import { splitPath } from "../../checkpoints/listing.ts";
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
  /**
   * When the run was live. A file born later has reused the inode, and one unchanged since was only read.
   */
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

interface Carried {
  labels: CarriedLabel[];
  unmet: UnmetRule[];
}

/** A label whose file was deleted or moved, and which an undo or a redo can bring back. */
type GoneLabel = CarriedLabel & { path: Bytes; goneMs: number };

const MOST_GONE = 10_000;

const placeOf = ({ label, path }: CarriedLabel): string => `${label} ${path}`;

/** The latest come last. */
function goneFrom(before: Carried & { gone: GoneLabel[] }, labels: CarriedLabel[]): GoneLabel[] {
  const [goneMs, present] = [Date.now(), new Set(labels.map(placeOf))];
  const named = before.labels.flatMap(({ path, ...entry }) => (path === undefined ? [] : { ...entry, path, goneMs }));
  return [...before.gone, ...named]
    .filter((entry) => !present.has(placeOf(entry)) && entry.goneMs + LIMITS.ageMs > goneMs)
    .slice(-MOST_GONE);
}

export class CarriedFile {
  readonly path: string;

  constructor(state: StateFolder, root: string) {
    this.path = join(state.path, "carried", `${Bun.SHA256.hash(root, "hex").slice(0, 24)}.json`);
  }

  /** Throws if the file cannot be read, since going on without it would lose labels. */
  read(): Carried & { gone: GoneLabel[] } {
    try {
      const { v, labels, unmet, gone = [] } = JSON.parse(readFileSync(this.path, "utf8"));
      if (v !== FORMAT_VERSION) throw new Error("it is a later version's");
      return { labels, unmet, gone };
    } catch (error) {
      if (isMissing(error)) return { labels: [], unmet: [], gone: [] };
      throw new Refusal(
        `cannot read what earlier runs left in ${this.path}: ${causeOf(error)}`,
        "Delete it to forget their labels and unmet rules.",
      );
    }
  }

  /** Changes the file under a lock, since several runs of one project may be live. */
  update(change: (carried: Carried) => Carried, cleared?: string): void {
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    const folder = openSync(dirname(this.path), "r");
    try {
      lock(folder);
      const before = this.read();
      const { labels, unmet } = change(before);
      const gone = goneFrom(before, labels).filter(({ label }) => label !== cleared);
      const text = JSON.stringify({ v: FORMAT_VERSION, labels, unmet, gone });
      writeFileSync(`${this.path}.new`, text, { mode: 0o600, flush: true });
      renameSync(`${this.path}.new`, this.path);
    } finally {
      closeSync(folder);
    }
  }

  /** Forgets a label, or an unmet rule, and returns what went. */
  clear(name: string): Carried {
    const { labels, unmet } = this.read();
    const cleared = {
      labels: labels.filter(({ label }) => label === name),
      unmet: unmet.filter(({ rule }) => rule === name),
    };
    if (cleared.labels.length + cleared.unmet.length === 0) return cleared;
    this.update(
      (now) => ({
        labels: now.labels.filter(({ label }) => label !== name),
        unmet: now.unmet.filter(({ rule }) => rule !== name),
      }),
      name,
    );
    return cleared;
  }

  /** Gives files that are about to come back the labels that they, or a folder above them, have lost since `asOfMs`. */
  relabel(paths: Bytes[], asOfMs: number): void {
    const since = this.read().gone.filter(({ goneMs }) => goneMs >= asOfMs);
    const gone = Map.groupBy(since, ({ path }) => path);
    const found = new Map<string, CarriedLabel>();
    for (const path of gone.size ? paths : []) {
      for (let name = path; name; [name] = splitPath(name)) {
        for (const { goneMs: _, ...entry } of gone.get(name) ?? [])
          found.set(`${entry.label} ${path}`, { ...entry, path });
      }
    }
    if (found.size) this.update(({ labels, unmet }) => ({ labels: [...labels, ...found.values()], unmet }));
  }
}
