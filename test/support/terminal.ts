import { atEnd } from "./cleanup.ts";
import { IS_ROOT, NOBODY } from "./process.ts";
import type { Project } from "./project.ts";

const DEADLINE_MS = 120_000;

/** A command on a pseudo-terminal of its own, as the leader of a new session. */
export class TerminalSession {
  readonly child: Bun.Subprocess;
  /** Everything that was displayed. */
  screen = "";
  #seen = 0;

  constructor(project: Project, argv: string[], env: Record<string, string> = {}) {
    const dropRoot = ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
    this.child = Bun.spawn(project.ordinaryUser && IS_ROOT ? [...dropRoot, ...argv] : argv, {
      cwd: project.root,
      env: { ...project.env, TERM: "dumb", PS1: "prompt> ", HISTFILE: "", ...env },
      terminal: {
        cols: 200,
        rows: 50,
        data: (_, bytes) => {
          this.screen += Buffer.from(bytes).toString();
        },
      },
    });
    atEnd(() => this.child.kill("SIGKILL"));
  }

  get terminal(): Bun.Terminal {
    return this.child.terminal as Bun.Terminal;
  }

  /** Types `keys`, then waits for each text in turn to be displayed after the last one that was awaited. */
  async type(keys: string, ...texts: string[]): Promise<void> {
    if (keys) this.terminal.write(keys);
    const deadline = performance.now() + DEADLINE_MS;
    for (const text of texts) {
      while (!this.screen.includes(text, this.#seen)) {
        if (performance.now() > deadline) throw new Error(`the terminal never showed ${text}:\n${this.screen}`);
        await Bun.sleep(10);
      }
      this.#seen = this.screen.indexOf(text, this.#seen) + text.length;
    }
  }

  /** As `type`, for texts that come in any order: a denied call waits for its reason only for so long. */
  async typeAndSee(keys: string, ...texts: string[]): Promise<void> {
    const start = this.#seen;
    let end = start;
    this.terminal.write(keys);
    for (const text of texts) {
      this.#seen = start;
      await this.type("", text);
      end = Math.max(end, this.#seen);
    }
    this.#seen = end;
  }
}
