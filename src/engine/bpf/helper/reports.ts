import { CLAUSE, PROCESS } from "../../../compile/layout.ts";
import { ATTEMPTS, type Attempt, type Bytes, type Firing } from "../../../evaluate/operation.ts";
import type { Snapshot } from "../../../evaluate/snapshot.ts";
import { LIMITS } from "../../../policy/limits.ts";
import type { ValueOf } from "../../../system/struct.ts";
import type { Actor } from "../../engine.ts";
import type { EngineEvent } from "../../protocol.ts";
import { UNRUNNABLE } from "../../unrunnable.ts";
import { FAULT, FIRING, MAX, REPORT, REPORT_KIND, RULING } from "../abi.ts";
import type { StateReader } from "./snapshot.ts";

const FAULT_CAUSES: Record<number, string> = {
  [FAULT.busy]: "too many operations were being judged at once",
  [FAULT.full]: "the kernel engine has no room for more of this run's labels or processes",
  [FAULT.pathTooLong]: `the path is longer than ${LIMITS.pathBytes} bytes`,
  [FAULT.unreadable]: "its arguments or its path could not be read",
  [FAULT.tables]: "the rules changed while it was being judged",
  [FAULT.layers]: `a process can be under at most ${LIMITS.layers} layers`,
  [FAULT.spent]: "another process used the approval first",
  [FAULT.commandTooLong]: `a rule must look at its arguments and environment, which exceed ${MAX.commandBytes} bytes`,
  [FAULT.unasked]:
    "a rule must see its arguments beforehand, but they changed as it started or came from a 32-bit program",
  [FAULT.foreignSocket]: "its socket was made outside the run, and so cannot be led to the relay",
  [FAULT.snap]: UNRUNNABLE.snap,
  [FAULT.stalled]: "it had to wait for the supervisor, which a request through io_uring cannot do for long",
};

/** A guard's report names no object. */
const GUARDED: Partial<Record<Attempt, Bytes>> = {
  signal: "the supervisor",
  trace: "a process outside the domain",
  mount: "an overlay",
  tamper: "the kernel engine",
};

const EFFECTS = { [CLAUSE.notify]: "notify", [CLAUSE.block]: "block", [CLAUSE.kill]: "kill" } as const;

export function targetsOf(record: Buffer): Bytes[] {
  if (record.length < RULING.offsets.targets) return ["", ""];
  const [first, second] = RULING.get(record, 0, "lengths");
  const text = record.toString("latin1", RULING.offsets.targets);
  return [text.slice(0, first), text.slice(first, first + second)];
}

function firingsOf(record: Buffer, reader: StateReader): Firing[] {
  const targets = targetsOf(record);
  return Array.from({ length: RULING.get(record, 0, "count") }, (_, at) => {
    const { layer, clause, detail } = FIRING.decode(record, RULING.offsets.firings + at * FIRING.size);
    const op = ATTEMPTS[(detail >> 8) & 0xff];
    const effect = EFFECTS[(detail & CLAUSE.effectMask) as keyof typeof EFFECTS];
    const target = reader.target(op, targets[(detail >> 16) & 1]);
    return { layer, clause, effect, denies: Boolean(detail & CLAUSE.denies), op, target };
  });
}

export function actorOf({ pid, session, domain, flags, program }: ValueOf<typeof REPORT>): Actor {
  return { pid, session, domain, harness: Boolean(flags & PROCESS.harness), program };
}

/** The actor's state, with the labels that the operation would bring. */
export function snapshotOf(record: Buffer, reader: StateReader): Snapshot {
  const { tgid, flags } = REPORT.decode(record);
  const stack = RULING.get(record, 0, "layers").slice(0, RULING.get(record, 0, "depth"));
  return reader.snapshot(tgid, stack, flags, RULING.get(record, 0, "labels"));
}

/** Turns a record of the run's ring into what the launcher hears. */
export function decodeReport(record: Buffer, reader: StateReader): EngineEvent {
  const head = REPORT.decode(record);
  const { kind, code, request, kills } = head;
  const actor = actorOf(head);
  const op = ATTEMPTS[head.op];
  switch (kind) {
    case REPORT_KIND.request:
      return ["onRequest", { id: request, actor, fd: code }];
    case REPORT_KIND.sync:
      return ["onWorktree"];
    case REPORT_KIND.guard:
      return ["onReport", { kind: "guard", actor, op, target: GUARDED[op] ?? "" }];
    case REPORT_KIND.fault: {
      const [raw] = targetsOf(record);
      const cause = FAULT_CAUSES[code] ?? `fault ${code}`;
      return ["onReport", { kind: "fault", actor, op, target: raw && reader.target(op, raw), cause }];
    }
    default: {
      const [firings, snapshot] = [firingsOf(record, reader), snapshotOf(record, reader)];
      return ["onReport", { kind: "rules", actor, firings, snapshot, kills: kills !== 0 }];
    }
  }
}
