/** Gives a run what earlier runs of its project left, and keeps what it leaves itself. */

import { HEADER, USES } from "../../compile/layout.ts";
import type { Engine } from "../../engine/engine.ts";
import { toBytes } from "../../evaluate/operation.ts";
import type { GateState, Snapshot } from "../../evaluate/snapshot.ts";
import { layerStateIn } from "../../evaluate/snapshot.ts";
import type { Edit } from "../../git/added-lines.ts";
import { causeOf } from "../../project/files.ts";
import { plural } from "../../text/display.ts";
import type { DomainTree } from "../domain-tree.ts";
import type { StateFolder } from "../state-folder.ts";
import { CarriedFile, type CarriedLabel, type UnmetRule } from "./file.ts";
import { locate } from "./locate.ts";

/** A supervisor that is killed loses what happened since its last save. It saves less often if listing labels is slow. */
const SAVE_EVERY_MS = 250;
const PAUSE_PER_WORK = 50;

interface Parts {
  run: string;
  root: string;
  state: StateFolder;
  engine: Engine;
  tree: DomainTree;
}

const keyOf = (entry: CarriedLabel): string => `${entry.label} ${entry.inode}`;

export class CarryOver {
  /** Why what the run leaves could not be kept. */
  failure?: string;
  private readonly file: CarriedFile;
  private readonly startMs = Date.now();
  /** The runs that had ended by the launch. This run takes over their entries. */
  private readonly taken = new Set<string>();
  private inherited = new Map<string, CarriedLabel>();
  /** The `finish` rules that earlier runs left unmet, and that this run must meet in their place. */
  private unmetEarlier: UnmetRule[] = [];
  private labels: CarriedLabel[] = [];
  private unmet: UnmetRule[] = [];
  private saved = "";
  private timer?: Timer;
  private ended = false;

  constructor(private readonly parts: Parts) {
    this.file = new CarriedFile(parts.state, parts.root);
  }

  private get layers() {
    return this.parts.tree.root.layers.map(({ layer }) => layer);
  }

  private get labelSlots(): { layer: number; slot: number; label: string }[] {
    return this.layers
      .filter(({ words }) => (words[HEADER.uses] ?? 0) & USES.labels)
      .flatMap(({ id, slots }) =>
        slots.labels.flatMap((each, slot) => (each ? { layer: id, slot, label: each.meaning } : [])),
      );
  }

  private hasRule(name: string): boolean {
    return this.layers.some(({ policy }) => policy.rules.some((rule) => rule.name === name));
  }

  /** Call before the command starts. Returns what was carried over, in words. */
  async begin(): Promise<string | undefined> {
    const { root, engine, state } = this.parts;
    const { labels, unmet } = this.file.read();
    this.timer = setTimeout(() => this.saveRegularly(), SAVE_EVERY_MS).unref();
    if (labels.length + unmet.length === 0) return undefined;
    const live = new Set(state.live().map(({ id }) => id));
    for (const { run } of [...labels, ...unmet]) if (!live.has(run)) this.taken.add(run);
    const slots = Map.groupBy(this.labelSlots, ({ label }) => label);
    const located = locate(
      root,
      labels.filter(({ label }) => slots.has(label)),
    );
    this.inherited = new Map(located.map((entry) => [keyOf(entry), entry]));
    this.labels = [...this.inherited.values()];
    const files = located.flatMap(({ label, device, inode, path, isFolder: folder }) =>
      (slots.get(label) ?? []).map(({ layer, slot }) => ({
        layer,
        slot,
        device,
        inode,
        folder,
        path: `${toBytes(root)}/${path}`,
      })),
    );
    if (files.length) await engine.labelFiles(files);
    this.unmetEarlier = this.unmet = unmet.filter(({ run, rule }) => this.taken.has(run) && this.hasRule(rule));
    const parts = [
      ...[...Map.groupBy(this.labels, ({ label }) => label)].map(
        ([label, { length }]) => `${label} on ${plural(length, "file")}`,
      ),
      ...new Set(this.unmetEarlier.map(({ rule }) => `the unmet rule ${rule}`)),
    ];
    return parts.length
      ? `carried over from earlier runs: ${parts.join(", ")} (\`actplane clear NAME\` drops one)`
      : undefined;
  }

  /** The state in which `finish` is judged: a gate that this run has not moved is as an unmet rule left it. */
  withCarriedGates(snapshot: Snapshot): Snapshot {
    const carried: Record<string, GateState> = Object.assign({}, ...this.unmetEarlier.map(({ gates }) => gates));
    const layers = snapshot.layers.map((state) => {
      const gates = { ...state.gates };
      const layer = this.unmetEarlier.length ? this.layers.find(({ id }) => id === state.id) : undefined;
      for (const [slot, gate] of layer?.slots.gates.entries() ?? []) {
        const [old, now] = [gate && carried[gate.key], gates[slot]];
        if (old && !now?.settled) gates[slot] = now?.staled ? { ...old, state: "stale", staled: now.staled } : old;
      }
      return { ...state, gates };
    });
    return { ...snapshot, layers };
  }

  get carriedEdits(): Edit[] {
    return [...new Map(this.unmetEarlier.flatMap(({ edits }) => edits).map((edit) => [edit.path, edit])).values()];
  }

  /** Records the `finish` rules that have just fired, with their gates and edits. All others now count as met. */
  noteUnmet(
    reasons: { rule: string; layer?: number }[],
    snapshot: Snapshot,
    editsOf: (layer?: number) => Edit[],
  ): void {
    const rules = reasons.map(({ rule }) => rule);
    const { run } = this.parts;
    this.unmet = reasons
      .filter(({ rule }) => this.hasRule(rule))
      .map(({ rule, layer }) => ({ run, rule, gates: this.openGates(rule, snapshot), edits: editsOf(layer) }));
    this.unmetEarlier = this.unmetEarlier.filter(({ rule }) => rules.includes(rule));
    this.save();
  }

  private openGates(name: string, snapshot: Snapshot): UnmetRule["gates"] {
    const gates: UnmetRule["gates"] = {};
    for (const layer of this.layers) {
      const state = layerStateIn(snapshot, layer.id);
      for (const [term, slot] of layer.clauses.flatMap(({ rule, slots }) => (rule.name === name ? [...slots] : []))) {
        const [key, gate] = [layer.slots.gates[slot]?.key, state?.gates[slot]];
        if (term.kind !== "lineage" && key && gate?.state === "open") gates[key] = gate;
      }
    }
    return gates;
  }

  /** Call once the engine has dropped a label of that name. Returns whether an unmet rule had it. */
  clear(name: string): boolean {
    const wasUnmet = this.unmetEarlier.some(({ rule }) => rule === name);
    this.unmetEarlier = this.unmetEarlier.filter(({ rule }) => rule !== name);
    this.unmet = this.unmet.filter(({ rule }) => rule !== name);
    this.labels = this.labels.filter(({ label }) => label !== name);
    this.file.clear(name);
    return wasUnmet;
  }

  /** Call while the engine still has the run. */
  async end(): Promise<void> {
    this.ended = true;
    clearTimeout(this.timer);
    await this.listLabels();
    this.labels = locate(this.parts.root, this.labels).map(({ isFolder: _, ...entry }) => entry);
    this.save();
  }

  private async saveRegularly(): Promise<void> {
    const startedMs = performance.now();
    await this.listLabels();
    if (this.ended) return;
    this.save();
    const pauseMs = Math.max(SAVE_EVERY_MS, (performance.now() - startedMs) * PAUSE_PER_WORK);
    this.timer = setTimeout(() => this.saveRegularly(), pauseMs).unref();
  }

  /** If the engine has failed, the last list stands. */
  private async listLabels(): Promise<void> {
    const { engine, run } = this.parts;
    const names = new Map(this.labelSlots.map(({ layer, slot, label }) => [`${layer} ${slot}`, label]));
    const files = names.size ? await engine.labelledFiles().catch(() => undefined) : undefined;
    if (!files) return;
    const during: CarriedLabel["during"] = [this.startMs, Date.now()];
    this.labels = files.flatMap(({ layer, slot, device, inode }) => {
      const label = names.get(`${layer} ${slot}`);
      const entry = label && { run, label, device, inode, during };
      return entry ? { ...entry, path: this.inherited.get(keyOf(entry))?.path } : [];
    });
  }

  /** Entries for a label or rule that this run's policy lacks are left in the file, for a run whose policy has it. */
  private save(): void {
    const { run } = this.parts;
    const summary = JSON.stringify([this.labels.map((entry) => [keyOf(entry), entry.path]), this.unmet]);
    const isBlank = this.labels.length + this.unmet.length + this.taken.size === 0;
    if (summary === this.saved || (isBlank && !this.saved)) return;
    const declared = new Set(this.labelSlots.map(({ label }) => label));
    const isOurs = (entry: { run: string }, known: boolean): boolean =>
      entry.run === run || (known && this.taken.has(entry.run));
    const own = <Entry>(entries: Entry[]): Entry[] => entries.map((entry) => ({ ...entry, run }));
    try {
      this.file.update(({ labels, unmet }) => ({
        labels: [...labels.filter((entry) => !isOurs(entry, declared.has(entry.label))), ...own(this.labels)],
        unmet: [...unmet.filter((entry) => !isOurs(entry, this.hasRule(entry.rule))), ...own(this.unmet)],
      }));
      [this.saved, this.failure] = [summary, undefined];
    } catch (error) {
      this.failure = `the next run will not have this one's labels and unmet rules: ${this.file.path}: ${causeOf(error)}`;
    }
  }
}
