import type { Actor } from "../../engine/engine.ts";
import { type Bytes, type Firing, fromBytes } from "../../evaluate/operation.ts";
import { attemptPhrase, commandText, hostOf, targetText } from "../../feedback/phrases.ts";
import { readLink, readStat, readStrings } from "../../system/proc.ts";
import { SHELLS } from "../../system/process-tree.ts";

/** Operations that a command makes many of, under names that may differ from one try to the next. */
const PARTS_OF_COMMAND = ["read", "write", "create", "unlink", "connect", "recv"];
/** What agents call a file while they write it, as in src/compile/compile.ts. */
const DRAFT = /\.tmp\.\w+\.[0-9a-f]{12}$|\.([0-9a-f-]{24})?[0-9a-f]{12}\.tmp$/;

/** One operation that needs an approval, in the terms in which a person gives one. */
export interface OperationToApprove {
  /** The operation in words. */
  what: string;
  /** Equal for the same file, host or refs. An exec has none. */
  object?: Bytes;
  /** Deleting a file is not what was approved when writing it was. */
  deletes: boolean;
  isDraft: boolean;
  /** The command line and folder of the process, if they say what it does. A shell's do not. */
  command?: { key: Bytes; text: string; folder: string };
}

/** A program that sets its own title, as npm does, leaves empty words where its arguments were. */
const saysWhatItDoes = ([, ...words]: Bytes[]): boolean =>
  !words.includes("-") && words.at(-1) !== "" && words.some((word) => !word.startsWith("-"));

export const commandKey = (cwd: Bytes, line: Bytes): Bytes => `${cwd}\0${line}`;

/** The actor must still be waiting for its verdict. */
export function operationToApprove(
  { pid, harness }: Actor,
  { op, target }: Pick<Firing, "op" | "target">,
  root: string,
): OperationToApprove {
  const cwd = readLink(`/proc/${pid}/cwd`);
  const commandOf = (line: Bytes) => ({
    key: commandKey(cwd ?? "", line),
    text: commandText(targetText("exec", line)),
    folder: fromBytes(cwd ?? ""),
  });
  if (op === "exec") {
    const command = commandOf(target);
    return { what: `\`${command.text}\``, deletes: false, isDraft: false, command };
  }
  const argv = readStrings(pid, "cmdline") ?? [];
  const isShell = SHELLS.includes(readStat(pid)?.name ?? "");
  const isCommand = PARTS_OF_COMMAND.includes(op) && !harness && !isShell && saysWhatItDoes(argv);
  const isDraft = harness && DRAFT.test(target);
  const object = op === "connect" || op === "recv" ? hostOf(target) : isDraft ? target.replace(DRAFT, "") : target;
  return {
    what: attemptPhrase(isDraft ? "write" : op, object, root),
    object,
    deletes: op === "unlink" && !isDraft,
    isDraft,
    command: isCommand ? commandOf(argv.join("\0")) : undefined,
  };
}

/** A name whose lookup was approved stands for each of its ports. */
export const isSameObject = (approved: OperationToApprove, { object }: OperationToApprove): boolean =>
  object !== undefined &&
  (approved.object === object || (!object.startsWith("/") && approved.object === object.replace(/:\d+$/, "")));

export const isSameOperation = (approved: OperationToApprove, operation: OperationToApprove): boolean =>
  (approved.command !== undefined && approved.command.key === operation.command?.key) ||
  (isSameObject(approved, operation) && approved.deletes === operation.deletes);

/** All that an approval of the operation lets through. It is never cut short. */
export function describeOperation({ what, object, command }: OperationToApprove, root: string): string {
  if (!command) return what;
  const where = command.folder === root ? "" : ` in ${command.folder}`;
  return `\`${command.text}\`${where}${object === undefined ? "" : `, which was stopped at ${what}`}`;
}
