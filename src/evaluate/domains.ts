import type { LayerTables, SlotIndexes } from "../compile/layer.ts";
import { MARK } from "../compile/layout.ts";
import { LIMITS } from "../policy/limits.ts";
import { takeSnapshot } from "./capture.ts";
import { LabelFlow, merge, NO_LABELS, without } from "./labels.ts";
import type { Bytes, ObjectId } from "./operation.ts";
import type { Snapshot } from "./snapshot.ts";
import { clearBit, Domain, LayerState, Process } from "./state.ts";
import { Walker } from "./walker.ts";

/** The domains of one run, their layers, and the changes that are made to those from outside an operation. */
export class DomainStates {
  readonly root = new Domain(0);
  /** For an engine that itself follows labels through open descriptors. */
  readonly flow = new LabelFlow();
  private readonly layers = new Map<number, LayerState>();
  private domains = 0;

  constructor(layers: LayerTables[]) {
    this.install(this.root, layers);
  }

  /** The `USES` bits of all the run's layers. */
  get uses(): number {
    let uses = 0;
    for (const layer of this.layers.values()) uses |= layer.uses;
    return uses;
  }

  /** A process with no history, for a change that the engine cannot attribute to any process. */
  unknownProcess(domain: Domain = this.root): Process {
    return new Process(domain, 0, "");
  }

  /** Whether a process or object has a label in any layer. */
  isLabelled(holder: Process | ObjectId): boolean {
    for (const layer of this.layers.values()) if (layer.labels.has(holder)) return true;
    return false;
  }

  /** Whether anything has a label. */
  get hasLabels(): boolean {
    for (const layer of this.layers.values()) if (layer.labels.size) return true;
    return false;
  }

  /** A holder's labels in all layers as one set of bits, to compare with another while the layers stay the same. */
  labelBits(holder: Process | ObjectId): bigint {
    let bits = 0n;
    for (const layer of this.layers.values()) {
      bits <<= BigInt(LIMITS.labels);
      for (const slot of layer.labels.get(holder)?.keys() ?? []) bits |= 1n << BigInt(slot);
    }
    return bits;
  }

  /** An object gains the labels of another, as a file does those of the folder that it leaves. */
  copyLabels(from: ObjectId, to: ObjectId): void {
    for (const layer of this.layers.values()) {
      this.flow.store(layer, to, merge(layer.labels.get(to) ?? NO_LABELS, layer.labels.get(from), ""));
    }
  }

  /** Every label that an object has. */
  labelledObjects(): { layer: number; slot: number; object: ObjectId }[] {
    return [...this.layers.values()].flatMap(({ id: layer, labels }) =>
      [...labels].flatMap(([object, held]) =>
        typeof object === "string" ? [...held.keys()].map((slot) => ({ layer, slot, object })) : [],
      ),
    );
  }

  /** The object gains a label, whose trail begins with `name`. */
  label(id: number, slot: number, object: ObjectId, name: Bytes): void {
    const layer = this.layer(id);
    this.flow.store(layer, object, merge(layer.labels.get(object) ?? NO_LABELS, new Map([[slot, []]]), name));
  }

  /** The object is gone, or its id now names a new one. */
  forget(object: ObjectId): void {
    for (const layer of this.layers.values()) layer.labels.delete(object);
  }

  /** Moves the process into a new child of its domain. */
  createDomain(process: Process, layers: LayerTables[]): Domain {
    const domain = new Domain(this.domains + 1, process.domain);
    domain.restack();
    this.install(domain, layers);
    this.domains++;
    process.domain.children.push(domain);
    process.domain = domain;
    return domain;
  }

  /** Frees a child domain, and those below it, once none has a process. Returns its last state. */
  closeDomain(id: number): Snapshot | undefined {
    const subtree = (top: Domain): Domain[] => [top, ...top.children.flatMap(subtree)];
    const domain = subtree(this.root).find((each) => each.id === id);
    if (!domain?.parent) return undefined;
    const snapshot = takeSnapshot(this.unknownProcess(domain));
    for (const { layers } of subtree(domain)) for (const layer of layers) this.layers.delete(layer.id);
    domain.parent.children.splice(domain.parent.children.indexOf(domain), 1);
    return snapshot;
  }

  addLayer(domain: Domain, tables: LayerTables): void {
    for (const layer of this.install(domain, [tables])) domain.added.add(layer);
  }

  private install(domain: Domain, tables: LayerTables[]): LayerState[] {
    if (domain.deepestStack + tables.length > LIMITS.layers) {
      throw new Error(`a process can be under at most ${LIMITS.layers} layers`);
    }
    if (tables.some(({ id }) => this.layers.has(id))) throw new Error("the run already has a layer with this id");
    const layers = tables.map((each) => new LayerState(each));
    for (const layer of layers) this.layers.set(layer.id, layer);
    domain.layers.push(...layers);
    domain.restack();
    return layers;
  }

  retireLayer(domain: Domain, id: number): void {
    const layer = this.layer(id);
    if (!domain.added.delete(layer)) throw new Error("a domain can retire only a layer that it added itself");
    this.layers.delete(id);
    domain.layers.splice(domain.layers.indexOf(layer), 1);
    domain.restack();
  }

  /** Keeps all of the layer's state, so that the tables which it returns can be swapped back in. */
  swapTables({ id, words }: LayerTables): LayerTables {
    const layer = this.layer(id);
    const old = { id, words: layer.walker.words };
    layer.walker = new Walker(words);
    return old;
  }

  replaceLayer(tables: LayerTables, dropped: SlotIndexes): void {
    const layer = this.layer(tables.id);
    this.swapTables(tables);
    for (const slot of dropped.labels) this.clearLabel(layer.id, slot);
    for (const slot of dropped.gates) layer.gates.delete(slot);
    for (const slot of dropped.approvals) layer.approvals.delete(slot);
    for (const { words, jobs, owned } of layer.marks.values()) {
      for (const slot of dropped.labels) for (const first of [MARK.shield, MARK.fresh]) clearBit(words, first, slot);
      for (const slot of dropped.lineages) clearBit(words, MARK.lineage, slot);
      for (const slot of dropped.approvals) clearBit(words, MARK.approved, slot);
      for (const slot of dropped.gates) for (const job of [...jobs, ...owned]) job.bases.delete(slot);
    }
  }

  approve(id: number, slot: number, grant: { once: true } | { forMs: number }): void {
    const { approvals } = this.layer(id);
    const approval = approvals.get(slot) ?? { tokens: 0, untilMs: 0 };
    if ("once" in grant) approval.tokens++;
    else approval.untilMs = Date.now() + grant.forMs;
    approvals.set(slot, approval);
  }

  keepLabel(process: Process, id: number, slot: number): void {
    clearBit(this.layer(id).marksOf(process).words, MARK.fresh, slot);
  }

  clearLabel(id: number, slot: number): void {
    const layer = this.layer(id);
    for (const [holder, labels] of layer.labels) {
      const kept = without(labels, (each) => each === slot);
      this.flow.store(layer, holder, kept);
    }
  }

  private layer(id: number): LayerState {
    const layer = this.layers.get(id);
    if (!layer) throw new Error("the run has no such layer");
    return layer;
  }
}
