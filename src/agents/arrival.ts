import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { type Actor, ROOT_DOMAIN } from "../engine/engine.ts";
import { fromBytes, toBytes } from "../evaluate/operation.ts";
import { tell } from "../feedback/output.ts";
import { followLinks } from "../project/files.ts";
import { findPolicies } from "../project/policy-folders.ts";
import type { AgentExec } from "../run/agent.ts";
import { CommandLine } from "../run/command-line.ts";
import type { Run } from "../run/run.ts";
import { holdAtExec, reachesExec, release, replaceArguments } from "../system/fresh-process.ts";
import { isRunning, readLink, readStat, readStrings } from "../system/proc.ts";
import { sendSignal } from "../system/process-control.ts";
import { SIGNAL } from "../system/signals.ts";
import { escapeLines } from "../text/display.ts";
import { formatError } from "../text/error.ts";
import { Refusal } from "../text/refusal.ts";
import { type AgentName, PROFILES } from "./catalogue.ts";
import { AgentLink } from "./link.ts";
import { isInterpreter } from "./recognise.ts";
import { AgentSession } from "./session.ts";

// A known agent that a wrapper, a script or an SDK starts. Its exec waits for the supervisor, which has the process
// stop before its first instruction, gives it the arguments and variables that a direct launch would, and lets it go.

export interface ArrivalOptions {
  /** Takes the files that carry the hooks. */
  folder: string;
  /** The session of the launched command. An agent in another is taken for a tool call, unless it is `named`. */
  session: number;
  /** The agent that the command line names. */
  named?: AgentName;
  quiet: boolean;
  /** Throws a Refusal for an agent that a direct launch would not start. */
  admit(session: AgentSession): void;
  /** Some rule cannot be enforced without the agent's hooks. */
  needsHooks(): boolean;
}

interface Arrived {
  pid: number;
  startTime?: number;
  session: AgentSession;
}

const isAlive = ({ pid, startTime }: Omit<Arrived, "session">): boolean => isRunning(pid, startTime);

export class Arrivals {
  private arrived: Arrived[] = [];
  /** How many agents have been recognised. */
  count = 0;
  /** By pid, the latest exec that was asked about. An earlier one of the same process has failed. */
  private readonly starting = new Map<number, AgentExec>();
  private readonly said = new Set<string>();

  constructor(
    private readonly run: Run,
    private readonly options: ArrivalOptions,
  ) {}

  /** Called while the exec waits, and returns before it is made. */
  onExec(asked: AgentExec): void {
    const { actor, topic } = asked;
    const { pid } = actor;
    // A nested launch has given its agent hooks already, and HARNESS is not for child domains.
    if (actor.domain !== ROOT_DOMAIN) return;
    if (actor.session !== this.options.session && topic.name !== this.options.named) {
      const { name } = topic;
      this.sayOnce(`${name} was started as a tool would be, and got no hooks. If it is the agent, add --agent ${name}`);
      return;
    }
    const isHeld = this.starting.has(pid);
    this.starting.set(pid, asked);
    if (!isHeld) this.follow(asked);
  }

  private async follow(asked: AgentExec): Promise<void> {
    const { pid } = asked.actor;
    try {
      holdAtExec(pid);
      if (await reachesExec(pid)) await this.adopt(this.starting.get(pid) ?? asked);
    } catch (error) {
      this.fail(asked, error);
    } finally {
      this.starting.delete(pid);
      release(pid);
    }
  }

  close(): void {
    for (const { session } of this.arrived.splice(0)) session.close();
  }

  private async adopt({ actor, topic, command }: AgentExec): Promise<void> {
    const { pid } = actor;
    if (!command) return;
    const line = new CommandLine(readStrings(pid, "cmdline") ?? [], readStrings(pid, "environ") ?? []);
    const cwd = fromBytes(command.cwd);
    const at = this.agentWord(pid, line.words, fromBytes(command.program), cwd);
    if (at === undefined) return;
    const { run, options } = this;
    // Agents of one kind can share files, so those of an ended one are removed only when none is left.
    if (!this.arrived.some(isAlive)) this.close();
    const name = topic.name as AgentName;
    const session = new AgentSession({ name, at }, line, { cwd, folder: `${options.folder}/${++this.count}` });
    const layers = run.layersOf(run.parts.tree.root);
    options.admit(session);
    await this.requireWritable(actor, session);
    await run.parts.engine.markAgent(pid);
    const { root } = run.parts.tree;
    if (this.arrived.length === 0)
      root.agent = new AgentLink(actor.session, session.state, () => !this.arrived.some(isAlive));
    this.arrived.push({ pid, startTime: readStat(pid)?.startTime, session });
    session.attach();
    replaceArguments(pid, line.argv, line.environment);
    if (name !== options.named) this.sayOnce(`recognised ${session.profile.title}, and gave it hooks`);
    for (const warning of [...session.warnings(layers), ...this.missedPolicy(session)]) this.sayOnce(warning, true);
  }

  /** A script can take the agent to a repository that the launch knew nothing of. */
  private missedPolicy({ cwd, profile }: AgentSession): string[] {
    const { project, tree } = this.run.parts;
    const policy = project.searched?.length ? findPolicies(cwd).project : undefined;
    if (!policy || tree.root.layers.some(({ layer }) => layer.policy.files.includes(policy))) return [];
    return [`${profile.title} works in ${cwd}, and ${policy} is not enforced. Launch actplane in that folder`];
  }

  /** The supervisor is bound by no rule, so it writes into the agent's state only where the agent could. */
  private async requireWritable(actor: Actor, { profile, state: [folder] }: AgentSession): Promise<void> {
    if (!profile.hooksInState) return;
    const file = { path: toBytes(followLinks(`${folder}/extensions/hooks`)) };
    const reasons = await this.run.judge(actor, { op: "open", file, read: false, write: true, create: true });
    const denial = reasons.find(({ denied }) => denied);
    if (denial) throw new Error(`rule ${denial.rule} forbids writing in ${folder}`);
  }

  /**
   * The index of the word after which the agent's own arguments begin. Undefined for a script that the run wrote, and
   * if the process now runs another program than the one that was asked about.
   */
  private agentWord(pid: number, words: string[], program: string, cwd: string): number | undefined {
    if (fromBytes(readLink(`/proc/${pid}/exe`) ?? "") !== program) {
      // The kernel puts a `#!` line's words before the script.
      const script = words.slice(0, 3).findIndex((word) => followLinks(resolve(cwd, word)) === program);
      return script > 0 ? script : undefined;
    }
    if (!isInterpreter(basename(program))) return 0;
    const at = words.findIndex((word, index) => index > 0 && !word.startsWith("-"));
    const changedMs = statSync(resolve(cwd, words[at] ?? ""), { throwIfNoEntry: false })?.ctimeMs ?? Infinity;
    return changedMs < Date.parse(this.run.parts.record.started) ? at : undefined;
  }

  /** Ends an agent that a direct launch would have refused, before it has run. */
  private fail({ actor, topic }: AgentExec, error: unknown): void {
    const fault = `could not give ${PROFILES[topic.name as AgentName].title} its hooks: ${(error as Error).message}`;
    if (error instanceof Refusal || this.options.needsHooks()) {
      tell(formatError(error instanceof Refusal ? error : new Refusal(fault, "A `tool` rule rests on them.")));
      sendSignal(actor.pid, SIGNAL.SIGKILL);
    } else this.sayOnce(`${fault}. Launch it directly`, true);
  }

  private sayOnce(text: string, evenIfQuiet = false): void {
    if (!this.said.has(text) && (evenIfQuiet || !this.options.quiet)) tell(escapeLines(`actplane: ${text}`));
    this.said.add(text);
  }
}
