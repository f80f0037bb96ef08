import { capture } from "../../checkpoints/capture.ts";
import { compare, isChosen, isNotable, verbOf } from "../../checkpoints/compare.ts";
import { checkpointPhrase, showGitFile, showPath, showRefChange } from "../../checkpoints/describe.ts";
import { patchOf } from "../../checkpoints/patch.ts";
import { compareRefs, isLocal, refsOf, sameGitFile } from "../../checkpoints/plan-repository.ts";
import type { Checkpoint, State, Store } from "../../checkpoints/store.ts";
import { isTerminal } from "../../system/terminal.ts";
import { type OptionValue, oneOf, type RunFlag } from "../arguments.ts";
import { print } from "../print.ts";
import { chooseCheckpoint, choosePaths, chooseRun } from "./choose.ts";

type Flags = RunFlag & { from: OptionValue; names?: boolean; "--"?: string[] };

function repositoryLines(store: Store, from: Checkpoint, to: State): string[] {
  const isSame = sameGitFile(store, from.subject);
  const files = compare(store, from.repository?.files, to.repository?.files).filter(
    (change) => isNotable(store, change) && !isSame(change.path, change.before, change.after),
  );
  const refs = compareRefs(refsOf(store, from), refsOf(store, to)).filter(isLocal);
  return [...refs.map(showRefChange), ...files.map((change) => `${verbOf(change)} ${showGitFile(change)}`)];
}

async function painter(): Promise<(line: string) => string> {
  if (!isTerminal(1) || process.env.NO_COLOR) return String;
  const { bold, cyan, green, red } = (await import("picocolors")).default.createColors(true);
  const colours: Record<string, typeof bold> = { d: bold, "@": cyan, "+": green, "-": red };
  return (line) => colours[line.charAt(0)]?.(line) ?? line;
}

export async function diff(names: string[], flags: Flags): Promise<void> {
  const chosen = chooseRun("diff", flags);
  const { store, record, checkpoints, atRest } = chosen;
  const from = chooseCheckpoint(chosen, oneOf("from", flags.from));
  const paths = choosePaths([...names, ...(flags["--"] ?? [])], from);
  const to = checkpoints.find(({ occasion }) => occasion === "end") ?? (await capture(store, from.subject, atRest));
  const changes = compare(store, from.files, to.files).filter(
    (change) => isChosen(change.path, paths) && isNotable(store, change),
  );
  const repository = paths.length ? [] : repositoryLines(store, from, to);
  if (changes.length + repository.length === 0) {
    return console.error(
      `Run ${record.id} changed nothing${paths.length ? " there" : ""} after ${checkpointPhrase(from)}.`,
    );
  }
  // One write, so that a reader who wants only the start does not make a short diff fail.
  let lines = repository.map((line) => `# ${line}`);
  if (flags.names)
    return print([...lines, ...changes.map((each) => `${verbOf(each).padEnd(7)} ${showPath(each)}`)].join("\n"));
  const paint = await painter();
  for await (const batch of patchOf(store, from.subject, changes)) {
    await print(lines.concat(batch.map(paint)).join("\n"));
    lines = [];
  }
  if (lines.length) await print(lines.join("\n"));
}
