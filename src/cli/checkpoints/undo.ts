import { entryAt } from "../../checkpoints/compare.ts";
import { checkpointPhrase, describeLeft, describeSteps, leftBy, occasionPhrase } from "../../checkpoints/describe.ts";
import { isEmpty, Redo, type Restoration, type RestorePlan, Undo } from "../../checkpoints/restoration.ts";
import type { Checkpoint, Store } from "../../checkpoints/store.ts";
import { callersState } from "../../control/outside.ts";
import { toBytes } from "../../evaluate/operation.ts";
import { CarriedFile } from "../../run/carried/file.ts";
import { tryLockFolder } from "../../system/flock.ts";
import { isTerminal } from "../../system/terminal.ts";
import { dayAndTime, showBytes, table } from "../../text/display.ts";
import { Refusal } from "../../text/refusal.ts";
import { type OptionValue, oneOf, type RunFlag } from "../arguments.ts";
import { type Chosen, chooseCheckpoint, choosePaths, chooseRun } from "./choose.ts";

type Flags = RunFlag & { to: OptionValue; yes?: boolean; list?: boolean; "--"?: string[] };

function lock(store: Store): void {
  if (tryLockFolder(store.path) === undefined) throw new Refusal("another undo or redo is at work in this project");
}

/** A copy of a secret that comes back is as secret as it was. */
function relabel(root: string, { subject, timeMs }: Checkpoint, { files }: RestorePlan): void {
  const [from, prefix] = [toBytes(subject.top), `${toBytes(root)}/`];
  const paths = files.steps.flatMap(({ path, after }) => (after?.kind === "file" ? `${from}/${path}` : []));
  const inProject = paths.filter((path) => path.startsWith(prefix)).map((path) => path.slice(prefix.length));
  new CarriedFile(callersState(), root).relabel(inProject, timeMs);
}

/** Shows the plan, asks, and carries it out. The status is 1 if something that was to go back is left. */
async function restore(
  restoration: Restoration,
  root: string,
  title: string,
  yes: boolean,
  after: string,
): Promise<number> {
  let plan = await restoration.plan();
  const steps = describeSteps(restoration.store, plan);
  const left = describeLeft(leftBy(plan));
  console.log(isEmpty(plan) ? `Nothing to do for ${checkpointPhrase(restoration.target)}.` : `${title}\n${steps}`);
  if (left) console.log(`Left as it is:\n${left}`);
  if (!isEmpty(plan) && !yes) {
    if (!isTerminal(0)) throw new Refusal("nothing was changed, as there is no terminal to ask on", "Give --yes.");
    if (!confirm("Go ahead?")) return 1;
    // Files may have been saved while the question stood.
    plan = await restoration.plan();
    const leftNow = describeLeft(leftBy(plan));
    if (leftNow && leftNow !== left) console.log(`Left as it is:\n${leftNow}`);
  }
  relabel(root, restoration.target, plan);
  const failed = await restoration.carryOut(plan);
  if (failed.length) console.log(`Failed:\n${describeLeft(failed)}`);
  if (!isEmpty(plan)) console.log(`${failed.length ? "The rest is done" : "Done"}. ${after}`);
  return [...failed, ...leftBy(plan)].some(({ matters }) => matters) ? 1 : 0;
}

function list({ store }: Chosen): void {
  const rows = store
    .checkpoints()
    .map((each) => [String(each.number), each.run, dayAndTime(each.timeMs), occasionPhrase(each)]);
  console.log(table([["CHECKPOINT", "RUN", "TIME", "TAKEN"], ...rows]));
}

export async function undo(names: string[], flags: Flags): Promise<number | undefined> {
  const chosen = chooseRun("undo", flags);
  if (flags.list) return void list(chosen);
  const { store, record, checkpoints, atRest } = chosen;
  const target = chooseCheckpoint(chosen, oneOf("to", flags.to));
  const paths = choosePaths([...names, ...(flags["--"] ?? [])], target);
  const known = [target, ...checkpoints];
  const stray = paths.find((path) => path && !known.some(({ files }) => entryAt(store, files, path)));
  const ended = checkpoints.some(({ occasion }) => occasion === "end");
  if (stray && ended) throw new Refusal(`no checkpoint of run ${record.id} has ${showBytes(stray)}`);
  lock(store);
  if (!ended)
    console.log(`Run ${record.id} ${atRest ? "was killed" : "is live"}, so every change until now counts as its own.`);
  const title = `Undoing run ${record.id}, back to ${checkpointPhrase(target)}:`;
  const restoration = new Undo({ store, target, paths, atRest }, record.id);
  return restore(restoration, record.root, title, flags.yes === true, "`actplane redo` takes this back.");
}

export async function redo(flags: RunFlag & { yes?: boolean }): Promise<number> {
  const { store, record, atRest } = chooseRun("redo", flags);
  lock(store);
  const restoration = Redo.ofLatest(store, atRest);
  if (!restoration) throw new Refusal("there is no undo to take back in this project");
  const title = `Taking back the undo of run ${restoration.target.run}:`;
  return restore(restoration, record.root, title, flags.yes === true, "`actplane undo` goes back again.");
}
