import { mkdirSync, readdirSync, readFileSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type { EngineName } from "../engine/engine.ts";
import { causeOf } from "../project/files.ts";
import { isRunning } from "../system/proc.ts";
import { Refusal } from "../text/refusal.ts";

/** Runs that have ended, whose logs are kept. Pruning waits for a batch, so that most launches do none. */
const KEPT_RUNS = 100;
const PRUNE_BATCH = 20;

export interface RunRecord {
  id: string;
  supervisorPid: number;
  /** With the pid, this names the supervisor for good. */
  supervisorStart: number;
  engine: EngineName;
  root: string;
  command: string[];
  started: string;
  log: string;
  /** The project's store of checkpoints. */
  checkpoints?: string;
  /** Set once the run has ended, unless its supervisor was killed. */
  ended?: string;
  status?: number;
}

const STATE_HOME = ".local/state";

const underHome = (folder: string): string => join(process.env.HOME || homedir(), folder, "actplane");

/** actplane's folder in an XDG base folder. A relative value is to be ignored. */
export function xdgFolder(variable: string, fallback: string): string {
  const value = process.env[variable];
  return value && isAbsolute(value) ? join(value, "actplane") : underHome(fallback);
}

export const usualStateFolder = (): string => underHome(STATE_HOME);

/** Ids sort by age, and begin with a letter so that no option parser takes one for a number. */
export const newRunId = (): string => `r${Date.now().toString(36)}${process.pid.toString(36)}`;

export const isLive = (record: RunRecord): boolean => isRunning(record.supervisorPid, record.supervisorStart);

export const unwritable = (folder: string, error: unknown): Refusal =>
  new Refusal(
    `cannot write to the state folder ${folder}: ${causeOf(error)}`,
    "Set XDG_STATE_HOME to a folder that you can write.",
  );

const idsWith = (suffix: string, names: string[]): string[] =>
  names.flatMap((name) => (name.endsWith(suffix) ? name.slice(0, -suffix.length) : [])).sort();

/** The user's state folder: `ID.jsonl` for each log, and under `runs/` each run's record, socket and own folder. */
export class StateFolder {
  readonly runs: string;
  /** Compiled layers. */
  readonly tables: string;
  readonly checkpoints: string;

  constructor(readonly path = xdgFolder("XDG_STATE_HOME", STATE_HOME)) {
    this.runs = join(path, "runs");
    this.tables = join(path, "tables");
    this.checkpoints = join(path, "checkpoints");
  }

  static create(): StateFolder {
    const { path, runs } = new StateFolder();
    try {
      mkdirSync(runs, { recursive: true, mode: 0o700 });
      return new StateFolder(realpathSync(path));
    } catch (error) {
      throw unwritable(path, error);
    }
  }

  logOf(id: string): string {
    return join(this.path, `${id}.jsonl`);
  }

  /** For files that the run may read and not change. */
  folderOf(id: string): string {
    return join(this.runs, id);
  }

  save(record: RunRecord): void {
    const file = `${this.folderOf(record.id)}.json`;
    // The record of a run that has ended replaces one that others may be reading.
    const draft = record.ended ? `${this.folderOf(record.id)}.new` : file;
    writeFileSync(draft, JSON.stringify(record), { mode: 0o600 });
    if (draft !== file) renameSync(draft, file);
  }

  /** Oldest first. */
  records(): RunRecord[] {
    return idsWith(".json", this.names()).flatMap((id) => this.read(id) ?? []);
  }

  live(): RunRecord[] {
    return idsWith(".sock", this.names())
      .flatMap((id) => this.read(id) ?? [])
      .filter(isLive);
  }

  /** Removes what only a live run needs. */
  retire(id: string): void {
    for (const suffix of [".new", ".sock", ""]) rmSync(this.folderOf(id) + suffix, { recursive: true, force: true });
  }

  /** Clears up after supervisors that were killed, and removes the oldest logs. */
  prune(own: string): void {
    const names = this.names();
    const live = new Set([own]);
    for (const id of idsWith(".sock", names)) {
      const record = id === own ? undefined : this.read(id);
      if (record && isLive(record)) live.add(id);
      else if (record) this.retire(id);
    }
    const ended = idsWith(".json", names).filter((id) => !live.has(id));
    if (ended.length < KEPT_RUNS + PRUNE_BATCH) return;
    for (const id of ended.slice(0, -KEPT_RUNS)) {
      for (const file of [this.logOf(id), `${this.folderOf(id)}.json`]) rmSync(file, { force: true });
    }
  }

  private names(): string[] {
    try {
      return readdirSync(this.runs);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return [];
      throw error;
    }
  }

  private read(id: string): RunRecord | undefined {
    try {
      return JSON.parse(readFileSync(`${this.folderOf(id)}.json`, "utf8"));
    } catch {
      // Another launch has just pruned it, or has not finished writing it.
      return undefined;
    }
  }
}
