import { mkdirSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { AGENT_DAEMONS, recogniseAgent } from "../agents/recognise.ts";
import type { AgentSession } from "../agents/session.ts";
import { type Engine, type EngineEvents, type EngineName, EngineUnavailable } from "../engine/engine.ts";
import { escapeLine, escapeLines } from "../feedback/text.ts";
import { causeOf, followLinks } from "../project/files.ts";
import { attempt, SystemError } from "../system/libc.ts";
import { hasExited, pidfdGetfd } from "../system/pidfd.ts";
import { readStat } from "../system/proc.ts";
import { openTelemetry, type Telemetry } from "../telemetry/telemetry.ts";
import type { CommandLine } from "./command-line.ts";
import { endRun } from "./ending.ts";
import { candidatesFor, noEngine, openEngine } from "./engines.ts";
import { killDescendants } from "./family.ts";
import type { Job } from "./job.ts";
import { LayerBook } from "./layers.ts";
import { Log } from "./log.ts";
import type { ExecOptions } from "./options.ts";
import { tell } from "./output.ts";
import { Place } from "./place.ts";
import { type LoadedPolicy, loadLayers, type PolicySource, reserveUserFolder } from "./policies.ts";
import { launchLine, launchSources, placeLaunchLayers, type RecipeOptions } from "./recipes.ts";
import { Refusal } from "./refusal.ts";
import { Reporter } from "./reporter.ts";
import { Run } from "./run.ts";
import { markSupervisor, Server } from "./server.ts";
import { newRunId, type RunRecord, StateFolder, unwritable, usualStateFolder } from "./state.ts";
import { inheritedFiles } from "./surroundings.ts";
import { TableCache } from "./table-cache.ts";

const RESAVE_MS = 5000;

/** Engines that were opened before the launch began, while this process was still root. */
export type Opened = Partial<Record<EngineName, Promise<Engine>>>;

/** Runs a command as a new run, and returns its exit status. */
export async function launch(job: Job, command: CommandLine, options: ExecOptions, opened: Opened): Promise<number> {
  const launcher = new Launcher(job, command, options);
  try {
    await launcher.adaptAgent();
    launcher.compile();
    const run = await launcher.chooseEngine(opened);
    await launcher.start(run);
    return await launcher.end(run, await job.wait());
  } finally {
    await launcher.cleanUp();
  }
}

class Launcher {
  private readonly id = newRunId();
  private readonly cwd = process.cwd();
  private readonly argv: string[];
  private readonly project: PolicySource;
  private readonly policies: LoadedPolicy[];
  private readonly state: StateFolder;
  private readonly place: Place;
  private readonly root: string;
  private readonly book: LayerBook;
  private readonly server = new Server(() => this.run);
  private log!: Log;
  private reporter!: Reporter;
  private recipeOptions!: RecipeOptions;
  private agent?: AgentSession;
  private engine?: Engine;
  private telemetry?: Telemetry;
  private run?: Run;
  private resave?: Timer;

  constructor(
    private readonly job: Job,
    private readonly command: CommandLine,
    private readonly options: ExecOptions,
  ) {
    this.argv = command.words;
    const sources = launchSources(options, this.cwd);
    this.project = sources.at(-1) as PolicySource;
    this.policies = loadLayers(sources);
    this.state = StateFolder.create();
    const files = this.project.files;
    this.place = new Place({ cwd: this.cwd, files, inheritedFiles: inheritedFiles(job.surroundings) });
    this.root = this.place.site.root;
    this.book = new LayerBook(this.argv);
  }

  async adaptAgent(): Promise<void> {
    const recognised = recogniseAgent(this.argv);
    if (!recognised) return;
    const { AgentSession } = await import("../agents/session.ts");
    const { AgentLink } = await import("../agents/link.ts");
    const folder = this.state.folderOf(this.id);
    try {
      mkdirSync(folder, { mode: 0o700 });
      this.agent = new AgentSession(recognised, this.command, folder);
    } catch (error) {
      throw "syscall" in (error as Error) ? unwritable(this.state.path, error) : error;
    }
    this.book.root.agent = new AgentLink(attempt("getsid", this.job.pid), this.agent.state);
  }

  compile(): void {
    const { book, options, agent } = this;
    const named = options.log === undefined ? this.state.logOf(this.id) : resolve(options.log);
    const files = options.log === undefined ? [] : [named];
    if (files.length && this.policies.some(({ policy }) => policy.files.includes(followLinks(named)))) {
      throw new Refusal(`${options.log} is a policy of this run, and a log would spoil it`, "Give --log another file.");
    }
    // Later launches trust the tables in the usual state folder, even if this one keeps its state elsewhere.
    const folders = [...new Set([new StateFolder().path, usualStateFolder(), reserveUserFolder()])];
    const guard = { files, folders, daemons: AGENT_DAEMONS, harness: agent?.harness };
    this.recipeOptions = { audit: options.audit, place: this.place, guard, cache: new TableCache(this.state.tables) };
    placeLaunchLayers(book, this.policies, this.recipeOptions);
    this.log = new Log(named, this.id, (error) =>
      this.reporter.warn(`cannot write the log, and the rules still hold: ${causeOf(error)}`),
    );
    this.reporter = new Reporter(this.log, { root: this.root, layerOf: (id) => book.layer(id) });
  }

  /** The first engine that really denies the held process's probe. */
  async chooseEngine(opened: Opened): Promise<Run> {
    const failures: [EngineName, EngineUnavailable][] = [];
    for (const name of candidatesFor(this.options.engine)) {
      try {
        const used = this.engine !== undefined;
        this.engine = await (opened[name] ?? openEngine(name));
        if (used) this.job.restart();
        return await this.govern(this.engine);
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
    const { job, book, log, reporter, agent, root } = this;
    const layers = book.root.layers.map(({ layer }) => layer);
    const filter = engine.filter(layers);
    const { argv, environment } = this.command;
    const ready = await job.prepare({ argv, environment, filter: filter?.toBase64() });
    const listener = ready.listener === undefined ? undefined : takeListener(job.pidfd, ready.listener);
    const run = new Run({
      record: this.record(engine),
      engine,
      book,
      log,
      reporter,
      commandPid: job.pid,
      project: this.project,
      recipeOptions: this.recipeOptions,
    });
    const held = { pid: job.pid, pidfd: job.pidfd, listener };
    await engine.govern({ process: held, layers, root, knownAgent: agent !== undefined, events: this.events(run) });
    if (!(await job.prove())) throw new EngineUnavailable("a probe that it should have denied went through");
    await run.names.prepare(layers);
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
    };
  }

  private events(run: Run): EngineEvents {
    return {
      onReport: (report) => this.reporter.report(report),
      onRequest: (request) => this.server.accept(request),
      onWorktree: () => run.coverWorktrees().catch((error) => this.fail(run, error)),
      onLost: (count) => this.reporter.lose(count),
      onFailure: (error) => this.fail(run, error),
    };
  }

  private fail(run: Run, error: unknown): void {
    run.failure ??= error;
    if (!hasExited(this.job.pidfd)) killDescendants(this.job.pid);
    this.job.kill();
  }

  async start(run: Run): Promise<void> {
    const { state, server, reporter, agent, book, options } = this;
    const { id, engine, root, command } = run.parts.record;
    this.run = run;
    markSupervisor();
    process.on("uncaughtException", (error) => this.fail(run, error));
    this.saveRecord(run);
    server.listen(state.runs, `${id}.sock`);
    this.job.onWoken = () => server.waitingPerson();
    const policies = this.policies.flatMap(({ policy }) => policy.files);
    this.log.write({ type: "start", engine, root, command, policies, audit: options.audit });
    this.telemetry = openTelemetry({ run: id, engine, root });
    reporter.listeners.record = this.telemetry?.send;
    if (!options.quiet) tell(escapeLine(launchLine(book.root.layers, engine)));
    for (const warning of agent?.warnings(run.layersOf(book.root)) ?? []) tell(escapeLines(`actplane: ${warning}`));
    reporter.listeners.agentOf = (domain) => book.agentOf(domain);
    await this.job.release();
    state.prune(id);
  }

  /** Without its record a run is enforced all the same, so a full disk only delays it. */
  private saveRecord(run: Run): void {
    try {
      this.state.save(run.parts.record);
      this.resave = undefined;
    } catch (error) {
      const cause = `cannot write to ${this.state.path}: ${causeOf(error)}`;
      if (!this.resave)
        tell(escapeLine(`actplane: ${cause}. The rules hold, but other terminals will not find this run`));
      this.resave = setTimeout(() => this.saveRecord(run), RESAVE_MS).unref();
    }
  }

  async end(run: Run, commandStatus: number): Promise<number> {
    const { status, words } = await endRun(run, commandStatus, this.options);
    this.engine = undefined;
    if (this.resave) this.saveRecord(run);
    this.job.close();
    for (const text of words) tell(text);
    const unexported = await this.telemetry?.close();
    if (unexported) tell(escapeLine(`actplane: ${unexported}`));
    return status;
  }

  async cleanUp(): Promise<void> {
    this.job.kill();
    await this.engine?.close();
    this.agent?.close();
    this.state.retire(this.id);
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
