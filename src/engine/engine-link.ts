import { type Engine, type EngineEvents, EngineUnavailable } from "./engine.ts";
import { encodeFrame, FrameReader } from "./frames.ts";
import {
  type Answer,
  argumentsOf,
  BARRIER,
  type Failure,
  type Invocation,
  type LocalPart,
  type Message,
} from "./protocol.ts";

/** How frames reach the engine. */
interface Transport {
  send(bytes: Uint8Array): void;
  /** While a call waits for its answer, the launcher must not exit for lack of anything else to wait for. */
  keepAlive(wanted: boolean): void;
}

function toError({ message, unavailable }: Failure): Error {
  return unavailable ? new EngineUnavailable(message, unavailable.remedy) : new Error(message);
}

/** The launcher's end of the conversation with an engine. */
export class EngineLink {
  /** Set before the engine is given a run. */
  events: EngineEvents | undefined;
  readonly #frames = new FrameReader();
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
  /** Messages are dealt with in order, each once this has settled for the one before. */
  #turn: Promise<void> = Promise.resolve();
  #lastId = 0;
  #ended: Error | undefined;

  constructor(private readonly transport: Transport) {}

  /** An `Engine` whose methods, except those of `local`, are answered by the other end. */
  asEngine(local: LocalPart): Engine {
    return new Proxy(local as Engine, {
      get: (target, name: string) => {
        // `await` looks for a `then`.
        if (name in target || name === "then") return Reflect.get(target, name);
        return (...args: unknown[]) => this.call(name, ...args);
      },
    });
  }

  call<Result = void>(name: string, ...args: unknown[]): Promise<Result> {
    if (this.#ended) return Promise.reject(this.#ended);
    const answer = Promise.withResolvers<unknown>();
    const id = ++this.#lastId;
    this.#waiting.set(id, answer);
    this.transport.keepAlive(true);
    this.#send({ id, name, args });
    return answer.promise as Promise<Result>;
  }

  /** Takes bytes from the engine. Settles once their messages have been dealt with. */
  receive(chunk: Uint8Array): Promise<void> {
    const messages = this.#frames.push(chunk) as Message[];
    this.#turn = this.#turn.then(async () => {
      for (const [index, message] of messages.entries()) {
        if ("name" in message) void this.#raise(message);
        else {
          this.#settle(message);
          // Whoever awaited the answer goes first: a report may be about the layer that it has just added.
          if (index + 1 < messages.length) await new Promise(setImmediate);
        }
      }
    });
    return this.#turn;
  }

  /** Fails the calls that still wait, and all later ones. Returns false if the link had ended already. */
  end(reason: Error): boolean {
    if (this.#ended) return false;
    this.#ended = reason;
    for (const { reject } of this.#waiting.values()) reject(reason);
    this.#waiting.clear();
    this.transport.keepAlive(false);
    return true;
  }

  #send(message: Message): void {
    if (!this.#ended) for (const piece of encodeFrame(message)) this.transport.send(piece);
  }

  #settle({ answers = 0, value, failure }: Answer): void {
    const answer = this.#waiting.get(answers);
    this.#waiting.delete(answers);
    if (!failure) answer?.resolve(value);
    else if (answers) answer?.reject(toError(failure));
    else this.events?.onFailure(toError(failure));
    if (this.#waiting.size === 0) this.transport.keepAlive(false);
  }

  /** An event whose handler fails is never answered, since that ends the run. */
  async #raise(event: Invocation): Promise<void> {
    const { events } = this;
    try {
      const result =
        event.name === BARRIER
          ? undefined
          : Reflect.apply(Reflect.get(events ?? {}, event.name), events, argumentsOf(event));
      if (event.id) this.#send({ answers: event.id, value: await result });
    } catch (error) {
      events?.onFailure(error as Error);
    }
  }
}
