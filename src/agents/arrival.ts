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
import { isFresh, replaceArguments, stopAfterExec } from "../system/fresh-process.ts";
import { readStat, readStrings } from "../system/proc.ts";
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

const STOP_TIMEOUT_MS = 30_000;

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
  /** Keeps the launcher from taking its command's stop for a Ctrl-Z, until the returned function is called. */
  overlookStop(): () => void;
}

interface Arrived {
  pid: number;
  startTime?: number;
  session: AgentSession;
}

const isAlive = ({ pid, startTime }: Omit<Arrived, "session">): boolean => {
  const stat = readStat(pid);
  return stat?.startTime === startTime && stat?.state !== "Z";
};

/** False if the process has ended, or is in none of the states in time. */
async function reaches(pid: number, states: string): Promise<boolean> {
  for (const deadline = performance.now() + STOP_TIMEOUT_MS; performance.now() < deadline; await Bun.sleep(1)) {
    const state = readStat(pid)?.state ?? "Z";
    if (state === "Z" || states.includes(state)) return state !== "Z";
  }
  return false;
}

/**
 * The ancestors, nearest first, that could see the process stop. A shell with job control, which gives each job a group
 * of its own, would report that and take the terminal back.
 */
function jobControllersOf(pid: number): number[] {
  const { parent = process.pid, group } = readStat(pid) ?? {};
  return parent === process.pid || readStat(parent)?.group === group ? [] : [parent, ...jobControllersOf(parent)];
}

export class Arrivals {
  private arrived: Arrived[] = [];
  /** How many agents have been recognised. */
  count = 0;
  /** A kernel before 5.19 makes the exec again after each stop, and so would ask without end. */
  private readonly stoppedInVain = new Set<string>();
  private readonly said = new Set<string>();

  constructor(
    private readonly run: Run,
    private readonly options: ArrivalOptions,
  ) {}

  /** Called while the exec waits, and returns before it is made. */
  async onExec(asked: AgentExec): Promise<void> {
    const { actor, topic } = asked;
    const { pid } = actor;
    const stat = readStat(pid);
    const identity = `${pid} ${stat?.startTime}`;
    // A nested launch has given its agent hooks already, and HARNESS is not for child domains.
    if (!stat || actor.domain !== ROOT_DOMAIN || this.stoppedInVain.has(identity)) return;
    if (actor.session !== this.options.session && topic.name !== this.options.named) {
      return this.sayOnce(
        `${topic.name} was started as a tool would be, and got no hooks. If it is the agent, add --agent ${topic.name}`,
      );
    }
    const stopped = [pid, ...jobControllersOf(pid)];
    const mirrorAgain = this.options.overlookStop();
    for (const shell of stopped.slice(1).reverse()) {
      sendSignal(shell, SIGNAL.SIGSTOP);
      // After a `vfork` it waits in state D, and stops once the exec is made.
      await reaches(shell, "TtD");
    }
    stopAfterExec(pid);
    this.stoppedInVain.add(identity);
    this.adopt(asked, () => this.stoppedInVain.delete(identity))
      .catch((error) => this.fail(asked, error))
      .finally(() => {
        for (const each of stopped) sendSignal(each, SIGNAL.SIGCONT);
        mirrorAgain();
      });
  }

  close(): void {
    for (const { session } of this.arrived.splice(0)) session.close();
  }

  private async adopt({ actor, topic, command }: AgentExec, onLoaded: () => void): Promise<void> {
    const { pid } = actor;
    if (!command || !(await reaches(pid, "T")) || !isFresh(pid)) return;
    onLoaded();
    const line = new CommandLine(readStrings(pid, "cmdline") ?? [], readStrings(pid, "environ") ?? []);
    const cwd = fromBytes(command.cwd);
    const at = this.agentWord(line.words, fromBytes(command.program), cwd);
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

  /** The index of the word after which the agent's own arguments begin. Undefined for a script that the run wrote. */
  private agentWord(words: string[], program: string, cwd: string): number | undefined {
    if (!isInterpreter(basename(program))) {
      // The kernel puts a `#!` line's words before the script.
      const script = words.slice(0, 3).findIndex((word) => followLinks(resolve(cwd, word)) === program);
      return Math.max(script, 0);
    }
    const at = words.findIndex((word, index) => index > 0 && !word.startsWith("-"));
    const changedMs = statSync(resolve(cwd, words[at] ?? ""), { throwIfNoEntry: false })?.ctimeMs ?? Infinity;
    return changedMs < Date.parse(this.run.parts.record.started) ? at : undefined;
  }

  /** What a direct launch would refuse is ended before it has run. */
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
