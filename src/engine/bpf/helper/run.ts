import { openSync } from "node:fs";
import type { LayerTables } from "../../../compile/layer.ts";
import { MARK, PROCESS } from "../../../compile/layout.ts";
import type { Snapshot } from "../../../evaluate/snapshot.ts";
import { RingReader } from "../../../system/bpf-ring.ts";
import { O } from "../../../system/constants.ts";
import { close, ERRNO } from "../../../system/libc.ts";
import { pidfdOpen } from "../../../system/pidfd.ts";
import { readStat } from "../../../system/proc.ts";
import { reservedPrctl } from "../../../system/process-control.ts";
import { type Actor, EngineUnavailable, REQUEST_PRCTL, ROOT_DOMAIN } from "../../engine.ts";
import type { EngineEvent } from "../../protocol.ts";
import { MARKS, OVERLAYS, REPORT, REPORT_KIND, SPACE } from "../abi.ts";
import { LOCATION, OPEN_REQUESTS, REQUEST_PROVE, SLOT } from "../authority-abi.ts";
import { AddressNames } from "./address-names.ts";
import { Rejected } from "./authority.ts";
import { type Caller, ProcessHandle } from "./caller.ts";
import { CGROUP_PREFIX } from "./cgroup.ts";
import { type Domain, DomainTree } from "./domain-tree.ts";
import { FileLabels } from "./file-labels.ts";
import { ensureAttached, NEEDS } from "./loader.ts";
import { Lookups } from "./lookups.ts";
import { Questions } from "./questions.ts";
import { decodeReport } from "./reports.ts";
import type { Slot } from "./slots.ts";
import { StateReader } from "./snapshot.ts";
import { invoke, RunState } from "./state.ts";

const BATCH_EVENTS = 64;

/** One run, from the probe to the end of its last process. */
export class Run {
  readonly state: RunState;
  readonly domains: DomainTree;
  readonly names: AddressNames;
  readonly lookups: Lookups;
  readonly questions: Questions;
  readonly ring: RingReader;
  readonly #reader: StateReader;
  /** Who made each request that is still open, as the kernel reported it. */
  readonly #requesters = new Map<number, Actor>();
  #root: Domain | undefined;
  #fileLabels: FileLabels | undefined;

  constructor(
    private readonly slot: Slot,
    readonly caller: Caller,
  ) {
    const { pins, index } = slot;
    this.state = new RunState(pins, index);
    this.state.set("supervisorPid", caller.launcher.pid);
    this.state.set("helperPid", process.pid);
    invoke(pins, "start_run", SLOT, { index });
    if (reservedPrctl(REQUEST_PRCTL, REQUEST_PROVE, index) !== -ERRNO.EPERM) {
      throw new EngineUnavailable(
        "the hooks are attached, but let a probe through",
        "Check that /sys/kernel/security/lsm lists `bpf`, and that no sandbox around actplane answers prctl.",
      );
    }
    this.ring = new RingReader(slot.ring());
    this.domains = new DomainTree(this.state);
    this.names = new AddressNames(this.state);
    this.#reader = new StateReader(this.state, this.domains, this.names);
    this.questions = new Questions(
      this.state,
      this.#reader,
      () => this.resume(),
      () => this.lookups.attachDiversion(),
    );
    this.lookups = new Lookups(this.state, this.domains, this.#reader);
  }

  /** Returns the file through which the launcher can kill the run. */
  govern(pid: number, projectFd: number, knownAgent: boolean, layers: LayerTables[]): string {
    const { state, caller } = this;
    if (this.#root) throw new Error("the run has its command already");
    using target = new ProcessHandle(pid);
    const path = `${caller.requireEnrollable(target)}/${CGROUP_PREFIX}${state.pins.id}-${crypto.randomUUID().slice(0, 8)}`;
    // It stays open, so that the mount's address keeps its meaning. Nothing is read through it.
    const project = openSync(`/proc/${caller.launcher.pid}/fd/${projectFd}`, O.PATH);
    state.set("projectMount", invoke(state.pins, "locate", LOCATION, { fd: project }).argument.mount);
    this.#fileLabels = new FileLabels(state, caller.launcher.pid, project);
    state.set("knownAgent", Number(knownAgent));
    this.slot.noteCgroup(path);
    this.#root = this.domains.launch(path, layers);
    state.pins.map("processes").set(state.key(0, this.#tgidOf(pid), SPACE.process), PROCESS.harness);
    caller.enrol(target, this.#root.cgroup);
    return `${path}/cgroup.kill`;
  }

  get fileLabels(): FileLabels {
    if (!this.#fileLabels) throw new Error("the engine has no run yet");
    return this.#fileLabels;
  }

  markAgent(pid: number): void {
    const { state } = this;
    if (!this.#root?.cgroup.pids().includes(pid)) return;
    const tgid = this.#tgidOf(pid);
    state.set("knownAgent", 1);
    state.pins.map("processes").set(state.key(0, tgid, SPACE.process), this.#reader.flags(tgid) | PROCESS.harness);
    state.advanceEpoch();
  }

  keepLabel(pid: number, layer: number, slot: number): void {
    const [marks, key] = [this.state.pins.map("marks"), this.state.key(layer, this.#tgidOf(pid), SPACE.process)];
    const record = marks.get(key);
    if (!record) return;
    const words = MARKS.get(record, 0, "words");
    words[MARK.fresh + (slot >> 5)] = (words[MARK.fresh + (slot >> 5)] & ~(1 << slot)) >>> 0;
    MARKS.set(record, 0, "words", words);
    marks.set(key, record);
  }

  redirectLookups(port: number): void {
    if (!this.#root) throw new Error("the run has no command yet");
    this.lookups.redirect(this.#root.cgroup, port);
  }

  requesterOf(request: number): { pid: number; domain: Domain } {
    const actor = this.#requesters.get(request);
    const domain = actor && this.domains.all.get(actor.domain);
    if (!actor || !domain) throw new Rejected("noRequest");
    return { pid: actor.pid, domain };
  }

  createDomain(request: number, layers: LayerTables[]): number {
    const { pid, domain: parent } = this.requesterOf(request);
    using target = new ProcessHandle(pid);
    const requireInParent = (): void => {
      if (target.cgroup() !== parent.cgroup.path) throw new Error(`process ${pid} has left the domain that asked`);
    };
    requireInParent();
    const child = this.domains.createChild(request, parent, layers);
    requireInParent();
    child.cgroup.admit(pid);
    this.state.advanceEpoch();
    return child.id;
  }

  closeDomain(id: number): Snapshot | undefined {
    const domain = this.domains.all.get(id);
    if (!domain) return undefined;
    const snapshot = this.#reader.snapshot(0, this.domains.stackOf(domain));
    this.domains.dropEmpty(domain);
    return snapshot;
  }

  actors(): Actor[] {
    return [...this.domains.all.values()].flatMap(({ id: domain, cgroup }) =>
      cgroup.pids().flatMap((pid) => {
        const stat = readStat(pid);
        if (!stat || (stat.state === "Z" && stat.threads <= 1)) return [];
        const harness = Boolean(this.#reader.flags(this.#tgidOf(pid)) & PROCESS.harness);
        return [{ pid, session: stat.session, domain, harness, program: stat.name }];
      }),
    );
  }

  snapshot(pid: number): Snapshot {
    const home = this.domains.all.values().find(({ cgroup }) => cgroup.pids().includes(pid));
    const stack = this.domains.stackOf(home ?? this.domains.all.get(ROOT_DOMAIN));
    return this.#reader.snapshot(home ? this.#tgidOf(pid) : 0, stack);
  }

  /** The processes behind these events wait until the ring is released. */
  takeEvents(): EngineEvent[] {
    const events: EngineEvent[] = [];
    while (events.length < BATCH_EVENTS) {
      const record = this.ring.take();
      if (!record) break;
      if (REPORT.get(record, 0, "kind") === REPORT_KIND.lookup) {
        this.lookups.note(record);
        continue;
      }
      if (REPORT.get(record, 0, "kind") === REPORT_KIND.overlay) {
        this.#admitOverlays();
        continue;
      }
      if (this.questions.take(record)) continue;
      const event = decodeReport(record, this.#reader);
      if (event[0] === "onRequest") {
        const [, { id, actor }] = event;
        this.#requesters.set(id, actor);
        this.#requesters.delete(id - OPEN_REQUESTS);
      }
      events.push(event);
    }
    // No acknowledgement will come for lookups and questions alone.
    if (events.length === 0) this.ring.release();
    const lost = Atomics.exchange(this.state.counter("lost"), 0, 0) >>> 0;
    return lost ? [...events, ["onLost", lost]] : events;
  }

  resume(): void {
    const paused = this.state.counter("paused");
    if (Atomics.load(paused, 0) > 0) Atomics.sub(paused, 0, 1);
  }

  /** Kills what is left. A process that waits in a hook cannot die, so nothing is held back meanwhile. */
  end(deliver: (events: EngineEvent[]) => void): void {
    const flush = (): void => {
      for (let events = this.takeEvents(); events.length > 0; events = this.takeEvents()) deliver(events);
      this.ring.release();
    };
    this.#root?.cgroup.kill(() => {
      flush();
      this.resume();
    });
    flush();
  }

  /** On a kernel that cannot take the programs which judge an overlay's operations, the mount is denied. */
  #admitOverlays(): void {
    try {
      ensureAttached(this.state.pins, NEEDS.overlays);
      this.state.set("overlays", OVERLAYS.judged);
      this.state.advanceEpoch();
    } catch (error) {
      if (!(error instanceof EngineUnavailable)) throw error;
      this.state.set("overlays", OVERLAYS.refused);
    }
  }

  /** The number by which the maps know a process, or 0 if it has gone. */
  #tgidOf(pid: number): number {
    if (this.state.get("pidLevel") === 0) return pid;
    const fd = pidfdOpen(pid);
    if (fd < 0) return 0;
    const { tgid } = invoke(this.state.pins, "locate", LOCATION, { fd }).argument;
    close(fd);
    return tgid;
  }
}
