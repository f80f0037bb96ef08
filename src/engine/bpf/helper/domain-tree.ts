import type { LayerTables } from "../../../compile/layer.ts";
import { HEADER } from "../../../compile/layout.ts";
import { LIMITS } from "../../../policy/limits.ts";
import { ROOT_DOMAIN } from "../../engine.ts";
import { DOMAIN } from "../abi.ts";
import { SUBMIT } from "../authority-abi.ts";
import { Arena, type Range } from "./arena.ts";
import { Authority, Rejected, type Submission } from "./authority.ts";
import { Cgroup } from "./cgroup.ts";
import { ensureAttached } from "./loader.ts";
import { locked } from "./pins.ts";
import type { RunState } from "./state.ts";
import { validateTables } from "./validate.ts";

/** What one run may hold of the maps that all runs share. */
const QUOTA = { domains: 256, layers: 1024 } as const;
/** Hashes whose keys have something else in the place of the layer. */
const NOT_BY_LAYER = ["names", "channels"];
const CGROUP_TRIES = 64;

export interface Domain {
  id: number;
  cgroup: Cgroup;
  parent?: Domain;
}

interface Layer extends Range {
  id: number;
  /** The slots of the gates that it moves. */
  gates: number[];
}

const isWithin = (domain: Domain | undefined, top: Domain): boolean =>
  domain !== undefined && (domain === top || isWithin(domain.parent, top));

/** A run's domains and layers. The kernel decides on every change; this keeps the resources behind them. */
export class DomainTree {
  /** Parents come before their children. */
  readonly all = new Map<number, Domain>();
  readonly layers = new Map<number, Layer>();
  /** Layers that are gone, whose labels and marks are yet to be swept. */
  readonly retired = new Set<number>();
  readonly #arena: Arena;
  readonly #authority: Authority;
  /** The `USES` bits whose hooks are known to be attached. */
  #attached = 0;
  #created = 0;

  constructor(private readonly state: RunState) {
    this.#arena = new Arena(state.pins, state.slot);
    this.#authority = new Authority(state);
  }

  /** The ids of the layers that bind a domain, outermost first. */
  stackOf(domain: Domain | undefined): number[] {
    return domain ? [...this.stackOf(domain.parent), ...this.#ownLayers(domain)] : [];
  }

  launch(path: string, layers: LayerTables[]): Domain {
    return this.#create(path, undefined, { kind: SUBMIT.launch }, layers);
  }

  createChild(request: number, parent: Domain, layers: LayerTables[]): Domain {
    if (this.all.size >= QUOTA.domains) this.dropEmpty(this.all.get(ROOT_DOMAIN) as Domain);
    if (this.all.size >= QUOTA.domains) throw new Error(`a run can have ${QUOTA.domains} domains at once`);
    const submission = { kind: SUBMIT.child, request, target: BigInt(parent.cgroup.id) };
    return this.#create(`${parent.cgroup.path}/domain-${this.#created}`, parent, submission, layers);
  }

  add(request: number, domain: Domain, layer: LayerTables): void {
    if (this.all.size > 1) this.#requireRoomBelow(domain);
    this.#submit({ kind: SUBMIT.add, request, target: BigInt(domain.cgroup.id) }, [layer]);
  }

  /** For the whole run, at the word of a person outside it. */
  impose(layer: LayerTables): void {
    const root = this.all.get(ROOT_DOMAIN);
    if (!root) throw new Error("the run has no command yet");
    this.#requireRoomBelow(root);
    this.#submit({ kind: SUBMIT.impose, target: BigInt(root.cgroup.id) }, [layer]);
  }

  retire(request: number, domain: Domain, id: number): void {
    const layers = [{ id, base: 0, words: 0 }];
    this.#authority.submit({ kind: SUBMIT.retire, request, target: BigInt(domain.cgroup.id), layers });
    this.#forget(id);
  }

  replace(layer: LayerTables): void {
    const old = this.layer(layer.id);
    this.#submit({ kind: SUBMIT.replace }, [layer]);
    locked(() => this.#arena.release(old));
  }

  layer(id: number): Layer {
    const layer = this.layers.get(id);
    if (!layer) throw new Error("the run has no such layer");
    return layer;
  }

  sweepRetired(): void {
    // In `trails`, the top byte is a label's slot.
    const picks = (layer: number): boolean => this.retired.has(layer & 0xffffff);
    for (const name of this.state.hashes()) {
      const swept = NOT_BY_LAYER.includes(name) ? 0 : this.state.sweep(name, picks);
      if (name === "labels") Atomics.sub(this.state.counter("entries"), 0, swept);
    }
    this.retired.clear();
  }

  #ownLayers({ cgroup }: Domain): number[] {
    const { layers, count } = DOMAIN.decode(this.state.domainEntry(cgroup.id));
    return layers.slice(0, count).filter(Boolean);
  }

  #requireRoomBelow(domain: Domain): void {
    const full = (other: Domain): boolean =>
      isWithin(other, domain) && other.cgroup.isPopulated() && this.stackOf(other).length >= LIMITS.layers;
    if (this.all.values().some(full)) throw new Rejected("tooMany");
  }

  #create(path: string, parent: Domain | undefined, submission: Submission, layers: LayerTables[]): Domain {
    const checked = this.#check(layers);
    return locked(() => {
      const cgroup = this.#makeCgroup(path);
      try {
        this.#place({ ...submission, cgroup: BigInt(cgroup.id) }, checked);
      } catch (error) {
        cgroup.remove();
        throw error;
      }
      const domain = { id: this.#created++, cgroup, parent };
      this.all.set(domain.id, domain);
      return domain;
    });
  }

  /** Hooks find a domain by its cgroup's id alone, so the id must lead to a free entry. */
  #makeCgroup(path: string): Cgroup {
    for (let tries = 0; tries < CGROUP_TRIES; tries++) {
      const cgroup = Cgroup.create(path);
      if (DOMAIN.get(this.state.domainEntry(cgroup.id), 0, "cgroup") === 0n) return cgroup;
      cgroup.remove();
    }
    throw new Error("the kernel engine has no room for another domain");
  }

  #submit(submission: Submission, layers: LayerTables[]): void {
    const checked = this.#check(layers);
    locked(() => this.#place(submission, checked));
  }

  /** The slow part of a change, which needs no lock. */
  #check(layers: LayerTables[]): (LayerTables & Pick<Layer, "gates">)[] {
    const fresh = layers.filter(({ id }) => !this.layers.has(id));
    if (this.layers.size + fresh.length > QUOTA.layers) throw new Error(`a run can have ${QUOTA.layers} layers`);
    const checked = layers.map((layer) => ({ ...layer, gates: validateTables(layer.words) }));
    if (layers.some(({ id }) => this.retired.has(id))) this.sweepRetired();
    const uses = layers.reduce((all, { words }) => all | words[HEADER.uses], this.#attached) & 0xffff;
    if (uses !== this.#attached) ensureAttached(this.state.pins, uses);
    this.#attached = uses;
    return checked;
  }

  #place(submission: Submission, checked: (LayerTables & Pick<Layer, "gates">)[]): void {
    const layers: Layer[] = [];
    try {
      for (const { id, words, gates } of checked) layers.push({ id, gates, ...this.#arena.store(words) });
      this.#authority.submit({ ...submission, layers });
    } catch (error) {
      for (const layer of layers) this.#arena.release(layer, false);
      throw error;
    }
    for (const layer of layers) this.layers.set(layer.id, layer);
  }

  /** No process can enter a domain once it is empty, so it is over. */
  dropEmpty(top: Domain): void {
    for (const domain of [...this.all.values()].reverse()) {
      if (!domain.parent || !isWithin(domain, top) || !domain.cgroup.remove()) continue;
      for (const id of this.#ownLayers(domain)) {
        this.state.pins.map("layers").delete(this.state.key(id));
        this.#forget(id);
      }
      locked(() => this.state.dropDomain(domain.cgroup.id));
      this.all.delete(domain.id);
    }
  }

  #forget(id: number): void {
    locked(() => this.#arena.release(this.layer(id)));
    this.layers.delete(id);
    this.retired.add(id);
  }
}
