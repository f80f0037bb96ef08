import { MARK, PROCESS } from "../../../compile/layout.ts";
import { describeEndpoint } from "../../../evaluate/access.ts";
import { ATTEMPTS, type Attempt, type Bytes } from "../../../evaluate/operation.ts";
import type { GateNote, GateState, LayerSnapshot, Snapshot, Trail } from "../../../evaluate/snapshot.ts";
import { LIMITS } from "../../../policy/limits.ts";
import { bootedAtMs } from "../../../system/clock.ts";
import { APPROVAL, GATE, KEY, LAYER, MARKS, NOTE, NOTE_KIND, SPACE, TRAIL } from "../abi.ts";
import type { AddressNames } from "./address-names.ts";
import type { DomainTree } from "./domain-tree.ts";
import type { RunState } from "./state.ts";

const IP_ENDPOINT = /^[0-9a-f]{36}$/;

const toWallMs = (bootNs: bigint): number => Math.floor(bootedAtMs() + Number(bootNs) / 1e6);

/** Reads the maps into the plain data that the evaluator and the reasons use. */
export class StateReader {
  constructor(
    private readonly state: RunState,
    private readonly domains: DomainTree,
    private readonly names: AddressNames,
  ) {}

  /** `tgid` is as keys have it. */
  flags(tgid: number): number {
    return this.#lookUp("processes", 0, tgid, SPACE.process)?.readUInt32LE(0) ?? 0;
  }

  /** `labels` are those that an operation would bring, by position in `stack`. */
  snapshot(tgid: number, stack: number[], flags = this.flags(tgid), labels: bigint[] = []): Snapshot {
    const layers = stack.flatMap((id, at) => this.#layer(id, tgid, labels[at]) ?? []);
    return { harness: Boolean(flags & PROCESS.harness), layers };
  }

  /** Spells a target as the evaluator does. */
  target(op: Attempt, raw: Bytes): Bytes {
    if (op === "exec") return raw.replace(/\0$/, "");
    if (op !== "connect" && op !== "recv") return raw;
    return IP_ENDPOINT.test(raw) ? this.#endpoint(raw) : `unix:${raw}`;
  }

  #endpoint(hex: string): Bytes {
    const address = hex.slice(0, 32);
    return describeEndpoint(address, Number.parseInt(hex.slice(32), 16), this.names.latest(address));
  }

  #lookUp(map: string, layer: number, id = 0, space = 0): Buffer | undefined {
    return this.state.pins.map(map).get(this.state.key(layer, id, space));
  }

  #layer(id: number, tgid: number, brought: bigint | undefined): LayerSnapshot | undefined {
    const record = this.#lookUp("layers", id);
    if (!record) return undefined;
    const stored = this.#lookUp("marks", id, tgid, SPACE.process);
    const marks = stored ? MARKS.get(stored, 0, "words") : Array<number>(MARK.size).fill(0);
    const labels = brought ?? this.#lookUp("labels", id, tgid, SPACE.process)?.readBigUInt64LE(0) ?? 0n;
    marks.splice(MARK.labels, 2, Number(labels & 0xffffffffn), Number(labels >> 32n));
    const layer: LayerSnapshot = { id, marks, trails: {}, gates: {}, approvals: {} };
    for (let slot = 0; labels >> BigInt(slot); slot++) {
      if ((labels >> BigInt(slot)) & 1n) layer.trails[slot] = this.#trail(id, slot, tgid);
    }
    if (labels) layer.agentLabels = this.#agentLabels(id);
    for (const slot of this.domains.layers.get(id)?.gates ?? []) layer.gates[slot] = this.#gate(id, slot, record);
    const approvals = record.subarray(LAYER.offsets.approvals);
    for (
      let slot = 0, any = !approvals.equals(Buffer.alloc(approvals.length));
      any && slot < LIMITS.approvals;
      slot++
    ) {
      const { tokens, untilNs } = APPROVAL.decode(approvals, slot * APPROVAL.size);
      if (tokens > 0 || untilNs)
        layer.approvals[slot] = { tokens: Math.max(tokens, 0), untilMs: untilNs ? toWallMs(untilNs) : 0 };
    }
    return layer;
  }

  #agentLabels(layer: number): number[] {
    let labels = 0n;
    for (const [key, flags] of this.state.pins.map("processes").entries()) {
      if (KEY.get(key, 0, "run") !== this.state.id || !(flags.readUInt32LE(0) & PROCESS.harness)) continue;
      labels |= this.#lookUp("labels", layer, Number(KEY.get(key, 0, "id")), SPACE.process)?.readBigUInt64LE(0) ?? 0n;
    }
    return [...Array(LIMITS.labels).keys()].filter((slot) => (labels >> BigInt(slot)) & 1n);
  }

  #trail(layer: number, slot: number, tgid: number): Trail {
    const record = this.#lookUp("trails", layer + slot * 2 ** 24, tgid, SPACE.process);
    if (!record) return [];
    const { count, hops } = TRAIL.decode(record);
    return hops.slice(0, Number(count)).map((hop) => (IP_ENDPOINT.test(hop) ? this.#endpoint(hop) : hop));
  }

  #gate(layer: number, slot: number, record: Buffer): GateState {
    const { writes, passed, mapped } = GATE.decode(record, LAYER.offsets.gates + slot * GATE.size);
    const [settled, staled, refused] = [NOTE_KIND.settled, NOTE_KIND.staled, NOTE_KIND.refused].map((kind) =>
      this.#note(layer, slot * 4 + kind),
    );
    const open = passed === (writes + 1) >>> 0 && mapped === 0;
    const state = passed ? (open ? "open" : "stale") : settled ? "failed" : "never";
    const status = state === "failed" ? settled?.status : undefined;
    return { state, status, settled: settled?.note, staled: staled?.note, refused: refused?.note };
  }

  #note(layer: number, id: number): { note: GateNote; status: number } | undefined {
    const record = this.#lookUp("notes", layer, id, SPACE.note);
    if (!record) return undefined;
    const { timeNs, actor, op, target, length, status } = NOTE.decode(record);
    const spelled = this.target(ATTEMPTS[op], target.toString("latin1", 0, length));
    return { note: { timeMs: toWallMs(timeNs), actor, target: spelled }, status };
  }
}
