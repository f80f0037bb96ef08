/** What `diff`, `undo` and `redo` share: finding the run, its checkpoints and the paths that were named. */

import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type Checkpoint, Store } from "../../checkpoints/store.ts";
import { insideRun } from "../../control/inside.ts";
import { callersState, findRun } from "../../control/outside.ts";
import { type Bytes, toBytes } from "../../evaluate/operation.ts";
import { followLinks, isWithin } from "../../project/files.ts";
import type { RunRecord } from "../../run/state-folder.ts";
import { Refusal } from "../../text/refusal.ts";
import { oneOf, type RunFlag } from "../arguments.ts";

export interface Chosen {
  record: RunRecord;
  store: Store;
  /** The run's, oldest first. */
  checkpoints: Checkpoint[];
  /** No run is live in the project. */
  atRest: boolean;
}

/** The named run, else the project's live one, else its latest. */
export function chooseRun(command: string, flags: RunFlag): Chosen {
  if (insideRun()) {
    throw new Refusal(
      `only a person outside the run can use \`${command}\``,
      "Ask them to run it in another terminal.",
    );
  }
  const record = findRun(oneOf("run", flags.run), true);
  if (!record) throw new Refusal("there has been no run in this project", "Choose another's with --run ID.");
  const store = record.checkpoints && existsSync(record.checkpoints) ? new Store(record.checkpoints) : undefined;
  if (!store) throw noCheckpoints(record);
  const atRest = !callersState()
    .live()
    .some(({ checkpoints }) => checkpoints === record.checkpoints);
  return { record, store, checkpoints: store.checkpoints(record.id), atRest };
}

const noCheckpoints = ({ id }: RunRecord): Refusal =>
  new Refusal(
    `run ${id} has no checkpoints`,
    "It took none, or they have been pruned. `actplane ps --all` lists the runs.",
  );

/** The run's first checkpoint, or the one with this number, which may be an earlier run's. */
export function chooseCheckpoint({ record, store, checkpoints }: Chosen, number: string | undefined): Checkpoint {
  if (number === undefined) {
    if (checkpoints[0]?.occasion === "launch") return checkpoints[0];
    throw checkpoints.length ? unknown(`the first checkpoint of run ${record.id} is missing`) : noCheckpoints(record);
  }
  const found = store.checkpoints().find((each) => String(each.number) === number);
  if (found) return found;
  throw unknown(`this project has no checkpoint ${number}`);
}

const unknown = (message: string): Refusal => new Refusal(message, "`actplane undo --list` shows those that it has.");

/** From the top of what is checkpointed. A symlink that is named is not followed. */
export function choosePaths(names: string[], { subject: { top } }: Checkpoint): Bytes[] {
  return names.map((name) => {
    const given = resolve(name);
    const path = isWithin(given, top) ? given : join(followLinks(dirname(given)), basename(given));
    if (name === "" || !isWithin(path, top)) throw new Refusal(`\`${name}\` is not in ${top}`);
    return toBytes(relative(top, path));
  });
}
