import type { Bytes } from "../evaluate/operation.ts";
import type { Folder } from "../system/folder.ts";
import type { PathChange } from "./compare.ts";
import { readContents } from "./contents.ts";
import type { Entry } from "./listing.ts";
import type { Left } from "./plan-files.ts";
import type { Store, Subject } from "./store.ts";
import { TreeWriter } from "./tree-writer.ts";

const isFolder = (entry: Entry | undefined): boolean => entry?.kind === "folder";

/** Returns whether the work succeeded. One that fails is noted, and holds up no other. */
export function tryStep(failed: Left[], name: Bytes, work: () => void): boolean {
  try {
    work();
    return true;
  } catch (error) {
    failed.push({ name, cause: (error as Error).message, matters: true });
    return false;
  }
}

/** Carries out the steps below `top`, and returns those that failed. `times` has the files that get an old time. */
export async function restoreFiles(
  store: Store,
  subject: Subject,
  top: Folder,
  steps: PathChange[],
  times = new Map<Bytes, number | undefined>(),
): Promise<Left[]> {
  const failed: Left[] = [];
  using writer = new TreeWriter(top);
  for (const { path, before, after } of steps.toReversed()) {
    if (before && (!after || isFolder(before) !== isFolder(after))) tryStep(failed, path, () => writer.remove(path));
  }
  for (const { path, after } of steps) {
    if (after?.kind === "folder") tryStep(failed, path, () => writer.makeFolder(path, after.mode));
  }
  const waiting = Map.groupBy(
    steps.filter(({ after }) => after && !isFolder(after)),
    ({ after }) => after?.id ?? "",
  );
  for await (const [id, bytes] of readContents(store, subject, waiting.keys())) {
    for (const { path, before, after } of waiting.get(id) ?? []) {
      const content = { bytes, mode: after?.kind === "file" ? after.mode : undefined, modifiedMs: times.get(path) };
      tryStep(failed, path, () => writer.put(path, content, !!before && !isFolder(before)));
    }
    waiting.delete(id);
  }
  const lost = [...waiting.values()].flat();
  return [...failed, ...lost.map(({ path }) => ({ name: path, cause: "git has lost its content", matters: true }))];
}
