/** What a run did, gathered from its log in one pass. `report --json` prints it as it is. */

import type { ChangedFile, Changes } from "../checkpoints/summary.ts";
import type { LogRecord, RecordOf } from "../feedback/log.ts";
import { type Denial, Denials, type PolicyLine } from "./denials.ts";

const FORMAT_VERSION = 1;
const MOST_EVENTS = 5000;
/** Words of an installing command that name no package. */
const NO_PACKAGE = /^(-.*|install|i|ci|add|get|sync|update|upgrade|pip|tool|mod|tidy|download|require|global)$/;

export interface CommandResult {
  command: string;
  runs: number;
  failures: number;
  /** Of the last time. -1 stands for a signal. */
  status: number;
}

export interface TimelineEvent {
  timeMs: number;
  kind: "run" | "commit" | "push" | "check" | "install" | "host" | "denial" | "person" | "checkpoint";
  text: string;
  failed?: boolean;
}

export interface RunReport {
  v: number;
  run: string;
  root: string;
  command: string[];
  engine: string;
  version?: string;
  audit: boolean;
  started: string;
  /** Absent while the run is live, and if its supervisor was killed. */
  ended?: string;
  status?: number;
  live: boolean;
  /** `checks` are those that ran since the commit before, as each last ended. */
  commits: { id: string; subject: string; checks: { command: string; passed: boolean }[] }[];
  pushes: CommandResult[];
  /** The remotes' branches that now hold what was here. */
  pushed: { ref: string; id: string }[];
  checks: CommandResult[];
  files: ChangedFile[];
  counts?: Changes["counts"];
  hosts: string[];
  /** With no `packages`, the command installed what the project lists. */
  installs: (CommandResult & { packages: string[] })[];
  denials: Denial[];
  unmet: string[];
  allow: PolicyLine[];
  /** What the record of the run lacks. */
  warnings: string[];
  timeline: TimelineEvent[];
}

type CommandRecord = RecordOf<"command">;

function resultsOf(records: CommandRecord[]): CommandResult[] {
  return [...Map.groupBy(records, ({ command }) => command)].map(([command, all]) => ({
    command,
    runs: all.length,
    failures: all.filter(({ status }) => status !== 0).length,
    status: all.at(-1)?.status ?? 0,
  }));
}

/** Records are in the order of events, and their times a little late. So a commit is placed at git's own record. */
function commitsWithChecks({ commits }: Changes, commands: CommandRecord[]): RunReport["commits"] {
  const times = commands.map(({ time }) => Date.parse(time));
  let from = 0;
  return commits.map(({ id, subject, timeMs }) => {
    const later = (index: number): boolean => index >= from && (times[index] ?? 0) >= Math.floor(timeMs);
    const byGit = commands.findIndex(({ kind, status }, index) => later(index) && kind === "commit" && status === 0);
    const next = byGit >= 0 ? byGit : commands.findIndex((_, index) => later(index));
    const to = next >= 0 ? next : commands.length;
    const checks = resultsOf(commands.slice(from, to).filter(({ kind }) => kind === "check"));
    from = Math.max(from, to);
    return { id, subject, checks: checks.map(({ command, status }) => ({ command, passed: status === 0 })) };
  });
}

/** A fetch moves a remote's branch too, but seldom to a commit that the run made. */
function pushedRefs({ refs, commits }: Changes, pushes: CommandRecord[]): RunReport["pushed"] {
  const own = new Set(commits.map(({ id }) => id));
  const named = (ref: string): boolean =>
    pushes.some(({ command, status }) => status === 0 && command.includes(ref.slice(ref.indexOf("/") + 1)));
  return refs.flatMap(({ name, after = "" }) => {
    const ref = /^refs\/remotes\/(.+)/.exec(name)?.[1];
    return ref && after && !after.startsWith("ref: ") && (own.has(after) || named(ref)) ? { ref, id: after } : [];
  });
}

function eventOf(record: LogRecord): Omit<TimelineEvent, "timeMs"> | undefined {
  switch (record.type) {
    case "start":
      return { kind: "run", text: "started" };
    case "end":
      return { kind: "run", text: `ended with status ${record.status}`, failed: record.status !== 0 };
    case "command":
      if (record.kind === "commit" || record.kind === "retry") return undefined;
      return { kind: record.kind, text: record.command, failed: record.status !== 0 };
    case "host":
      return { kind: "host", text: record.host };
    case "checkpoint":
      return { kind: "checkpoint", text: `${record.number}${record.command ? `, before ${record.command}` : ""}` };
    case "approval":
      return { kind: "person", text: `approved ${record.what ?? record.rule}` };
    case "decline":
      return { kind: "person", text: `refused ${record.what}` };
    case "clear":
      return { kind: "person", text: `cleared ${record.label}` };
    default:
      return undefined;
  }
}

export class ReportBuilder {
  private start?: RecordOf<"start">;
  private end?: RecordOf<"end">;
  private readonly commands: CommandRecord[] = [];
  private readonly hosts: RecordOf<"host">[] = [];
  private readonly events: TimelineEvent[] = [];
  private readonly denials = new Denials();
  private missing = 0;

  add(record: LogRecord): void {
    if (record.type === "violation") this.denials.add(record);
    else if (record.type === "start") this.start = record;
    else if (record.type === "end") this.end = record;
    else if (record.type === "command") this.commands.push(record);
    else if (record.type === "host") this.hosts.push(record);
    else if (record.type === "approval") this.denials.approvals.push(record);
    else if (record.type === "lost" || record.type === "unlogged") this.missing += record.count;
    const event = this.events.length < MOST_EVENTS || record.type === "end" ? eventOf(record) : undefined;
    if (event) this.events.push({ ...event, timeMs: Date.parse(record.time) });
  }

  get hasEnded(): boolean {
    return this.end !== undefined;
  }

  /** `changes` stands in for those of an end that the log does not have. Undefined if it has no start either. */
  build(live: boolean, changes = this.end?.changes): RunReport | undefined {
    const { start, end, commands, hosts } = this;
    if (!start) return undefined;
    const { check = [], push = [], install = [] } = Object.groupBy(commands, ({ kind }) => kind);
    const packagesOf = (command: string): string[] =>
      command.split(" ").filter((word, index) => index > 0 && !NO_PACKAGE.test(word));
    const denials = this.denials.list(start.root, {
      commands,
      hosts,
      changes,
      isRecorded: start.version !== undefined,
    });
    const { run, root, command, engine, version, audit, time: started } = start;
    return {
      ...{ v: FORMAT_VERSION, run, root, command, engine, version, audit, started },
      ...{ ended: end?.time, status: end?.status, live },
      commits: changes ? commitsWithChecks(changes, commands) : [],
      pushes: resultsOf(push),
      pushed: changes ? pushedRefs(changes, push) : [],
      checks: resultsOf(check),
      files: changes?.files ?? [],
      counts: changes?.counts,
      hosts: hosts.map(({ host }) => host),
      installs: resultsOf(install).map((result) => ({ ...result, packages: packagesOf(result.command) })),
      denials,
      unmet: end?.unmet ?? this.denials.unmetAtEnd(end),
      allow: this.denials.policyLines(denials),
      warnings: this.warnings(start),
      timeline: this.timeline(denials, changes),
    };
  }

  private warnings(start: RecordOf<"start">): string[] {
    return [
      ...(start.version ? [] : ["this run's version of actplane recorded only violations"]),
      ...(start.warnings ?? []),
      ...(this.end?.warnings ?? []),
      ...(this.missing ? [`${this.missing} records are missing from the log`] : []),
      ...this.denials.warnings(),
    ];
  }

  private timeline(denials: Denial[], changes: Changes | undefined): TimelineEvent[] {
    const commits = (changes?.commits ?? []).map(({ id, subject, timeMs }): TimelineEvent => {
      return { timeMs, kind: "commit", text: `${id.slice(0, 7)} ${subject}` };
    });
    const denied = denials.slice(0, MOST_EVENTS).map(({ first, what, rule, effect }): TimelineEvent => {
      return { timeMs: Date.parse(first), kind: "denial", text: `${what} (${rule})`, failed: effect !== "notify" };
    });
    return [...this.events, ...commits, ...denied].sort((a, b) => a.timeMs - b.timeMs);
  }
}
