import { fchmodSync, fstatSync, ftruncateSync, openSync, writeSync } from "node:fs";
import type { Occasion } from "../checkpoints/store.ts";
import type { Changes } from "../checkpoints/summary.ts";
import type { CommandKind } from "../compile/topics.ts";
import type { Attempt } from "../evaluate/operation.ts";
import type { Effect } from "../policy/policy.ts";
import { causeOf } from "../project/files.ts";
import { safeJson } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import type { Allowance } from "./allowance.ts";

const FORMAT_VERSION = 1;

export interface Violation {
  rule: string;
  effect: Effect;
  /** False for `notify` and under `--audit`. */
  denied: boolean;
  op: Attempt;
  target: string;
  pid: number;
  program: string;
  domain: number;
  reason: string;
  allow?: Allowance;
  /** Set when the record stands for this many violations, of which it shows the last. */
  count?: number;
}

interface Start {
  engine: string;
  root: string;
  command: string[];
  policies: string[];
  audit: boolean;
  /** Logs of 0.2.0 have none of these. */
  version?: string;
  /** The SHA-256 of each text that the rules were read from, by its name. */
  digests?: Record<string, string>;
  checkpoint?: number;
  /** What the checkpoint lacks. */
  warnings?: string[];
}

interface End {
  status: number;
  violations: number;
  lost: number;
  unlogged: number;
  /** The `finish` rules that still fired. Logs of 0.2.0 have none of these. */
  unmet?: string[];
  changes?: Changes;
  warnings?: string[];
}

type LogEntry =
  | ({ type: "violation" } & Violation)
  | ({ type: "start" } & Start)
  | { type: "checkpoint"; number: number; occasion: Occasion; command?: string }
  | { type: "layer"; action: "enter" | "add" | "remove" | "reload" | "worktree"; domain: number; rules: string[] }
  | { type: "command"; kind: CommandKind; command: string; status: number }
  | { type: "host"; host: string }
  | { type: "approval"; rule: string; forMs?: number; what?: string }
  | { type: "decline"; rule: string; what: string }
  | { type: "clear"; label: string }
  | { type: "refusal"; request: string; cause: string; pid?: number }
  | { type: "lost" | "unlogged"; count: number }
  | ({ type: "end" } & End);

interface Stamp {
  v: number;
  time: string;
  run: string;
}

export type LogRecord = Stamp & LogEntry;
/** The fields, at any depth, that quote a command or a commit. Those of a violation come without secrets. */
const QUOTING = ["command", "what", "subject", "cause"];

export type RecordOf<Type extends LogEntry["type"]> = Extract<LogRecord, { type: Type }>;

/** A run's log. Each record is one write, so it is there as soon as the operation has its answer. */
export class Log {
  /** Records that the disk had no room for. */
  unlogged = 0;
  /** Those of them since the last record that was written. */
  private gap = 0;
  /** The first record, if the disk had no room for it. It is tried again, since a reader finds the run by it. */
  private start?: LogRecord;
  private failed = false;
  private readonly isFile: boolean;
  private readonly fd: number;

  constructor(
    readonly path: string,
    private readonly run: string,
    private readonly onFirstFailure: (error: Error) => void,
    private readonly redact = (text: string): string => text,
  ) {
    try {
      this.fd = openSync(path, "a", 0o600);
      const stat = fstatSync(this.fd);
      this.isFile = stat.isFile();
      if (this.isFile && stat.mode & 0o077 && stat.uid === process.geteuid?.()) fchmodSync(this.fd, 0o600);
    } catch (error) {
      throw new Refusal(`cannot open the log ${path}: ${causeOf(error)}`, "Name another file with --log.");
    }
  }

  /** The records that are not in the file, with a first one that is still waiting. */
  get missing(): number {
    return this.unlogged + (this.start ? 1 : 0);
  }

  write<Entry extends LogEntry>(entry: Entry): Stamp & Entry {
    const record = this.stamp(entry.type === "violation" ? entry : (this.redacted(entry) as Entry));
    this.store(record);
    return record;
  }

  private redacted(value: unknown, isQuoted = false): unknown {
    if (typeof value === "string") return isQuoted ? this.redact(value) : value;
    if (Array.isArray(value)) return value.map((each) => this.redacted(each, isQuoted));
    if (typeof value !== "object" || !value) return value;
    const fields = Object.entries(value).map(([key, each]) => [key, this.redacted(each, QUOTING.includes(key))]);
    return Object.fromEntries(fields);
  }

  private store(record: LogRecord): void {
    if (record.type === "start") this.start = record;
    const gap = this.gap ? this.stamp({ type: "unlogged", count: this.gap }) : undefined;
    try {
      this.append([...new Set([this.start, gap, record])].filter((each) => each !== undefined));
      this.start = undefined;
      this.gap = 0;
    } catch (error) {
      if (!this.failed) this.onFirstFailure(error as Error);
      this.failed = true;
      if (record === this.start) return;
      this.gap++;
      this.unlogged++;
    }
  }

  private stamp<Entry extends LogEntry>(entry: Entry): Stamp & Entry {
    return { v: FORMAT_VERSION, time: new Date().toISOString(), run: this.run, ...entry };
  }

  private append(records: LogRecord[]): void {
    const lines = Buffer.from(records.map((record) => `${safeJson(record)}\n`).join(""));
    let written = 0;
    try {
      while (written < lines.length) written += writeSync(this.fd, lines, written);
    } catch (error) {
      // Half a line would spoil the next record too.
      if (written && this.isFile) ftruncateSync(this.fd, fstatSync(this.fd).size - written);
      throw error;
    }
  }
}
