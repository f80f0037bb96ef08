import { type Exec, type FileRef, fromBytes, type Operation } from "../../src/evaluate/operation.ts";
import type { Clause, Pattern } from "../../src/policy/policy.ts";
import { type CommandStance, type Demands, matchesCommand } from "./commands.ts";
import { matchesPeer, type Peer } from "./endpoints.ts";
import { covers, matchesPath } from "./paths.ts";

/** One event that an operation amounts to. A rename is several. */
export type Act = (
  | { op: "exec"; exec: Exec }
  | { op: "read" | "write" | "create" | "unlink"; path: string }
  | { op: "connect" | "recv"; peer: Peer }
  | { op: "finish" }
) & {
  /** For what moves: the same event under the other name. It counts only where that one would not. */
  otherwise?: Act;
};

/** All that can lie beneath a folder, as far as the patterns of these tests can tell paths apart. */
const NAMES = ["a", "b", "other", "x.go", "x.md"];
const BENEATH = NAMES.flatMap((one) => [`/${one}`, ...NAMES.map((two) => `/${one}/${two}`)]);

type FileAct = Extract<Act, { path: string }>;

function acts({ path }: FileRef, ...ops: (FileAct["op"] | false)[]): Act[] {
  return path === undefined ? [] : ops.flatMap((op) => (op ? [{ op, path: fromBytes(path) }] : []));
}

function moved(from: FileRef, to: FileRef, leaves: boolean, arrives: boolean): Act[] {
  const [old, next] = [fromBytes(from.path ?? ""), fromBytes(to.path ?? "")];
  const changed = (op: FileAct["op"], path: string, other: string): Act => ({
    op,
    path,
    otherwise: { op, path: other },
  });
  const names = [...acts(from, "write", leaves && "unlink"), ...acts(to, "write", arrives && "create")];
  if (!from.folder) return [changed("read", old, next), ...names];
  return names.concat(
    BENEATH.flatMap((rest) => [
      ...(["read", "write", "unlink"] as const).map((op) => changed(op, old + rest, next + rest)),
      ...(["write", "create"] as const).map((op) => changed(op, next + rest, old + rest)),
    ]),
  );
}

/** `made` are the files that the process itself created: renaming one onto another file only saves that file. */
export function actsOf(operation: Operation, peer?: Peer, made: string[] = []): Act[] {
  switch (operation.op) {
    case "open": {
      const { file, read, write, create } = operation;
      return acts(file, read && "read", (write || create) && "write", create && "create");
    }
    case "held":
    case "change":
      return acts(operation.file, "write");
    case "create":
    case "unlink":
      return acts(operation.file, "write", operation.op);
    case "link":
      return moved(operation.from, operation.to, false, true);
    case "rename": {
      const { from, to, replaces, exchange } = operation;
      return exchange
        ? [...moved(from, to, false, false), ...moved(to, from, false, false)]
        : moved(from, to, !(replaces && made.includes(from.id ?? "")), !replaces);
    }
    case "exec":
      return [{ op: "exec", exec: operation }];
    case "network":
      return (["connect", "recv"] as const).filter((op) => operation[op]).map((op) => ({ op, peer: peer as Peer }));
    case "finish":
      return [{ op: "finish" }];
  }
}

export function isTarget(pattern: Pattern, act: Act, stance: CommandStance): boolean {
  if ("path" in act) return matchesPath(pattern, act.path, stance);
  if ("peer" in act) return matchesPeer(pattern, act.peer, stance);
  const command = { program: pattern, args: [], without: [], with: [], in: [] };
  return act.op === "exec" && matchesCommand(command, act.exec, stance, { makers: ["outside", "installed"] });
}

export function isEvent(event: Clause["event"], act: Act, stance: CommandStance, demands?: Demands): boolean {
  // A tool call or a request is no operation of a process, so no engine sees one.
  if (event.op === "tool" || event.op === "request") return false;
  if (event.op === "exec") return act.op === "exec" && matchesCommand(event.command, act.exec, stance, demands);
  if (event.op === "open" ? act.op !== "read" && act.op !== "write" : event.op !== act.op) return false;
  return !("patterns" in event) || covers(event.patterns, stance, (pattern, each) => isTarget(pattern, act, each));
}

/** Whether an act counts for `test`. What merely moved is never sure enough to relax a rule. */
export function counts(act: Act, restricts: boolean, test: (act: Act) => boolean): boolean {
  return test(act) && !(act.otherwise && (!restricts || test(act.otherwise)));
}
