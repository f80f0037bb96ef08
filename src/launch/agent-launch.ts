import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import type { ArrivalOptions, Arrivals } from "../agents/arrival.ts";
import { AGENT_NAMES, type AgentName, PROFILES, type Profile } from "../agents/catalogue.ts";
import { workFolderOf } from "../agents/options.ts";
import { isInterpreter, isWrapper, type Recognised, recogniseAgent } from "../agents/recognise.ts";
import type { AgentSession } from "../agents/session.ts";
import type { Guard, Layer } from "../compile/layer.ts";
import { toolRuleOf } from "../evaluate/tool-calls.ts";
import { readSmallFile } from "../project/files.ts";
import { type AgentExec, refuseToolRule } from "../run/agent.ts";
import type { CommandLine } from "../run/command-line.ts";
import type { Run } from "../run/run.ts";
import { sessionOf } from "../system/process-control.ts";
import type { ExecOptions } from "./options.ts";

const isScript = (program: string): boolean => readSmallFile(Bun.which(program) ?? "", 2) === "#!";

/** The agent in a command line, given what `--agent` says. A binary of any name is then taken to be the agent itself. */
export function findAgent(words: string[], chosen: ExecOptions["agent"]): Recognised | undefined {
  if (chosen === "none") return undefined;
  const found = recogniseAgent(words);
  if (!chosen || found) return found && { ...found, name: chosen ?? found.name };
  const [program = ""] = words;
  const startsAnother = isWrapper(program) || isInterpreter(program) || isScript(program);
  return startsAnother ? undefined : { name: chosen, at: 0, wrapped: false };
}

/** For a command that names no known agent. */
export function requireNoToolRule(
  layers: Pick<Layer, "policy" | "audit">[],
  { agent }: Pick<ExecOptions, "agent">,
): void {
  const remedy = "Name the agent that it starts with --agent, or say that it starts none with `--agent none`.";
  if (agent !== "none") refuseToolRule(layers, "this command is no known agent", remedy);
}

/** The known agent of a run: the command itself, or one that the command starts later. */
export class AgentLaunch {
  /** The agent that the command line or `--agent` names. */
  readonly name?: AgentName;
  /** The folder that the command will work in, and whose policies apply. */
  readonly workFolder: string;
  /** Set once a command that is itself the agent has its hooks. */
  session?: AgentSession;
  private readonly direct?: Recognised;
  private arrivals?: Promise<Arrivals>;

  constructor(
    private readonly command: CommandLine,
    private readonly options: Pick<ExecOptions, "agent" | "quiet" | "editor">,
  ) {
    const { words } = command;
    const found = findAgent(words, options.agent);
    this.name = found?.name ?? (options.agent === "none" ? undefined : options.agent);
    this.direct = found?.wrapped ? undefined : found;
    const cwd = resolve(found?.folder ?? ".");
    this.workFolder = found ? workFolderOf(PROFILES[found.name], words.slice(found.at + 1), cwd) : cwd;
  }

  /** Edits a command that is itself the agent to call actplane's hooks, whose files go into `folder`. */
  async attach(folder: string): Promise<void> {
    if (!this.direct) return;
    const { AgentSession } = await import("../agents/session.ts");
    mkdirSync(folder, { mode: 0o700, recursive: true });
    this.session = new AgentSession(this.direct, this.command, { cwd: process.cwd(), folder });
    this.session.attach();
  }

  get guard(): Pick<Guard, "awaited" | "workers"> {
    if (this.options.agent === "none") return {};
    const names = this.name && (this.direct || this.options.agent) ? [this.name] : AGENT_NAMES;
    const workersOf = ({ workers, withoutWorker = "" }: Profile): string[] =>
      process.env[withoutWorker] ? [] : workers;
    const workers = names.flatMap((name) => workersOf(PROFILES[name]));
    if (this.direct) return { workers };
    return { workers, awaited: Object.fromEntries(names.map((name) => [name, [name, ...PROFILES[name].programs]])) };
  }

  /** How the launch line ends. */
  get phrase(): string {
    return this.name ? ` for ${PROFILES[this.name].title}` : "; no known agent found";
  }

  /** Refuses a launch in which some rule could not be enforced. */
  admit(layers: Layer[]): void {
    this.session?.admit(layers, this.options.editor !== undefined);
    if (!this.name) requireNoToolRule(layers, this.options);
  }

  /** An exec of an awaited agent waits for this. */
  async onExec(run: Run, asked: AgentExec, folder: string): Promise<void> {
    const layers = (): Layer[] => run.layersOf(run.parts.tree.root);
    const options: ArrivalOptions = {
      folder,
      session: sessionOf(0),
      named: this.name,
      quiet: this.options.quiet,
      admit: (session) => session.admit(layers(), this.options.editor !== undefined),
      needsHooks: () => toolRuleOf(layers()) !== undefined,
    };
    this.arrivals ??= import("../agents/arrival.ts").then(({ Arrivals }) => new Arrivals(run, options));
    (await this.arrivals).onExec(asked);
  }

  /** For the person, if an agent was named and never seen. */
  async absence(): Promise<string | undefined> {
    if (!this.name || this.direct || (await this.arrivals)?.count) return undefined;
    return `actplane: ${PROFILES[this.name].title} was not seen to start, so it had no hooks`;
  }

  async close(): Promise<void> {
    this.session?.close();
    (await this.arrivals)?.close();
  }
}
