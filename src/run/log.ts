import { fchmodSync, fstatSync, ftruncateSync, openSync, writeSync } from "node:fs";
import type { Attempt } from "../evaluate/operation.ts";
import { safeJson } from "../feedback/text.ts";
import type { Effect } from "../policy/policy.ts";
import { Refusal } from "./refusal.ts";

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
  /** Set when the record stands for this many violations, of which it shows the last. */
  count?: number;
}

export type LogEntry =
  | ({ type: "violation" } & Violation)
  | { type: "start"; run: string; engine: string; root: string; command: string[]; policies: string[]; audit: boolean }
  | { type: "layer"; action: "enter" | "add" | "remove" | "reload" | "worktree"; domain: number; rules: string[] }
  | { type: "approval"; rule: string; forMs?: number }
  | { type: "clear"; label: string }
  | { type: "refusal"; request: string; cause: string; pid?: number }
  | { type: "lost"; count: number }
  | { type: "end"; status: number; violations: number; lost: number; unlogged: number };

export type LogRecord = { v: number; time: string } & LogEntry;

/** A run's log. Each record is one write, so it is there as soon as the operation has its answer. */
export class Log {
  /** Records that the disk had no room for. */
  unlogged = 0;
  private readonly isFile: boolean;
  private readonly fd: number;

  constructor(
    readonly path: string,
    private readonly onFirstFailure: (error: Error) => void,
  ) {
    try {
      this.fd = openSync(path, "a", 0o600);
      const stat = fstatSync(this.fd);
      this.isFile = stat.isFile();
      if (this.isFile && stat.mode & 0o077 && stat.uid === process.geteuid?.()) fchmodSync(this.fd, 0o600);
    } catch (error) {
      throw new Refusal(`cannot open the log: ${(error as Error).message}`);
    }
  }

  write(entry: LogEntry): LogRecord {
    const record = { v: FORMAT_VERSION, time: new Date().toISOString(), ...entry };
    const line = Buffer.from(`${safeJson(record)}\n`);
    let written = 0;
    try {
      while (written < line.length) written += writeSync(this.fd, line, written);
    } catch (error) {
      // Half a line would spoil the next record too.
      if (written && this.isFile) ftruncateSync(this.fd, fstatSync(this.fd).size - written);
      if (this.unlogged++ === 0) this.onFirstFailure(error as Error);
    }
    return record;
  }
}
