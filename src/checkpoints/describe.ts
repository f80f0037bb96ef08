/** Checkpoints, their differences and plans, in words. Every name is a run's to choose, and is escaped here. */

import type { Bytes } from "../evaluate/operation.ts";
import type { RefUpdate } from "../git/ref-updates.ts";
import { clock, escapeLine, plural, showBytes, table } from "../text/display.ts";
import { isNotable, type PathChange, verbOf } from "./compare.ts";
import { splitPath } from "./listing.ts";
import type { Left } from "./plan-files.ts";
import type { RestorePlan } from "./restoration.ts";
import type { Checkpoint, Store } from "./store.ts";
import { DRAFT } from "./tree-writer.ts";

const STEPS_SHOWN = 40;
const STEP_WORDS = { added: "bring back", changed: "restore", deleted: "delete" };

export function occasionPhrase({ occasion, command = "" }: Pick<Checkpoint, "occasion" | "command">): string {
  if (occasion === "command") return escapeLine(`before \`${command}\``);
  return { launch: "at launch", turn: "at a turn's end", end: "at the run's end", undo: "before an undo or redo" }[
    occasion
  ];
}

export const checkpointPhrase = (checkpoint: Checkpoint): string =>
  `checkpoint ${checkpoint.number} (${occasionPhrase(checkpoint)}, ${clock(checkpoint.timeMs)})`;

export const showPath = ({ path, before, after }: PathChange): string =>
  showBytes((after ?? before)?.kind === "folder" ? `${path}/` : path);

const REF_KINDS: Record<string, string> = { heads: "branch ", tags: "tag " };

function showRefName(name: Bytes): string {
  return showBytes(name.replace(/^refs\/(heads|tags)\//, (_, kind) => REF_KINDS[kind] ?? ""));
}

const showRefValue = (value: string | undefined): string =>
  value?.startsWith("ref: ") ? showBytes(value.replace(/^ref: (refs\/heads\/)?/, "")) : (value?.slice(0, 7) ?? "none");

export const showRefChange = ({ name, before, after }: RefUpdate): string =>
  `${showRefName(name)}: ${showRefValue(before)} → ${showRefValue(after)}`;

export const showGitFile = (change: PathChange): string =>
  change.path === "index" ? "the index" : `.git/${showPath(change)}`;

export const describeLeft = (left: Left[]): string =>
  table(
    left.map(({ name, cause }) => [`${showRefName(name)}:`, escapeLine(cause)]),
    "  ",
  );

export const leftBy = ({ files, repository }: RestorePlan): Left[] => [...files.left, ...(repository?.left ?? [])];

export function describeSteps(store: Store, { files, repository }: RestorePlan): string {
  const shown = (steps: PathChange[]): PathChange[] =>
    steps.filter((step) => isNotable(store, step) && splitPath(step.path)[1] !== DRAFT);
  const isIgnored = ({ before, after }: PathChange): number => Number(Boolean((after ?? before)?.ignored));
  const steps = shown(files.steps).sort((a, b) => isIgnored(a) - isIgnored(b));
  const rest = Object.entries(Object.groupBy(steps.slice(STEPS_SHOWN), verbOf));
  const rows = [
    ...steps.slice(0, STEPS_SHOWN).map((step) => [STEP_WORDS[verbOf(step)], showPath(step)]),
    ...rest.map(([verb, { length }]) => [STEP_WORDS[verb as keyof typeof STEP_WORDS], plural(length, "more file")]),
    ...(repository?.refs ?? []).map((ref) => [ref.after ? "set" : "delete", showRefChange(ref)]),
    ...shown(repository ? [...repository.steps, ...repository.shared] : []).map((step) => [
      STEP_WORDS[verbOf(step)],
      showGitFile(step),
    ]),
  ];
  return table(rows, "  ");
}
