import { POLL } from "../system/constants.ts";
import { readSome, writeSome } from "../system/descriptors.ts";
import { ERRNO } from "../system/libc.ts";
import { pollOne } from "../system/pidfd.ts";
import { EngineUnavailable } from "./engine.ts";
import { encodeFrame, FrameReader } from "./frames.ts";
import {
  type Answer,
  type AskedEvents,
  argumentsOf,
  BARRIER,
  type EngineEvent,
  type Failure,
  type Invocation,
  type Message,
  type TraceEvent,
} from "./protocol.ts";

const CHUNK_BYTES = 1 << 16;
const WRITABLE_WAIT_MS = 1000;

function toFailure(error: unknown): Failure {
  const unavailable = error instanceof EngineUnavailable ? { remedy: error.remedy } : undefined;
  return { message: (error as Error).message, unavailable };
}

/** An engine's end of the conversation with the launcher. It needs no event loop: answers arrive through callbacks. */
export class LauncherLink {
  /** False once the launcher has closed its end. */
  open = true;
  readonly #frames = new FrameReader();
  readonly #chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  readonly #waiting = new Map<number, (value: never) => void>();
  readonly #received: Message[] = [];
  readonly #unsent: Uint8Array[] = [];
  readonly #afterAnswer: (() => void)[] = [];
  #lastId = 0;

  /** `serve` returns the result of one of the launcher's calls, or throws its failure. */
  constructor(
    readonly input: number,
    private readonly output: number,
    private readonly serve: (name: string, args: unknown[]) => unknown,
  ) {}

  /** Queues an event, which goes out with the next message that wants or gives an answer. */
  tell(...[name, ...args]: EngineEvent | TraceEvent): void {
    this.#unsent.push(...encodeFrame({ name, args }));
  }

  /** Raises an event, and calls `then` with what the launcher's handler resolves to. */
  ask<Name extends keyof AskedEvents>(
    name: Name,
    args: Parameters<AskedEvents[Name]>,
    then: (value: Awaited<ReturnType<AskedEvents[Name]>>) => void,
  ): void {
    this.#invoke(name, args, then);
  }

  /** Calls `then` once the launcher has dealt with every event so far. */
  afterDelivery(then: () => void): void {
    this.#invoke(BARRIER, [], then);
  }

  /** Blocks until the launcher has dealt with every event so far. What else it sends meanwhile is kept for later. */
  waitForDelivery(): void {
    const id = this.#invoke(BARRIER, [], () => {});
    while (this.open && !this.#received.some((message) => "answers" in message && message.answers === id)) this.read();
  }

  /** While serving a call: puts off `work`, and the events that it raises, until the launcher has the answer. */
  afterAnswer(work: () => void): void {
    this.#afterAnswer.push(work);
  }

  /** Tells the launcher that the run must end. */
  fail(error: unknown): void {
    this.#send({ failure: toFailure(error) });
  }

  /** Waits for bytes from the launcher. */
  read(): void {
    const length = readSome(this.input, this.#chunk);
    if (length <= 0) this.open = false;
    else this.#received.push(...(this.#frames.push(this.#chunk.subarray(0, length)) as Message[]));
  }

  /** Serves the calls, and takes the answers, that have been read. */
  dispatch(): void {
    while (this.#received.length) {
      const message = this.#received.shift() as Message;
      if ("name" in message) this.#answer(message);
      else this.#settle(message);
    }
  }

  #invoke(name: string, args: unknown[], then: (value: never) => void): number {
    const id = ++this.#lastId;
    this.#waiting.set(id, then);
    this.#send({ id, name, args });
    return id;
  }

  #settle({ answers = 0, value }: Answer): void {
    const then = this.#waiting.get(answers);
    this.#waiting.delete(answers);
    then?.(value as never);
  }

  #answer(call: Invocation): void {
    try {
      this.#send({ answers: call.id, value: this.serve(call.name, argumentsOf(call)) });
    } catch (error) {
      this.#send({ answers: call.id, failure: toFailure(error) });
    }
    for (const work of this.#afterAnswer.splice(0)) work();
  }

  /** A launcher that has gone is noticed by the next read. */
  #send(message: Message): void {
    for (let rest = Buffer.concat([...this.#unsent.splice(0), ...encodeFrame(message)]); rest.length > 0; ) {
      const written = writeSome(this.output, rest);
      if (written === -ERRNO.EAGAIN) pollOne(this.output, POLL.OUT, WRITABLE_WAIT_MS);
      else if (written >= 0) rest = rest.subarray(written);
      else if (written !== -ERRNO.EINTR) return;
    }
  }
}
