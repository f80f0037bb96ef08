import { clock, escapeLine, escapeLines, plural, showCommand } from "../text/display.ts";
import type { LogRecord, Violation } from "./log.ts";

export const NO_VIOLATION = "No rule has fired in this run.";

/** A violation in full, for `why`. */
export function describeViolation(record: LogRecord & Violation): string {
  const { reason, time, pid, program, domain, op, target } = record;
  const details = [
    `when: ${clock(Date.parse(time))}, by process ${pid}${program && ` (${program})`} in domain ${domain}`,
    ...(target ? [`${op}: ${target}`] : []),
  ];
  return [escapeLines(reason), ...details.map(escapeLine)].join("\n  ");
}

function summarise(record: LogRecord): string {
  switch (record.type) {
    case "violation": {
      const effect = record.denied || record.effect === "notify" ? record.effect : `would ${record.effect}`;
      const times = record.count ? `, ${record.count} times` : "";
      return `${effect} ${record.rule}: ${record.op} ${record.target} (${record.program || "process"} ${record.pid}, domain ${record.domain}${times})`;
    }
    case "start":
      return `start ${showCommand(record.command)} in ${record.root} (run ${record.run}, ${record.engine} engine)`;
    case "checkpoint":
      return `checkpoint ${record.number}${record.command ? ` before ${record.command}` : ""}`;
    case "layer":
      return `${record.action} in domain ${record.domain}: ${record.rules.join(", ") || "no rules"}`;
    case "approval":
      return `approve ${record.rule} ${record.forMs ? `for ${record.forMs / 1000} s` : "once"}${record.what ? `: ${record.what}` : ""}`;
    case "decline":
      return `refuse ${record.rule}: ${record.what}`;
    case "command":
      return `${record.kind} ended with status ${record.status}: ${record.command}`;
    case "host":
      return `connect ${record.host}`;
    case "clear":
      return `clear ${record.label}`;
    case "refusal":
      return `refused ${record.request}: ${record.cause.split("\n", 1)[0]}`;
    case "lost":
      return `lost ${plural(record.count, "report")}`;
    case "unlogged":
      return `${plural(record.count, "record")} could not be written here`;
    case "end":
      return `end with status ${record.status} after ${plural(record.violations, "violation")}`;
    default:
      return JSON.stringify(record);
  }
}

/** A record on one line, for `log`. */
export const describeRecord = (record: LogRecord): string =>
  escapeLine(`${clock(Date.parse(record.time))} ${summarise(record)}`);
