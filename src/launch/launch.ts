import { rmSync } from "node:fs";
import { resolve } from "node:path";
import { version } from "../../package.json";
import { AGENT_DAEMONS } from "../agents/catalogue.ts";
import { markSupervisor, Server } from "../control/server.ts";
import { type Engine, type EngineEvents, type EngineName, EngineUnavailable } from "../engine/engine.ts";
import { Log } from "../feedback/log.ts";
import { tell } from "../feedback/output.ts";
import { Reporter } from "../feedback/reporter.ts";
import { openTelemetry, type Telemetry } from "../feedback/telemetry/telemetry.ts";
import { causeOf, followLinks } from "../project/files.ts";
import { secretsIn } from "../project/secrets.ts";
import type { ConnectAgent } from "../run/agent.ts";
import { Checkpointer } from "../run/checkpointer.ts";
import type { CommandLine } from "../run/command-line.ts";
import { DomainTree } from "../run/domain-tree.ts";
import { earlierNotice, settleEarlier } from "../run/earlier-policies.ts";
import { compileLaunchLayers, type LayerOptions, launchLine } from "../run/launch-layers.ts";
import { LaunchSite } from "../run/launch-site.ts";
import { launchSources, projectOf } from "../run/launch-sources.ts";
import {
  identifyPolicies,
  type LoadedPolicy,
  loadLayers,
  type PolicySource,
  reserveUserFolder,
} from "../run/policies.ts";
import { Run } from "../run/run.ts";
import { newRunId, type RunRecord, StateFolder, unwritable, usualStateFolder } from "../run/state-folder.ts";
import { TableCache } from "../run/table-cache.ts";
import { WithheldVariables } from "../run/withheld-variables.ts";
import { SystemError } from "../system/libc.ts";
import { hasExited, pidfdGetfd } from "../system/pidfd.ts";
import { readStat } from "../system/proc.ts";
import { sessionOf } from "../system/process-control.ts";
import { killDescendants } from "../system/process-tree.ts";
import { escapeLine, escapeLines } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { AgentLaunch } from "./agent-launch.ts";
import { avoidBuildServers } from "./build-servers.ts";
import type { CommandProcess } from "./command-process.ts";
import { endRun } from "./ending.ts";
import { candidatesFor, fallbackWarning, noEngine, openEngine } from "./engines.ts";
import { inheritedFiles } from "./inherited-state.ts";
import type { ExecOptions } from "./options.ts";

const RESAVE_MS = 5000;

/** Engines that were opened before the launch began, while this process was still root. */
export type Opened = Partial<Record<EngineName, Promise<Engine>>>;

const connectAgent: ConnectAgent = async (session, statePrefixes) =>
  new (await import("../agents/link.ts")).AgentLink(session, statePrefixes);

/** Runs a command as a new run, and returns its exit status. */
export async function launch(
  child: CommandProcess,
  command: CommandLine,
  options: ExecOptions,
  opened: Opened,
): Promise<number> {
  const launcher = new Launcher(child, command, options);
  try {
    await launcher.adaptCommand();
    launcher.compile();
    const run = await launcher.chooseEngine(opened);
    await launcher.start(run);
    return await launcher.end(run, await child.wait());
  } finally {
    await launcher.cleanUp();
  }
}

class Launcher {
  private readonly id = newRunId();
  private readonly cwd = process.cwd();
  private readonly argv: string[];
  private readonly agent: AgentLaunch;
  private readonly project: PolicySource;
  private readonly policies: LoadedPolicy[];
  private readonly withheld: WithheldVariables;
  private readonly state: StateFolder;
  private readonly launchSite: LaunchSite;
  private readonly root: string;
  /** The command starts with a file open for writing. */
  private readonly inheritsFiles: boolean;
  private readonly tree: DomainTree;
  private readonly server = new Server(() => this.run);
  private log!: Log;
  private reporter!: Reporter;
  private checkpointer!: Checkpointer;
  private checkpointed?: Promise<void>;
  private layerOptions!: LayerOptions;
  private engine?: Engine;
  private telemetry?: Telemetry;
  private run?: Run;
  private resave?: Timer;

  constructor(
    private readonly child: CommandProcess,
    private readonly command: CommandLine,
    private readonly options: ExecOptions,
  ) {
    this.argv = command.words;
    this.agent = new AgentLaunch(command, options);
    const { workFolder } = this.agent;
    const sources = launchSources(options, this.cwd, workFolder);
    this.project = projectOf(sources);
    this.policies = loadLayers(sources);
    this.withheld = new WithheldVariables(
      this.policies.map(({ policy }) => policy),
      command,
    );
    this.state = StateFolder.create();
    const files = this.project.files.map((file) => resolve(file));
    const inherited = inheritedFiles(child.inheritedState);
    this.inheritsFiles = inherited.length > 0;
    this.launchSite = new LaunchSite({ cwd: workFolder, files, inheritedFiles: inherited });
    this.root = this.launchSite.site.root;
    this.tree = new DomainTree(this.argv, options.approvalWaitMs !== undefined);
  }

  async adaptCommand(): Promise<void> {
    try {
      await this.agent.attach(this.state.folderOf(this.id));
      await this.withheld.intercept(this.state.folderOf(this.id));
    } catch (error) {
      throw "syscall" in (error as Error) ? unwritable(this.state.path, error) : error;
    }
    const { session } = this.agent;
    // With `--agent`, hooks that the user has set up by hand are answered too.
    const connected = session || (this.agent.name && this.options.agent);
    if (connected) this.tree.root.agent = await connectAgent(sessionOf(this.child.pid), session?.state ?? []);
  }

  compile(): void {
    const { tree, options, agent } = this;
    const named = options.log === undefined ? this.state.logOf(this.id) : resolve(options.log);
    const files = options.log === undefined ? [] : [named];
    if (files.length && this.policies.some(({ policy }) => policy.files.includes(followLinks(named)))) {
      throw new Refusal(`${options.log} is a policy of this run, and a log would spoil it`, "Give --log another file.");
    }
    // Later launches trust the tables in the usual state folder, even if this one keeps its state elsewhere.
    const folders = [...new Set([new StateFolder().path, usualStateFolder(), reserveUserFolder()])];
    const places = { root: this.root, folder: this.state.checkpoints, ownPaths: [this.state.path, ...folders, named] };
    this.checkpointer = new Checkpointer({ ...places, run: this.id, log: () => this.log });
    this.checkpointer.beginEarly();
    const buildServers = avoidBuildServers(this.command, this.root);
    const guard = { files, folders, daemons: AGENT_DAEMONS, buildServers, ...agent.guard };
    this.layerOptions = {
      audit: options.audit,
      launchSite: this.launchSite,
      guard,
      namesAgent: agent.name !== undefined,
      cache: new TableCache(this.state.tables),
    };
    compileLaunchLayers(tree, this.policies, this.layerOptions);
    agent.admit(tree.root.layers.map(({ layer }) => layer));
    this.log = new Log(
      named,
      this.id,
      (error) => this.reporter.warn(`cannot write the log, and the rules still hold: ${causeOf(error)}`),
      (text) => secretsIn(this.root).redact(text),
    );
    this.reporter = new Reporter(this.log, { root: this.root, layerOf: (id) => tree.layer(id) });
  }

  /** The first engine that really denies the held process's probe. */
  async chooseEngine(opened: Opened): Promise<Run> {
    const failures: [EngineName, EngineUnavailable][] = [];
    for (const name of candidatesFor(this.options.engine)) {
      try {
        const used = this.engine !== undefined;
        this.engine = await (opened[name] ?? openEngine(name));
        if (used) this.child.restart();
        const run = await this.govern(this.engine);
        const warning = await fallbackWarning(failures);
        if (warning) tell(escapeLine(`actplane: ${warning}`));
        return run;
      } catch (error) {
        if (!(error instanceof EngineUnavailable)) throw error;
        failures.push([name, error]);
        await this.engine?.close();
      }
    }
    this.engine = undefined;
    throw noEngine(failures);
  }

  private async govern(engine: Engine): Promise<Run> {
    const { child, tree, log, reporter, agent, root } = this;
    const layers = tree.root.layers.map(({ layer }) => layer);
    const filter = await engine.filter(layers, this.options.reserved);
    const { argv, environment } = this.command;
    // The command's process and the engine are still starting, so this time is not lost.
    this.checkpointed ??= this.checkpointer.take("launch");
    const ready = await child.prepare({ argv, environment, filter: filter?.toBase64() });
    const listener = ready.listener === undefined ? undefined : takeListener(child.pidfd, ready.listener);
    const run = new Run({
      record: this.record(engine),
      engine,
      tree,
      log,
      reporter,
      checkpointer: this.checkpointer,
      state: this.state,
      approvalWaitMs: this.options.approvalWaitMs ?? 0,
      commandPid: child.pid,
      project: this.project,
      layerOptions: this.layerOptions,
      withheld: this.withheld,
      connectAgent,
      onAgentExec: (run, exec) => agent.onExec(run, exec, this.state.folderOf(this.id)),
    });
    const held = { pid: child.pid, pidfd: child.pidfd, listener };
    await engine.govern({
      process: held,
      layers,
      root,
      knownAgent: agent.session !== undefined,
      events: this.events(run),
    });
    if (!(await child.prove())) throw new EngineUnavailable("a probe that it should have denied went through");
    await run.prepare(layers);
    await run.changes.prepare(tree.root.layers);
    return run;
  }

  private record({ name: engine }: Engine): RunRecord {
    const supervisor = { supervisorPid: process.pid, supervisorStart: readStat(process.pid)?.startTime ?? 0 };
    return {
      id: this.id,
      ...supervisor,
      engine,
      root: this.root,
      command: this.argv,
      started: new Date().toISOString(),
      log: this.log.path,
      checkpoints: this.checkpointer.storePath,
    };
  }

  private events(run: Run): EngineEvents {
    const answer: EngineEvents["onQuestion"] = async (question) =>
      (await import("../run/questions.ts")).answerQuestion(run, question);
    return {
      onObserved: (observation) => run.recorder.observe(observation),
      onReport: (report) => this.reporter.report(report),
      onQuestion: (question) => run.track(question, answer(question)),
      onRequest: (caller) => this.server.accept(caller),
      onWorktree: () => run.coverWorktrees().catch((error) => this.fail(run, error)),
      onOnlyRead: () => {
        // An editor writes files when its agent asks it to.
        if (!this.inheritsFiles && !this.options.editor) this.checkpointer.noteUnchanged();
      },
      onLost: (count) => this.reporter.lose(count),
      onFailure: (error) => this.fail(run, error),
    };
  }

  private fail(run: Run, error: unknown): void {
    run.failure ??= error;
    if (!hasExited(this.child.pidfd)) killDescendants(this.child.pid);
    this.child.kill();
  }

  async start(run: Run): Promise<void> {
    const { state, server, reporter, agent, tree, options } = this;
    const { id, engine, root, command } = run.parts.record;
    await this.checkpointed;
    const carried = await run.carryOver.begin();
    this.run = run;
    markSupervisor();
    process.on("uncaughtException", (error) => this.fail(run, error));
    this.saveRecord(run);
    server.listen(state.runs, `${id}.sock`);
    this.child.onWoken = () => server.waitingPerson();
    const facts = { engine, root, command, audit: options.audit, version, checkpoint: this.checkpointer.firstNumber };
    const warnings = this.checkpointer.takeWarnings();
    const started = this.log.write({ type: "start", ...facts, ...identifyPolicies(this.policies), warnings });
    this.telemetry = openTelemetry({ run: id, engine, root });
    reporter.listeners.record = this.telemetry?.send;
    if (!options.quiet) tell(escapeLine(launchLine(tree.root.layers, engine) + agent.phrase));
    const notice = earlierNotice(this.policies.map(({ source }) => source));
    if (notice) tell(escapeLine(notice));
    for (const warning of agent.session?.warnings(run.layersOf(tree.root)) ?? [])
      tell(escapeLines(`actplane: ${warning}`));
    if (carried && !options.quiet) tell(escapeLine(`actplane: ${carried}`));
    for (const warning of warnings) tell(escapeLine(`actplane: ${warning}`));
    reporter.listeners.agentOf = (domain) => tree.agentOf(domain);
    await this.child.release();
    options.editor?.start(run, () => this.child.kill());
    this.telemetry?.send(started);
    state.prune(id);
  }

  /** Without its record a run is enforced all the same, so a full disk only delays it. */
  private saveRecord(run: Run): void {
    try {
      this.state.save(run.parts.record);
      this.resave = undefined;
    } catch (error) {
      const cause = `cannot write to ${this.state.path}: ${causeOf(error)}`;
      if (!this.resave && !run.parts.record.ended)
        tell(escapeLine(`actplane: ${cause}. The rules hold, but other terminals will not find this run`));
      this.resave = setTimeout(() => this.saveRecord(run), RESAVE_MS).unref();
    }
  }

  async end(run: Run, commandStatus: number): Promise<number> {
    const { record, words } = await endRun(run, commandStatus, this.options);
    this.engine = undefined;
    await this.options.editor?.drain();
    Object.assign(run.parts.record, { ended: record.time, status: record.status });
    this.saveRecord(run);
    this.telemetry?.send(record);
    this.child.close();
    for (const text of words) tell(text);
    const absence = await this.agent.absence();
    if (absence && !this.options.quiet) tell(absence);
    const unexported = await this.telemetry?.close();
    if (unexported) tell(escapeLine(`actplane: ${unexported}`));
    return record.status;
  }

  async cleanUp(): Promise<void> {
    this.child.kill();
    await this.engine?.close();
    await this.agent.close();
    this.state.retire(this.id);
    settleEarlier();
    if (!this.run) rmSync(this.state.logOf(this.id), { force: true });
  }
}

function takeListener(pidfd: number, fd: number): number {
  const listener = pidfdGetfd(pidfd, fd);
  if (listener >= 0) return listener;
  throw new EngineUnavailable(
    new SystemError(-listener, "cannot take the filter's listener with pidfd_getfd").message,
    "It needs kernel.yama.ptrace_scope below 2, and in a container `--cap-add SYS_PTRACE` or a seccomp profile that allows the call.",
  );
}
