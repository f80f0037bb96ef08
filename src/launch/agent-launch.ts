import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import { PROFILES } from "../agents/catalogue.ts";
import { optionValue } from "../agents/options.ts";
import { type Recognised, recogniseAgent } from "../agents/recognise.ts";
import type { AgentSession } from "../agents/session.ts";
import type { CommandLine } from "../run/command-line.ts";

/** The known agent that a command line names, if any. */
export class AgentLaunch {
  readonly recognised?: Recognised;
  /** The folder that the command will work in, and whose policies apply. */
  readonly workFolder: string;
  session?: AgentSession;

  constructor(
    private readonly command: CommandLine,
    private readonly cwd: string,
  ) {
    const { words } = command;
    this.recognised = recogniseAgent(words);
    const { name, at = 0, folder = "." } = this.recognised ?? {};
    this.workFolder = resolve(
      cwd,
      folder,
      (name && optionValue(words.slice(at + 1), PROFILES[name].folderOptions)) ?? ".",
    );
  }

  /** Edits the command to call actplane's hooks, whose files go into `folder`. */
  async attach(folder: string): Promise<void> {
    if (!this.recognised) return;
    const { AgentSession } = await import("../agents/session.ts");
    mkdirSync(folder, { mode: 0o700, recursive: true });
    const cwd = resolve(this.cwd, this.recognised.folder ?? ".");
    this.session = new AgentSession(this.recognised, this.command, { cwd, folder });
    this.session.attach();
  }

  /** For `Guard.harness`. */
  get workers(): string[] | undefined {
    if (!this.recognised) return undefined;
    const { workers, withoutWorker = "" } = PROFILES[this.recognised.name];
    return process.env[withoutWorker] ? [] : workers;
  }

  /** How the launch line ends. */
  get phrase(): string {
    return this.recognised ? ` for ${PROFILES[this.recognised.name].title}` : "; no known agent found";
  }
}
