import { LIMITS } from "../../../policy/limits.ts";
import { EngineUnavailable } from "../../engine.ts";
import { requireKernel } from "../availability.ts";
import type { Frame } from "../frames.ts";
import type { CallName, Calls, Event, FromHelper } from "../protocol.ts";
import { Caller } from "./caller.ts";
import { findHierarchy } from "./cgroup.ts";
import { approve, clearLabel, dropSlots } from "./decisions.ts";
import { Input } from "./input.ts";
import type { Pins } from "./pins.ts";
import { Run } from "./run.ts";
import { Slot } from "./slots.ts";

type Handlers = { [Name in CallName]: (args: Input, payload: Buffer) => ReturnType<Calls[Name]> };

const MOST_ADDRESSES = 4096;
const MOST_SOCKETS = 64;

/** Answers one launcher's calls. */
export class Session {
  run: Run | undefined;
  /** A batch of events is with the launcher, and no other follows until it is acknowledged. */
  awaitingLauncher = false;
  over = false;
  #slot: Slot | undefined;

  constructor(
    private readonly pins: Pins,
    private readonly send: (message: FromHelper) => void,
  ) {}

  answer({ message, payload }: Frame): void {
    try {
      const call = new Input(message);
      const name = call.field("name").text(/^\w{1,32}$/);
      if (!Object.hasOwn(this.#handlers, name)) throw new Error(`the root helper knows no \`${name}\``);
      this.send({ value: this.#handlers[name as CallName](call.field("args"), payload) });
    } catch (error) {
      const unavailable = error instanceof EngineUnavailable ? { remedy: error.remedy } : undefined;
      this.send({ failure: { message: (error as Error).message, unavailable } });
    }
  }

  forwardEvents(): void {
    const events = this.awaitingLauncher ? [] : (this.run?.takeEvents() ?? []);
    if (events.length === 0) return;
    this.awaitingLauncher = true;
    this.send({ events });
  }

  /** Whatever became of the launcher, nothing of its run is left. */
  finish(): void {
    try {
      this.run?.end(() => {});
    } finally {
      this.#slot?.clear();
    }
  }

  get #run(): Run {
    if (!this.run) throw new Error("the engine is not open");
    return this.run;
  }

  #open(args: Input): void {
    if (this.#slot) throw new Error("the engine is open already");
    if (args.field("engine").text(/^\w{1,32}$/) !== this.pins.id) {
      throw new EngineUnavailable(
        "the root helper is of another version of actplane",
        "Run `sudo actplane setup` again.",
      );
    }
    const caller = new Caller(args.field("launcher").integer(1));
    requireKernel();
    findHierarchy();
    Slot.clearAbandoned(this.pins);
    this.#slot = Slot.take(this.pins, caller.uid);
    this.run = new Run(this.#slot, caller);
  }

  #layer(args: Input): number {
    return this.#run.domains.layer(args.field("layer").layerId()).id;
  }

  readonly #handlers: Handlers = {
    open: (args) => this.#open(args),
    govern: (args, payload) =>
      this.#run.govern(
        args.field("pid").integer(1),
        args.field("project").integer(),
        args.field("knownAgent").isTrue(),
        args.field("layers").layers(payload),
      ),
    createDomain: (args, payload) =>
      this.#run.createDomain(args.field("request").integer(), args.field("layers").layers(payload)),
    closeDomain: (args) => this.#run.closeDomain(args.field("domain").integer(1)),
    addLayer: (args, payload) => {
      const request = args.field("request").integer();
      this.#run.domains.add(request, this.#run.requesterOf(request).domain, args.field("layers").oneLayer(payload));
    },
    imposeLayer: (args, payload) => this.#run.domains.impose(args.field("layers").oneLayer(payload)),
    retireLayer: (args) => {
      const request = args.field("request").integer();
      this.#run.domains.retire(request, this.#run.requesterOf(request).domain, args.field("layer").layerId());
    },
    replaceLayer: (args, payload) => {
      const [layer, dropped] = [args.field("layers").oneLayer(payload), args.field("dropped").slotIndexes()];
      this.#run.domains.replace(layer);
      dropSlots(this.#run.state, layer.id, dropped);
    },
    approve: (args) => {
      const slot = args.field("slot").integer(0, LIMITS.approvals - 1);
      approve(this.#run.state, this.#layer(args), slot, args.field("grant").grant());
    },
    clearLabel: (args) =>
      clearLabel(this.#run.state, this.#layer(args), args.field("slot").integer(0, LIMITS.labels - 1)),
    redirectLookups: (args) => this.#run.redirectLookups(args.field("port").integer(1024, 65535)),
    askersOf: (args) => {
      const sockets = args.field("sockets").list(MOST_SOCKETS);
      return this.#run.lookups.askersOf(sockets.map((inode) => inode.integer(0, 2 ** 32)));
    },
    learnName: (args) => {
      const addresses = args.field("addresses").list(MOST_ADDRESSES);
      this.#run.names.learn(
        args.field("name").text(/^[ -\xff]{1,255}$/),
        addresses.map((address) => address.text(/^[0-9a-f]{32}$/)),
      );
    },
    actors: () => this.#run.actors(),
    snapshot: (args) => this.#run.snapshot(args.field("pid").integer()),
    acknowledge: () => {
      this.#run.ring.release();
      this.awaitingLauncher = false;
    },
    resume: () => this.#run.resume(),
    close: () => {
      this.over = true;
      this.run?.end((events: Event[]) => this.send({ events }));
    },
  };
}
