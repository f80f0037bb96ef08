import type { Subprocess } from "bun";
import { EngineUnavailable } from "../engine.ts";
import { EngineLink } from "../engine-link.ts";
import { HELPER_ARGUMENT, INSTALLED_HELPER, SETUP_REMEDY } from "./availability.ts";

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

/** The launcher's end of a helper's standard input and output. */
export class Connection {
  readonly link = new EngineLink({
    // A broken pipe shows as the end of the helper's output, which has the better explanation.
    send: (bytes) => void this.#send(bytes).catch(() => {}),
    keepAlive: (wanted) => (wanted ? this.#helper.ref() : this.#helper.unref()),
  });
  /** The helper has gone without being asked to. */
  onLoss: (error: Error) => void = () => {};
  readonly #helper: Subprocess<"pipe", "pipe", "pipe">;
  readonly #output;
  readonly #errors;

  constructor() {
    // In a session of its own, the terminal's signals pass it by.
    this.#helper = Bun.spawn(helperCommand(), { cwd: "/", env: {}, stdio: ["pipe", "pipe", "pipe"], detached: true });
    this.#helper.unref();
    this.#output = this.#helper.stdout.getReader();
    this.#errors = this.#helper.stderr.getReader();
    this.#listen().catch((error) => this.#lose(error));
  }

  /** Lets the helper go on alone: it tidies up, and later detaches the engine. */
  leave(): void {
    this.link.end(new Error("the run has ended"));
    const { stdin } = this.#helper;
    void Promise.allSettled([Promise.try(() => stdin.end()), this.#output.cancel(), this.#errors.cancel()]);
  }

  async #send(bytes: Uint8Array): Promise<void> {
    const { stdin } = this.#helper;
    await Promise.all([stdin.write(bytes), stdin.flush()]);
  }

  async #listen(): Promise<void> {
    const complaints = this.#readErrors();
    for (let chunk = await this.#output.read(); !chunk.done; chunk = await this.#output.read()) {
      await this.link.receive(chunk.value);
    }
    throw new Error(["the root helper has ended", await complaints].filter(Boolean).join(": "));
  }

  async #readErrors(): Promise<string> {
    let text = "";
    for (let chunk = await this.#errors.read(); !chunk.done; chunk = await this.#errors.read()) {
      text = (text + Buffer.from(chunk.value)).slice(-2000);
    }
    return text.trim();
  }

  #lose(error: Error): void {
    if (!this.link.end(error)) return;
    this.onLoss(error);
    this.leave();
  }
}
