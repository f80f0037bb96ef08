import { closeSync, openSync, writeFileSync } from "node:fs";
import type { LayerTables, SlotIndexes } from "../../compile/layer.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import type { Address } from "../../policy/endpoint.ts";
import { O } from "../../system/constants.ts";
import {
  type Actor,
  type Asking,
  type Engine,
  type EngineEvents,
  EngineUnavailable,
  type Grant,
  type Request,
  type RunSpec,
} from "../engine.ts";
import { requireKernel, requirePrivilege, SETUP_REMEDY } from "./availability.ts";
import { Connection } from "./connection.ts";
import { readImage } from "./identity.ts";
import type { Event, LayerHead } from "./protocol.ts";

/** Resolves once the kernel engine is loaded and has really denied a probe. */
export async function openBpfEngine(): Promise<Engine> {
  requireKernel();
  requirePrivilege();
  const helper = new Connection();
  try {
    await helper.call("open", { engine: readImage().id, launcher: process.pid });
  } catch (error) {
    helper.leave();
    if (error instanceof EngineUnavailable) throw error;
    const { message } = error as Error;
    throw new EngineUnavailable(message, message.includes("sudo") ? SETUP_REMEDY : undefined);
  }
  return new BpfEngine(helper);
}

const headsOf = (layers: LayerTables[]): LayerHead[] => layers.map(({ id, words }) => ({ id, words: words.length }));

/** Holds no privilege and no state: the helper does all that touches the kernel. */
class BpfEngine implements Engine {
  readonly name = "bpf";
  #killFile: string | undefined;
  #over = false;

  constructor(private readonly helper: Connection) {}

  filter(): undefined {
    return undefined;
  }

  async govern({ process: { pid }, layers, root, knownAgent, events }: RunSpec): Promise<void> {
    this.helper.onEvents = (batch) => this.#deliver(batch, events);
    this.helper.onLoss = (error) => this.#abandon(error, events);
    const project = openSync(root, O.PATH);
    try {
      this.#killFile = await this.helper.call("govern", { pid, project, knownAgent, layers: headsOf(layers) }, layers);
    } finally {
      closeSync(project);
    }
  }

  createDomain({ id: request }: Request, layers: LayerTables[]): Promise<number> {
    return this.helper.call("createDomain", { request, layers: headsOf(layers) }, layers);
  }

  closeDomain(domain: number): Promise<Snapshot | undefined> {
    return this.helper.call("closeDomain", { domain });
  }

  addLayer(request: Request | undefined, layer: LayerTables): Promise<void> {
    const layers = headsOf([layer]);
    if (!request) return this.helper.call("imposeLayer", { layers }, [layer]);
    return this.helper.call("addLayer", { request: request.id, layers }, [layer]);
  }

  retireLayer({ id: request }: Request, layer: number): Promise<void> {
    return this.helper.call("retireLayer", { request, layer });
  }

  replaceLayer(layer: LayerTables, dropped: SlotIndexes): Promise<void> {
    return this.helper.call("replaceLayer", { layers: headsOf([layer]), dropped }, [layer]);
  }

  approve(layer: number, slot: number, grant: Grant): Promise<void> {
    return this.helper.call("approve", { layer, slot, grant });
  }

  clearLabel(layer: number, slot: number): Promise<void> {
    return this.helper.call("clearLabel", { layer, slot });
  }

  redirectLookups(port: number): Promise<void> {
    return this.helper.call("redirectLookups", { port });
  }

  askersOf(sockets: number[]): Promise<Asking> {
    return this.helper.call("askersOf", { sockets });
  }

  learnName(name: string, addresses: Address[]): Promise<void> {
    return this.helper.call("learnName", { name, addresses });
  }

  actors(): Promise<Actor[]> {
    return this.helper.call("actors", {});
  }

  snapshot(pid: number): Promise<Snapshot> {
    return this.helper.call("snapshot", { pid });
  }

  async close(): Promise<void> {
    if (this.#over) return;
    this.#over = true;
    // If the helper dies first, `onLoss` kills the run and tells the launcher.
    await this.helper.call("close", {}).catch(() => {});
    this.helper.leave();
  }

  #deliver(batch: Event[], events: EngineEvents): void {
    const tell = (call: "acknowledge" | "resume"): void => void this.helper.call(call, {}).catch(() => {});
    for (const event of batch) {
      if ("report" in event) events.onReport(event.report);
      else if ("request" in event) events.onRequest(event.request);
      else if ("lost" in event) events.onLost(event.lost);
      else void events.onWorktree().then(() => tell("resume"), events.onFailure);
    }
    tell("acknowledge");
  }

  /** The pinned hooks still hold, but nobody would hear their reasons. */
  #abandon(error: Error, events: EngineEvents): void {
    this.#over = true;
    try {
      if (this.#killFile) writeFileSync(this.#killFile, "1");
      // A helper that is given no run clears what the last one left.
      new Connection().leave();
    } catch {
      // The cgroup is gone already, or the next run will clear it.
    }
    events.onFailure(error);
  }
}
