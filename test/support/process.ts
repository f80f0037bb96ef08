import { once } from "node:events";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Subprocess } from "bun";
import type { EngineName } from "../../src/engine/engine.ts";
import { atEnd } from "./cleanup.ts";

export const CHECKOUT = resolve(import.meta.dir, "../..");
export const BINARY = process.env.ACTPLANE_TEST_BINARY ?? `${CHECKOUT}/dist/actplane`;
export const ENGINE = (process.env.ACTPLANE_TEST_ENGINE ?? "seccomp") as EngineName;

export const IS_ROOT = process.getuid?.() === 0;
/** The uid and gid that stand in for an ordinary user when the suite runs as root. */
export const NOBODY = 65534;

const DEADLINE_MS = Number(process.env.DEADLINE_MS ?? 240_000);

export interface SpawnOptions {
  cwd?: string;
  env?: Record<string, string | undefined>;
  /** The command's whole input. With "pipe", the test writes to `child.stdin` instead. */
  stdin?: string;
  /** Drop root, if the suite has it. */
  ordinaryUser?: boolean;
  /** When the command is killed, if the usual few minutes are too few. */
  deadlineMs?: number;
}

export interface Outcome {
  /** The exit code, or 128 + N after signal N. */
  status: number;
  stdout: string;
  stderr: string;
  /** stdout, then stderr. */
  output: string;
}

/** A command that may still be running. */
export class Running {
  readonly child: Subprocess<"pipe", "pipe", "pipe">;
  readonly finished: Promise<Outcome>;
  readonly #printed = { stdout: "", stderr: "" };
  readonly #events = new EventTarget();

  constructor(argv: string[], { cwd, env, stdin = "", ordinaryUser, deadlineMs = DEADLINE_MS }: SpawnOptions = {}) {
    const dropRoot = ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
    // In a session of its own, the command can neither reach the developer's terminal nor signal the test runner.
    this.child = Bun.spawn(ordinaryUser && IS_ROOT ? [...dropRoot, ...argv] : argv, {
      cwd,
      env,
      stdio: ["pipe", "pipe", "pipe"],
      detached: true,
      timeout: deadlineMs,
      killSignal: "SIGKILL",
    });
    atEnd(() => this.child.kill("SIGKILL"));
    if (stdin !== "pipe") {
      if (stdin) this.child.stdin.write(stdin);
      this.child.stdin.end();
    }
    this.finished = this.#finish();
  }

  /** What it has printed so far. */
  get output(): string {
    return this.#printed.stdout + this.#printed.stderr;
  }

  /** Resolves once it has printed `text`, and throws if it ends first. */
  async waitFor(text: string): Promise<void> {
    while (!this.output.includes(text)) {
      const ended = await Promise.race([once(this.#events, "output").then(() => false), this.finished]);
      if (ended && !this.output.includes(text)) throw new Error(`ended without printing ${text}:\n${this.output}`);
    }
  }

  async #finish(): Promise<Outcome> {
    const [status] = await Promise.all([this.child.exited, this.#collect("stdout"), this.#collect("stderr")]);
    return { status, ...this.#printed, output: this.output };
  }

  async #collect(stream: "stdout" | "stderr"): Promise<void> {
    const decoder = new TextDecoder();
    for await (const chunk of this.child[stream]) {
      this.#printed[stream] += decoder.decode(chunk, { stream: true });
      this.#events.dispatchEvent(new Event("output"));
    }
  }
}

export function run(argv: string[], options?: SpawnOptions): Promise<Outcome> {
  return new Running(argv, options).finished;
}

/** Like `run`, but a failure throws, showing the output. */
export async function mustRun(argv: string[], options?: SpawnOptions): Promise<Outcome> {
  const outcome = await run(argv, options);
  if (outcome.status !== 0) throw new Error(`${argv.join(" ")}\nexited with ${outcome.status}:\n${outcome.output}`);
  return outcome;
}

/** A zombie counts as ended. */
export function isAlive(pid: number): boolean {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export async function ended(pid: number): Promise<void> {
  while (isAlive(pid)) await Bun.sleep(1);
}
