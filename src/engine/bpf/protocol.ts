import type { SlotIndexes } from "../../compile/layer.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import type { Address } from "../../policy/endpoint.ts";
import type { Actor, Asking, Grant, Report, Request } from "../engine.ts";

/** A layer whose words follow in the frame's payload. */
export interface LayerHead {
  id: number;
  words: number;
}

/** What a launcher can ask of its helper. The helper believes none of it. */
export interface Calls {
  open(args: { engine: string; launcher: number }): void;
  /** `project` is the launcher's descriptor of the project root. Returns the file that kills the run. */
  govern(args: { pid: number; project: number; knownAgent: boolean; layers: LayerHead[] }): string;
  createDomain(args: { request: number; layers: LayerHead[] }): number;
  closeDomain(args: { domain: number }): Snapshot | undefined;
  addLayer(args: { request: number; layers: LayerHead[] }): void;
  imposeLayer(args: { layers: LayerHead[] }): void;
  retireLayer(args: { request: number; layer: number }): void;
  replaceLayer(args: { layers: LayerHead[]; dropped: SlotIndexes }): void;
  approve(args: { layer: number; slot: number; grant: Grant }): void;
  clearLabel(args: { layer: number; slot: number }): void;
  redirectLookups(args: { port: number }): void;
  askersOf(args: { sockets: number[] }): Asking;
  learnName(args: { name: string; addresses: Address[] }): void;
  actors(args: object): Actor[];
  snapshot(args: { pid: number }): Snapshot;
  /** The last batch of events has been dealt with, so the processes behind it may go on. */
  acknowledge(args: object): void;
  /** Answers a `worktree` event. */
  resume(args: object): void;
  close(args: object): void;
}

export type CallName = keyof Calls;
export type Arguments<Name extends CallName> = Parameters<Calls[Name]>[0];

export type Event = { report: Report } | { request: Request } | { worktree: true } | { lost: number };

export interface Failure {
  message: string;
  /** Present for an `EngineUnavailable`. */
  unavailable?: { remedy?: string };
}

/** Each call gets one answer, in order. Batches of events come in between. */
export type FromHelper = { value?: unknown } | { failure: Failure } | { events: Event[] };
