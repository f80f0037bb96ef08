import type { LayerTables, SlotIndexes } from "../../compile/layer.ts";
import { HEADER, USES } from "../../compile/layout.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import type { Address } from "../../policy/endpoint.ts";
import { hasExited } from "../../system/pidfd.ts";
import {
  type Actor,
  type Asking,
  type Engine,
  EngineUnavailable,
  type Grant,
  type Request,
  type RunSpec,
} from "../engine.ts";
import { trappedCalls } from "./calls/table.ts";
import { Dispatcher } from "./dispatcher.ts";
import { enterRun, requireKernel, requireReach } from "./launch.ts";
import { updateUdpFilters } from "./net/udp-filter.ts";
import { buildFilter } from "./notify/filter.ts";
import { actorOf, type Tracee } from "./process/tracee.ts";
import { closeSupervisor, type Supervisor } from "./supervisor.ts";
import { Review } from "./verdicts/review.ts";

/** How long `close` waits for a killed process, which may be stuck in the kernel. */
const EXIT_WAIT_MS = 1000;

class SeccompEngine implements Engine {
  readonly name = "seccomp";
  private readonly calls = trappedCalls();
  private dispatcher: Dispatcher | undefined;

  /** The same whatever the layers, since it cannot be changed once a later one needs more. */
  filter(): Uint8Array {
    return buildFilter(
      this.calls.map(([name]) => name),
      process.pid,
    );
  }

  async govern(spec: RunSpec): Promise<void> {
    const { listener } = spec.process;
    if (listener === undefined) throw new EngineUnavailable("the command's process has no seccomp listener");
    requireReach(spec.process);
    this.dispatcher = new Dispatcher(spec, listener, this.calls);
    this.act((run) => enterRun(run, spec.process.pid));
  }

  async createDomain(request: Request, layers: LayerTables[]): Promise<number> {
    return this.changeLayers((run) => {
      const tracee = requester(run, request);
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

  async closeDomain(domain: number): Promise<Snapshot | undefined> {
    return this.changeLayers((run) => run.monitor.closeDomain(domain));
  }

  async addLayer(request: Request | undefined, layer: LayerTables): Promise<void> {
    this.changeLayers((run) => {
      const domain = request ? requester(run, request).state.domain : run.monitor.root;
      const review = new Review(run, run.tree.list(), "running");
      run.monitor.addLayer(domain, layer);
      review.apply([layer], () => run.monitor.retireLayer(domain, layer.id));
    }, layer);
  }

  async retireLayer(request: Request, layer: number): Promise<void> {
    this.changeLayers((run) => run.monitor.retireLayer(requester(run, request).state.domain, layer));
  }

  async replaceLayer(layer: LayerTables, dropped: SlotIndexes): Promise<void> {
    this.changeLayers((run) => {
      const review = new Review(run, run.tree.list(), "running");
      const old = run.monitor.swapTables(layer);
      review.apply([layer], () => run.monitor.swapTables(old));
      run.monitor.replaceLayer(layer, dropped);
    }, layer);
  }

  async approve(layer: number, slot: number, grant: Grant): Promise<void> {
    this.act((run) => run.monitor.approve(layer, slot, grant));
  }

  async clearLabel(layer: number, slot: number): Promise<void> {
    this.act((run) => run.monitor.clearLabel(layer, slot));
  }

  async redirectLookups(port: number): Promise<void> {
    this.act((run) => run.dns.redirectTo(port));
  }

  async askersOf(sockets: number[]): Promise<Asking> {
    return this.act((run) => run.dns.askersOf(sockets));
  }

  async learnName(name: string, addresses: Address[]): Promise<void> {
    this.act((run) => {
      run.monitor.learnName(name, addresses);
      if (run.layers.uses & USES.recv && run.layers.uses & USES.names)
        for (const each of run.tree.list()) updateUdpFilters(run, each, run.openObjects.descriptors(each));
    });
  }

  async actors(): Promise<Actor[]> {
    return this.act((run) => run.tree.list().flatMap((each) => (hasExited(each.pidfd) ? [] : actorOf(each))));
  }

  async snapshot(pid: number): Promise<Snapshot> {
    return this.act(({ monitor, tree }) => monitor.snapshot(tree.find(pid)?.state ?? monitor.stranger()));
  }

  async close(): Promise<void> {
    const { dispatcher } = this;
    if (!dispatcher) return;
    this.dispatcher = undefined;
    dispatcher.stop();
    const { tree } = dispatcher.run;
    // The listener stays open meanwhile, so that no process sees its calls fail and acts on that.
    for (let living = true; living; ) {
      const left = tree.list().filter(({ pidfd }) => !hasExited(pidfd));
      for (const tracee of left) tree.kill(tracee);
      living = left.length > 0 && left.every(({ pidfd }) => hasExited(pidfd, EXIT_WAIT_MS));
    }
    closeSupervisor(dispatcher.run);
  }

  private act<Result>(work: (run: Supervisor) => Result): Result {
    const { dispatcher } = this;
    if (!dispatcher) throw new Error("the run is not live");
    return dispatcher.upToDate(() => work(dispatcher.run));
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

function requester({ tree }: Supervisor, { id, actor }: Request): Tracee {
  const tracee = tree.find(actor.pid);
  if (!tracee?.requests.delete(id)) throw new Error("the request was already used, or its process has ended");
  return tracee;
}

export async function openSeccompEngine(): Promise<Engine> {
  requireKernel();
  return new SeccompEngine();
}
