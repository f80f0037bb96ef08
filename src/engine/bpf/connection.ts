import type { Subprocess } from "bun";
import type { LayerTables } from "../../compile/layer.ts";
import { EngineUnavailable } from "../engine.ts";
import { HELPER_ARGUMENT, INSTALLED_HELPER, SETUP_REMEDY } from "./availability.ts";
import { encodeFrame, FrameReader } from "./frames.ts";
import type { Arguments, CallName, Calls, Event, Failure, FromHelper } from "./protocol.ts";

/** Never the caller's PATH, which a repository's tooling can set. */
const SUDO_PATH = "/usr/bin:/bin:/usr/local/bin:/run/wrappers/bin";

function helperCommand(): string[] {
  if (process.geteuid?.() !== 0) {
    const sudo = Bun.which("sudo", { PATH: SUDO_PATH });
    if (!sudo) throw new EngineUnavailable("the root helper is started by sudo, which is missing", SETUP_REMEDY);
    return [sudo, "-n", INSTALLED_HELPER, HELPER_ARGUMENT];
  }
  const entry = Bun.isStandaloneExecutable ? [] : [`${import.meta.dir}/../../cli/main.ts`];
  return [process.execPath, ...entry, HELPER_ARGUMENT];
}

function toError({ message, unavailable }: Failure): Error {
  return unavailable ? new EngineUnavailable(message, unavailable.remedy) : new Error(message);
}

/** The launcher's end of a helper's standard input and output. */
export class Connection {
  onEvents: (events: Event[]) => void = () => {};
  /** The helper has gone without being asked to. */
  onLoss: (error: Error) => void = () => {};
  readonly #helper: Subprocess<"pipe", "pipe", "pipe">;
  readonly #output;
  readonly #errors;
  readonly #waiting: PromiseWithResolvers<unknown>[] = [];
  #ended: Error | undefined;

  constructor() {
    // In a session of its own, the terminal's signals pass it by.
    this.#helper = Bun.spawn(helperCommand(), { cwd: "/", env: {}, stdio: ["pipe", "pipe", "pipe"], detached: true });
    this.#helper.unref();
    this.#output = this.#helper.stdout.getReader();
    this.#errors = this.#helper.stderr.getReader();
    this.#listen().catch((error) => this.#lose(error));
  }

  call<Name extends CallName>(
    name: Name,
    args: Arguments<Name>,
    layers: LayerTables[] = [],
  ): Promise<ReturnType<Calls[Name]>> {
    if (this.#ended) return Promise.reject(this.#ended);
    const answer = Promise.withResolvers<unknown>();
    this.#waiting.push(answer);
    // Otherwise, with nothing else to wait for, the launcher would exit as if all had gone well.
    this.#helper.ref();
    const payload = layers.map(({ words }) => new Uint8Array(words.buffer, words.byteOffset, words.byteLength));
    // A broken pipe shows as the end of the helper's output, which has the better explanation.
    this.#send(encodeFrame({ name, args }, payload)).catch(() => {});
    return answer.promise as Promise<ReturnType<Calls[Name]>>;
  }

  /** Lets the helper go on alone: it tidies up, and later unloads the engine. */
  leave(): void {
    this.#ended ??= new Error("the run has ended");
    for (const { reject } of this.#waiting.splice(0)) reject(this.#ended);
    this.#helper.unref();
    const { stdin } = this.#helper;
    void Promise.allSettled([Promise.try(() => stdin.end()), this.#output.cancel(), this.#errors.cancel()]);
  }

  async #send(frame: Buffer): Promise<void> {
    const { stdin } = this.#helper;
    await Promise.all([stdin.write(frame), stdin.flush()]);
  }

  async #listen(): Promise<void> {
    const complaints = this.#readErrors();
    const frames = new FrameReader();
    for (let chunk = await this.#output.read(); !chunk.done; chunk = await this.#output.read()) {
      for (const { message } of frames.push(chunk.value)) this.#receive(message as FromHelper);
    }
    if (this.#ended) return;
    throw new Error(["the root helper has ended", await complaints].filter(Boolean).join(": "));
  }

  async #readErrors(): Promise<string> {
    let text = "";
    for (let chunk = await this.#errors.read(); !chunk.done; chunk = await this.#errors.read()) {
      text = (text + Buffer.from(chunk.value)).slice(-2000);
    }
    return text.trim();
  }

  #receive(message: FromHelper): void {
    if ("events" in message) this.onEvents(message.events);
    else if ("failure" in message) this.#waiting.shift()?.reject(toError(message.failure));
    else this.#waiting.shift()?.resolve(message.value);
    if (this.#waiting.length === 0) this.#helper.unref();
  }

  #lose(error: Error): void {
    if (this.#ended) return;
    this.#ended = error;
    this.onLoss(error);
    this.leave();
  }
}
