import type { LayerTables, SlotIndexes } from "../../compile/layer.ts";
import { HEADER, USES } from "../../compile/layout.ts";
import { baseName } from "../../evaluate/labels.ts";
import type { Bytes } from "../../evaluate/operation.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import type { Address } from "../../policy/endpoint.ts";
import { borrowWords, type LentWords } from "../../system/lent-words.ts";
import { hasExited } from "../../system/pidfd.ts";
import { becomeUndumpable } from "../../system/process-control.ts";
import { statPath } from "../../system/stat.ts";
import type { Actor, Asking, ControlCaller, Grant, LabelledFile, RunSpec } from "../engine.ts";
import type { LauncherLink } from "../launcher-link.ts";
import type { RemotePart, Served } from "../protocol.ts";
import { requireReach } from "./availability.ts";
import { trappedCalls } from "./calls/table.ts";
import { type Coverage, requireCovered } from "./coverage.ts";
import { Dispatcher } from "./dispatcher.ts";
import { updateUdpFilters } from "./net/udp-filter.ts";
import { buildFilter } from "./notify/filter.ts";
import { actorOf, TRAIT, type Tracee } from "./process/tracee.ts";
import { closeSupervisor, createSupervisor, type Supervisor } from "./supervisor.ts";
import { Review } from "./verdicts/review.ts";

/** How long `close` waits for a killed process, which may be stuck in the kernel. */
const EXIT_WAIT_MS = 1000;

type RunOrder = Omit<RunSpec, "events" | "layers">;

/** What the launcher can ask of the supervisor's thread. */
export class Service implements Served<RemotePart> {
  private dispatcher: Dispatcher | undefined;

  constructor(private readonly launcher: LauncherLink) {}

  serve(name: string, args: unknown[]): unknown {
    return Reflect.apply(this[name as keyof RemotePart], this, args);
  }

  /** Waits for the next trapped call, event or message, and deals with it. */
  turn(): void {
    if (this.dispatcher?.loop.turn() ?? true) this.launcher.read();
    this.launcher.dispatch();
  }

  /** After an error that leaves the state unknown: trapped calls wait, unanswered, until the run is killed. */
  halt(): void {
    this.dispatcher?.loop.pause();
  }

  /** In base64. */
  filter(coverage: Coverage): string {
    const names = trappedCalls(coverage).map(([name]) => name);
    return buildFilter(names, coverage, process.pid).toBase64();
  }

  /** Makes the launched process, which waits just before its `execve`, the run's first. */
  govern(order: RunOrder, tables: (LentWords & { id: number })[], coverage: Coverage): void {
    const { pid, listener = -1 } = order.process;
    requireReach(order.process);
    const layers = tables.map((each) => ({ id: each.id, words: borrowWords(each) }));
    const supervisor = createSupervisor({ ...order, layers }, coverage, this.launcher);
    this.dispatcher = new Dispatcher(supervisor, listener, this.launcher);
    // The kernel then keeps the run out of the supervisor's memory and descriptors, whatever a handler misses.
    becomeUndumpable();
    this.act((run) => {
      const tracee = run.tree.launch(pid, run.credentials.matches(pid) ? 0 : TRAIT.ownCredentials);
      run.openObjects.noteInherited(tracee);
      new Review(run, [tracee], "starting").apply(run.monitor.root.layers);
    });
  }

  createDomain(caller: ControlCaller, layers: LayerTables[]): number {
    return this.changeLayers((run) => {
      requireCovered(run.coverage, layers);
      const tracee = traceeOfCaller(run, caller);
      const { state } = tracee;
      const parent = state.domain;
      const review = new Review(run, [tracee], "starting");
      return run.tree.update(tracee, () => {
        const { id } = run.monitor.createDomain(state, layers);
        review.apply(layers, () => {
          state.domain = parent;
          run.monitor.closeDomain(id);
        });
        return id;
      });
    });
  }

  closeDomain(domain: number): Snapshot | undefined {
    return this.changeLayers((run) => run.monitor.closeDomain(domain));
  }

  addLayer(caller: ControlCaller | undefined, layer: LayerTables): void {
    this.changeLayers((run) => {
      requireCovered(run.coverage, [layer]);
      const domain = caller ? traceeOfCaller(run, caller).state.domain : run.monitor.root;
      const review = new Review(run, run.tree.list(), "running");
      run.monitor.addLayer(domain, layer);
      review.apply([layer], () => run.monitor.retireLayer(domain, layer.id));
    }, layer);
  }

  retireLayer(caller: ControlCaller, layer: number): void {
    this.changeLayers((run) => run.monitor.retireLayer(traceeOfCaller(run, caller).state.domain, layer));
  }

  replaceLayer(layer: LayerTables, dropped: SlotIndexes): void {
    this.changeLayers((run) => {
      requireCovered(run.coverage, [layer]);
      const review = new Review(run, run.tree.list(), "running");
      const old = run.monitor.swapTables(layer);
      review.apply([layer], () => run.monitor.swapTables(old));
      run.monitor.replaceLayer(layer, dropped);
    }, layer);
  }

  approve(layer: number, slot: number, grant: Grant): void {
    this.act((run) => run.monitor.approve(layer, slot, grant));
  }

  clearLabel(layer: number, slot: number): void {
    this.act((run) => run.monitor.clearLabel(layer, slot));
  }

  keepLabel(pid: number, layer: number, slot: number): void {
    this.act(({ monitor, tree }) => {
      const tracee = tree.find(pid);
      if (tracee) tree.update(tracee, () => monitor.keepLabel(tracee.state, layer, slot));
    });
  }

  markAgent(pid: number): void {
    this.act(({ monitor, tree }) => {
      const tracee = tree.find(pid);
      if (tracee) tree.update(tracee, () => monitor.markAgent(tracee.state));
    });
  }

  labelledFiles(): LabelledFile[] {
    return this.act((run) => run.monitor.labelledObjects()).flatMap(({ layer, slot, object }) => {
      const [, device, inode] = /^(\d+):(\d+)$/.exec(object) ?? [];
      return device ? { layer, slot, device: Number(device), inode: Number(inode) } : [];
    });
  }

  labelFiles(files: (LabelledFile & { path: Bytes; folder: boolean })[]): void {
    this.act((run) => {
      for (const { layer, slot, path, folder } of files) {
        const stat = statPath(path);
        if (!stat) continue;
        run.monitor.label(layer, slot, run.records.identify(stat), baseName(path));
        run.monitor.hasLabelledFolders ||= folder;
        run.records.remember(stat);
      }
      // The command may inherit one of them open.
      new Review(run, run.tree.list(), "starting").apply(run.monitor.root.layers);
    });
  }

  redirectLookups(port: number): void {
    this.act((run) => run.dns.redirectTo(port));
  }

  askersOf(sockets: number[]): Asking {
    return this.act((run) => run.dns.askersOf(sockets));
  }

  showRelayedAs(cookie: string, shown?: { address: Address; port: number }): void {
    this.act(({ relayed, judge }) => {
      const socket = relayed.byCookie.get(cookie);
      if (!shown || !socket) return void relayed.byCookie.delete(cookie);
      socket.endpoint = { kind: "ip", ...shown };
      const { tracee, endpoint, id } = socket;
      if (!judge.admit(tracee, { op: "network", endpoint, connect: true, recv: true, id })) {
        throw new Error("what this host sends would reach a place that a rule forbids");
      }
    });
  }

  learnName(name: string, addresses: Address[]): void {
    this.act((run) => {
      run.monitor.learnName(name, addresses);
      if (run.layers.uses & USES.recv && run.layers.uses & USES.names)
        for (const each of run.tree.list()) updateUdpFilters(run, each, run.openObjects.descriptors(each));
    });
  }

  actors(): Actor[] {
    return this.act((run) => run.tree.list().flatMap((each) => (hasExited(each.pidfd) ? [] : actorOf(each))));
  }

  snapshot(pid: number): Snapshot {
    return this.act(({ monitor, tree }) => monitor.snapshot(tree.find(pid)?.state ?? monitor.unknownProcess()));
  }

  close(): void {
    const { dispatcher } = this;
    if (!dispatcher) return;
    // The launcher is still to hear how the last commands ended.
    dispatcher.catchUp();
    this.dispatcher = undefined;
    dispatcher.dropWaitingCalls();
    const { tree } = dispatcher.run;
    // The listener stays open meanwhile, so that no process sees its calls fail and acts on that.
    for (let living = true; living; ) {
      const left = tree.list().filter(({ pidfd }) => !hasExited(pidfd));
      for (const tracee of left) tree.kill(tracee);
      living = left.length > 0 && left.every(({ pidfd }) => hasExited(pidfd, EXIT_WAIT_MS));
    }
    closeSupervisor(dispatcher.run);
    if (dispatcher.hasOnlyRead) this.launcher.tell("onOnlyRead");
  }

  private act<Result>(work: (run: Supervisor) => Result): Result {
    const { dispatcher } = this;
    if (!dispatcher) throw new Error("the run is not live");
    dispatcher.catchUp();
    return work(dispatcher.run);
  }

  /** `installed` is a layer that now binds processes which already have files open. */
  private changeLayers<Result>(change: (run: Supervisor) => Result, installed?: LayerTables): Result {
    return this.act((run) => {
      const result = change(run);
      run.layers.refresh();
      if ((installed?.words[HEADER.uses] ?? 0) & USES.writeGates) run.writeWatcher.rediscover();
      return result;
    });
  }
}

function traceeOfCaller({ tree }: Supervisor, { id, actor }: ControlCaller): Tracee {
  const tracee = tree.find(actor.pid);
  if (!tracee?.controlIds.delete(id)) throw new Error("the request was already used, or its process has ended");
  return tracee;
}
