/**
 * The policy language, written to be plainly right rather than fast. It reads the policy's tree, and
 * shares only the data of the program table with the product.
 */

import type { Site } from "../../src/compile/layer.ts";
import type { FileRef, ObjectId, Operation } from "../../src/evaluate/operation.ts";
import type { LabelChange, Policy } from "../../src/policy/policy.ts";
import { type Act, actsOf, counts, isEvent } from "./acts.ts";
import { fires, ran, termsOf } from "./conditions.ts";
import type { Peer } from "./endpoints.ts";
import { type Deed, type Domain, type Layer, type Process, qualified, stackOf, stanceOf } from "./state.ts";

export interface Outcome {
  /** The rules that fired, sorted, each once. */
  rules: string[];
  effect: "allow" | "notify" | "block" | "kill";
}

const STRENGTH = ["allow", "notify", "block", "kill"] as const;

export class Model {
  readonly root: Domain = { layers: [] };
  private readonly objects = new Map<ObjectId, Set<string>>();
  private readonly names: { name: string; address: string }[] = [];
  private time = 0;

  addLayer(domain: Domain, id: number, policy: Policy, site: Site): Layer {
    const layer = { id, policy, site, history: [], approvals: [] };
    domain.layers.push(layer);
    return layer;
  }

  launch(): Process {
    return { domain: this.root, harness: true, lineage: [], ran: [], made: [], labels: new Set(), approved: new Set() };
  }

  fork(parent: Process): Process {
    return {
      ...parent,
      harness: false,
      ran: [],
      made: [],
      labels: new Set(parent.labels),
      approved: new Set(parent.approved),
    };
  }

  exit(process: Process, status: number): void {
    for (const deed of process.ran) deed.ended = { time: ++this.time, status };
  }

  learnName(name: string, address: string): void {
    this.names.push({ name, address });
  }

  forget(object: ObjectId): void {
    this.objects.delete(object);
  }

  /** A file that was made under a provisional id turns out to have this one. */
  identify(process: Process, provisional: ObjectId, object: ObjectId): void {
    this.objects.set(object, this.labelsOf(provisional));
    process.made.push(object);
  }

  /** Judges an operation, and unless it is denied lets it happen. `created` is the file that it makes. */
  perform(process: Process, operation: Operation, created?: ObjectId): Outcome {
    const acts = actsOf(operation, this.peerOf(operation), process.made);
    const labels = this.labelsAfter(process, operation, acts);
    const { outcome, needed } = judge(process, operation, acts, labels);
    if (outcome.effect === "block" || outcome.effect === "kill") return outcome;

    for (const [layer, rule] of needed) {
      layer.approvals.splice(layer.approvals.indexOf(rule), 1);
      process.approved.add(qualified(layer, rule));
    }
    process.labels = labels;
    if (created && operation.op === "open") process.made.push(created);
    this.labelObjects(process, operation, created);
    const deed: Deed = { time: ++this.time, operation, acts, lineage: process.lineage, harness: process.harness };
    for (const layer of stackOf(process.domain)) layer.history.push(deed);
    if (operation.op === "exec") {
      process.lineage = [...process.lineage, deed];
      process.ran.push(deed);
    }
    return outcome;
  }

  /** The process reads from an object that it has open. */
  receive(process: Process, object: ObjectId): void {
    process.labels = unshielded(process, process.lineage, [...process.labels, ...this.labelsOf(object)]);
  }

  /** The process writes to an object that it has open. */
  send(process: Process, object: ObjectId, stream: boolean): void {
    for (const layer of stackOf(process.domain)) {
      const { sources, changes } = layer.policy;
      for (const { label, kind } of sources) {
        const endorsed = changes.some((change) => change.kind === "endorse" && change.label === label);
        const travels = !endorsed && (!stream || kind !== "exec");
        if (travels && process.labels.has(qualified(layer, label))) this.labelsOf(object).add(qualified(layer, label));
      }
    }
  }

  private labelsOf(object: ObjectId | undefined): Set<string> {
    if (object === undefined) return new Set();
    if (!this.objects.has(object)) this.objects.set(object, new Set());
    return this.objects.get(object) as Set<string>;
  }

  private peerOf(operation: Operation): Peer | undefined {
    if (operation.op !== "network" || operation.endpoint.kind === "name") return undefined;
    const { endpoint } = operation;
    if (endpoint.kind === "unix") return endpoint;
    return {
      ...endpoint,
      names: this.names.filter(({ address }) => address === endpoint.address).map(({ name }) => name),
    };
  }

  private labelsAfter(process: Process, operation: Operation, acts: Act[]): Set<string> {
    if (operation.op !== "exec") {
      const objects =
        operation.op === "open" && operation.read
          ? [operation.file.id, ...(operation.file.ancestors ?? [])]
          : [operation.op === "network" && operation.recv ? operation.id : undefined];
      const gained = [
        ...sourced(
          process,
          acts.filter(({ otherwise }) => !otherwise),
        ),
        ...objects.flatMap((id) => [...this.labelsOf(id)]),
      ];
      return unshielded(process, process.lineage, [...process.labels, ...gained]);
    }
    const deed = { operation };
    const dropped = changedBy(process, "fresh", process.lineage.slice(-1));
    return unshielded(
      process,
      [...process.lineage, deed],
      [
        ...[...process.labels].filter((label) => !dropped.includes(label)),
        ...[operation.program.id, operation.script?.id].flatMap((id) => [...this.labelsOf(id)]),
        ...changedBy(process, "endorse", [deed]),
        ...stackOf(process.domain).flatMap((layer) =>
          layer.policy.sources
            .filter((source) => source.kind === "exec" && ran(source.command, deed, layer, true))
            .map(({ label }) => qualified(layer, label)),
        ),
      ],
    );
  }

  /** A file keeps what a source gave it under any later name, and gains the labels of whoever writes it. */
  private labelObjects(process: Process, operation: Operation, created?: ObjectId): void {
    const keep = (file: FileRef, acts: Act[]) => {
      for (const label of sourced(process, acts)) this.labelsOf(file.id ?? created).add(label);
    };
    if (operation.op === "rename" || operation.op === "link") {
      const { from, to } = operation;
      keep(from, actsOf({ op: "rename", from, to, replaces: false, exchange: false }));
      if (operation.op === "rename" && operation.exchange)
        keep(to, actsOf({ ...operation, from: to, to: from, exchange: false }));
    }
    if (operation.op === "open") keep(operation.file, actsOf(operation));
    if (operation.op === "held" || (operation.op === "open" && (operation.write || operation.create))) {
      const id = operation.file.id ?? created;
      if (id !== undefined) this.send(process, id, operation.file.stream ?? false);
    }
  }
}

function judge(process: Process, operation: Operation, acts: Act[], labels: Set<string>) {
  const firings: { rule: string; effect: Outcome["effect"] }[] = [];
  const needed: [Layer, rule: string][] = [];
  for (const layer of stackOf(process.domain)) {
    for (const { name, clauses } of layer.policy.rules) {
      let spends = false;
      for (const clause of clauses) {
        // What a descriptor was opened for stays allowed, unless a label forbids it.
        const testsLabels = termsOf(clause).some(
          ([term]) => term.kind === "label" && !["AGENT", "HARNESS"].includes(term.name),
        );
        if (operation.op === "held" && !testsLabels) continue;
        const firesIf = (approved: boolean) =>
          acts.some((act) => fires({ layer, clause, process, labels, approved, act }));
        if (!firesIf(process.approved.has(qualified(layer, name)))) continue;
        if (layer.approvals.includes(name) && !firesIf(true)) spends = true;
        else firings.push({ rule: name, effect: clause.effect });
      }
      if (spends) needed.push([layer, name]);
    }
  }
  const effect = STRENGTH[Math.max(0, ...firings.map((firing) => STRENGTH.indexOf(firing.effect)))];
  return { outcome: { rules: [...new Set(firings.map(({ rule }) => rule))].sort(), effect }, needed };
}

/** The labels of the `file` and `endpoint` sources that the acts read from. */
function sourced(process: Process, acts: Act[]): string[] {
  return stackOf(process.domain).flatMap((layer) =>
    layer.policy.sources.flatMap((source) => {
      if (source.kind === "exec") return [];
      const event = { ...source, op: source.kind === "file" ? ("read" as const) : ("recv" as const) };
      const matches = acts.some((each) => counts(each, true, (act) => isEvent(event, act, stanceOf(layer, true))));
      return matches ? [qualified(layer, source.label)] : [];
    }),
  );
}

/** The labels that these commands declassify, endorse or freshen. A layer sees nothing from before it was added. */
function changedBy(process: Process, kind: LabelChange["kind"], deeds: (Deed | Pick<Deed, "operation">)[]): string[] {
  return stackOf(process.domain).flatMap((layer) => {
    const seen = deeds.filter((deed) => !("time" in deed) || layer.history.includes(deed));
    return layer.policy.changes
      .filter((change) => change.kind === kind && seen.some((deed) => ran(change.command, deed, layer, false)))
      .map(({ label }) => qualified(layer, label));
  });
}

function unshielded(process: Process, lineage: Pick<Deed, "operation">[], labels: string[]): Set<string> {
  return new Set(labels).difference(new Set(changedBy(process, "declassify", lineage)));
}
