import { LIMITS } from "../../../policy/limits.ts";
import { EngineUnavailable } from "../../engine.ts";
import { LauncherLink } from "../../launcher-link.ts";
import type { EngineEvent, RemotePart } from "../../protocol.ts";
import { FILES_AT_ONCE } from "../abi.ts";
import { requireKernel } from "../availability.ts";
import { Caller } from "./caller.ts";
import { findHierarchy } from "./cgroup.ts";
import { approve, clearLabel, dropSlots } from "./decisions.ts";
import { Input } from "./input.ts";
import type { Pins } from "./pins.ts";
import { Run } from "./run.ts";
import { Slot } from "./slots.ts";

/** What a launcher can ask of its helper, which believes none of it. */
type Handlers = { [Name in keyof RemotePart]: (...args: Input[]) => Awaited<ReturnType<RemotePart[Name]>> } & {
  open(engine: Input, launcher: Input): void;
  /** `project` is the launcher's descriptor of the project root. Returns the file that kills the run. */
  govern(pid: Input, project: Input, knownAgent: Input, layers: Input): string;
  close(): void;
};

const MOST_ADDRESSES = 4096;
const MOST_SOCKETS = 64;

/** Answers one launcher's calls. */
export class Session {
  run: Run | undefined;
  /** A batch of events is with the launcher, and no other follows until it is acknowledged. */
  awaitingLauncher = false;
  over = false;
  #slot: Slot | undefined;

  readonly launcher: LauncherLink;

  constructor(
    private readonly pins: Pins,
    input: number,
    output: number,
  ) {
    this.launcher = new LauncherLink(input, output, (name, args) => this.#serve(name, args));
  }

  forwardEvents(): void {
    const events = this.awaitingLauncher ? [] : (this.run?.takeEvents() ?? []);
    this.run?.questions.sendTo(this.launcher);
    if (events.length === 0) return;
    this.awaitingLauncher = true;
    this.#raise(events);
    this.launcher.afterDelivery(() => {
      this.#run.ring.release();
      this.awaitingLauncher = false;
    });
  }

  /** Whatever became of the launcher, nothing of its run is left. */
  finish(): void {
    try {
      this.run?.end(() => {});
    } finally {
      this.#slot?.clear();
    }
  }

  #serve(given: unknown, args: unknown[]): unknown {
    const name = new Input(given, "name").text(/^\w{1,32}$/);
    if (this.over) throw new Error("the run has ended");
    if (!Object.hasOwn(this.#handlers, name)) throw new Error(`the root helper knows no \`${name}\``);
    const handler: (...args: Input[]) => unknown = this.#handlers[name as keyof Handlers];
    return handler(...Array.from({ length: handler.length }, (_, at) => new Input(args[at], name)));
  }

  #raise(events: EngineEvent[]): void {
    for (const event of events) {
      if (event[0] === "onWorktree") this.launcher.ask("onWorktree", [], () => this.#run.resume());
      else this.launcher.tell(...event);
    }
  }

  get #run(): Run {
    if (!this.run) throw new Error("the engine is not open");
    return this.run;
  }

  #open(engine: Input, launcher: Input): void {
    if (this.#slot) throw new Error("the engine is open already");
    if (engine.text(/^\w{1,32}$/) !== this.pins.id) {
      throw new EngineUnavailable(
        "the root helper is of another version of actplane",
        "Run `sudo actplane setup` again.",
      );
    }
    const caller = new Caller(launcher.integer(1));
    requireKernel();
    findHierarchy();
    Slot.clearAbandoned(this.pins);
    this.#slot = Slot.take(this.pins, caller.uid);
    this.run = new Run(this.#slot, caller);
  }

  #layer(id: Input): number {
    return this.#run.domains.layer(id.layerId()).id;
  }

  readonly #handlers: Handlers = {
    open: (engine, launcher) => this.#open(engine, launcher),
    govern: (pid, project, knownAgent, layers) =>
      this.#run.govern(pid.integer(1), project.integer(), knownAgent.isTrue(), layers.layers()),
    createDomain: (request, layers) => this.#run.createDomain(request.field("id").integer(), layers.layers()),
    closeDomain: (domain) => this.#run.closeDomain(domain.integer(1)),
    addLayer: (request, layer) => {
      if (request.isAbsent()) return this.#run.domains.impose(layer.layer());
      const id = request.field("id").integer();
      this.#run.domains.add(id, this.#run.requesterOf(id).domain, layer.layer());
    },
    retireLayer: (request, layer) => {
      const id = request.field("id").integer();
      this.#run.domains.retire(id, this.#run.requesterOf(id).domain, layer.layerId());
    },
    replaceLayer: (tables, slots) => {
      const [layer, dropped] = [tables.layer(), slots.slotIndexes()];
      this.#run.domains.replace(layer);
      dropSlots(this.#run.state, layer.id, dropped);
    },
    approve: (layer, slot, grant) =>
      approve(this.#run.state, this.#layer(layer), slot.integer(0, LIMITS.approvals - 1), grant.grant()),
    clearLabel: (layer, slot) => clearLabel(this.#run.state, this.#layer(layer), slot.integer(0, LIMITS.labels - 1)),
    labelledFiles: () => this.#run.fileLabels.list(),
    labelFiles: (files) => {
      for (const file of files.list(FILES_AT_ONCE)) {
        this.#run.fileLabels.give({
          layer: this.#layer(file.field("layer")),
          slot: file.field("slot").integer(0, LIMITS.labels - 1),
          fd: file.field("fd").integer(),
          name: file.field("name").text(/^[^\0]{0,255}$/),
          folder: file.field("folder").isTrue(),
        });
      }
    },
    keepLabel: (pid, layer, slot) =>
      this.#run.keepLabel(pid.integer(), this.#layer(layer), slot.integer(0, LIMITS.labels - 1)),
    markAgent: (pid) => this.#run.markAgent(pid.integer()),
    redirectLookups: (port) => this.#run.redirectLookups(port.integer(1024, 65535)),
    askersOf: (sockets) =>
      this.#run.lookups.askersOf(sockets.list(MOST_SOCKETS).map((inode) => inode.integer(0, 2 ** 32))),
    showRelayedAs: (cookie, shown) =>
      this.#run.questions.showRelayedAs(
        BigInt(cookie.text(/^\d{1,19}$/)),
        shown.isAbsent()
          ? undefined
          : { address: shown.field("address").text(/^[0-9a-f]{32}$/), port: shown.field("port").integer(0, 65535) },
      ),
    learnName: (name, addresses) =>
      this.#run.names.learn(
        name.text(/^[ -\xff]{1,255}$/),
        addresses.list(MOST_ADDRESSES).map((address) => address.text(/^[0-9a-f]{32}$/)),
      ),
    actors: () => this.#run.actors(),
    snapshot: (pid) => {
      // The launcher is about to judge, so it must first hear of the commands that have ended.
      this.forwardEvents();
      return this.#run.snapshot(pid.integer());
    },
    close: () => {
      this.over = true;
      this.run?.end((events) => {
        for (const event of events) this.launcher.tell(...event);
      });
      this.run?.questions.sendTo(this.launcher);
    },
  };
}
