import { cpSync, existsSync, lchownSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { temporaryFolder } from "./cleanup.ts";
import { SYSTEM_PATH, templateFolder, writeFiles } from "./fixture.ts";
import { type RunOutcome, readLog } from "./outcome.ts";
import { BINARY, ENGINE, IS_ROOT, mustRun, NOBODY, type Outcome, Running, type SpawnOptions } from "./process.ts";
import { checkSteps, stepsScript } from "./steps.ts";

export { readLog };

export interface ProjectOptions {
  /** The text of AGENTS.ap. `$TOP` stands for the folder around the project. */
  policy?: string;
  /** More files, by their path from the project root. */
  files?: Record<string, string>;
  /** More programs on PATH, by name. */
  programs?: Record<string, string>;
  /** Shell text to run in the project before anything is governed. */
  setup?: string;
  env?: Record<string, string>;
  /** By default seccomp runs as an ordinary user, and bpf as root, which needs no `actplane setup`. */
  ordinaryUser?: boolean;
  /** Keeps the project and its home out of /tmp, where the `workspace` pack allows everything. */
  outsideTmp?: boolean;
}

export interface ExecOptions extends SpawnOptions {
  /** More options for `actplane exec`. */
  flags?: string[];
}

/** A throwaway git repository at `$TOP/project`, beside `home`, `bin`, `tmp`, `elsewhere` and `remote.git`. */
export class Project {
  readonly root: string;
  readonly home: string;
  readonly env: Record<string, string>;
  #runs = 0;

  constructor(
    readonly top: string,
    readonly ordinaryUser: boolean,
    env: Record<string, string> = {},
  ) {
    this.root = `${top}/project`;
    this.home = `${top}/home`;
    const PATH = `${top}/bin:${SYSTEM_PATH}`;
    this.env = { TOP: top, HOME: this.home, TMPDIR: `${top}/tmp`, PATH, LANG: "C.UTF-8", ENGINE, ...env };
  }

  path(name: string): string {
    return resolve(this.root, name);
  }

  read(name: string): string {
    return readFileSync(this.path(name), "utf8");
  }

  exists(name: string): boolean {
    return existsSync(this.path(name));
  }

  write(files: Record<string, string>): void {
    writeFiles(this.root, files);
    this.handOver();
  }

  /** Gives the project's user whatever the test runner has made under `$TOP`. */
  handOver(folder = this.top): void {
    if (!this.ordinaryUser || !IS_ROOT) return;
    lchownSync(folder, NOBODY, NOBODY);
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (entry.isDirectory()) this.handOver(join(folder, entry.name));
      else lchownSync(join(folder, entry.name), NOBODY, NOBODY);
    }
  }

  /** Starts any command in the project, ungoverned. */
  spawn(argv: string[], options: SpawnOptions = {}): Running {
    return new Running(argv, this.#spawnOptions(options));
  }

  /** Runs shell text, ungoverned, and returns its stdout. A failure throws. */
  async shell(script: string, options: SpawnOptions = {}): Promise<string> {
    return (await mustRun(["bash", "-ec", script], this.#spawnOptions(options))).stdout;
  }

  /** Runs the binary with exactly these arguments. */
  actplane(args: string[], options?: SpawnOptions): Promise<Outcome> {
    return this.spawn([BINARY, ...args], options).finished;
  }

  /** Starts `actplane exec` on the engine under test. */
  start(command: string[], options: ExecOptions = {}): { running: Running; finished: Promise<RunOutcome> } {
    const logFile = `${this.top}/run-${++this.#runs}.jsonl`;
    const flags = ["--engine", ENGINE, "--log", logFile, ...(options.flags ?? [])];
    const running = this.spawn([BINARY, "exec", ...flags, "--", ...command], options);
    return { running, finished: running.finished.then((outcome) => ({ ...outcome, ...readLog(logFile) })) };
  }

  exec(command: string[], options?: ExecOptions): Promise<RunOutcome> {
    return this.start(command, options).finished;
  }

  /** Runs bash text under the policy, with the functions of steps.sh. Throws unless every step went as it says. */
  async steps(script: string, options?: ExecOptions): Promise<RunOutcome> {
    const file = `${this.top}/steps-${this.#runs}.sh`;
    await Bun.write(file, stepsScript(script));
    const stopServing = /\boutside\b/.test(script) ? await this.#serveOutside() : undefined;
    const outcome = await this.exec(["bash", file], options);
    return checkSteps(outcome, (await stopServing?.()) ?? "");
  }

  #spawnOptions(options: SpawnOptions): SpawnOptions {
    const cwd = this.path(options.cwd ?? ".");
    return { ordinaryUser: this.ordinaryUser, ...options, cwd, env: { ...this.env, ...options.env } };
  }

  /** Answers the `outside` step until the returned function is called, which gives what it printed. */
  async #serveOutside(): Promise<() => Promise<string>> {
    await this.shell('cd "$TOP"; [ -p outside.request ] || mkfifo outside.request outside.reply');
    const server = this.spawn(["bash", "-c", OUTSIDE_SERVER]);
    return async () => {
      process.kill(-server.child.pid, "SIGKILL");
      return (await server.finished).output;
    };
  }
}

const OUTSIDE_SERVER = `
  while request=$(<"$TOP/outside.request"); do
    bash -ec "$request" && reply=ok || reply=failed
    echo $reply >"$TOP/outside.reply"
  done`;

function folderOutsideTmp(): string {
  if (!/^(\/var)?\/tmp(\/|$)/.test(tmpdir())) return tmpdir();
  return IS_ROOT ? "/srv" : homedir();
}

export async function createProject(options: ProjectOptions = {}): Promise<Project> {
  const top = temporaryFolder(options.outsideTmp ? folderOutsideTmp() : undefined);
  cpSync(await templateFolder(), top, { recursive: true });
  symlinkSync(BINARY, `${top}/bin/actplane`);
  writeFiles(`${top}/bin`, options.programs ?? {});
  const project = new Project(top, options.ordinaryUser ?? ENGINE === "seccomp", options.env);
  const policy = options.policy?.replaceAll("$TOP", top);
  project.write({ ...(policy === undefined ? {} : { "AGENTS.ap": policy }), ...options.files });
  if (options.setup) await project.shell(options.setup);
  return project;
}
