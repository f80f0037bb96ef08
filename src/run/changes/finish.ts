import { existsSync } from "node:fs";
import type { Firing } from "../../evaluate/operation.ts";
import { type Content, lazily } from "./change.ts";
import { type ActorState, judgeChange } from "./clauses.ts";
import type { WatchedLayer } from "./watched-layer.ts";
import type { Checkout } from "./watched-project.ts";

async function contentIn({ baseline }: WatchedLayer, checkout: Checkout): Promise<Content> {
  const { edits = [], read = async () => new Map() } = (await baseline?.editsIn(checkout)) ?? {};
  const paths = edits.map(({ path }) => path);
  return { edits: [edits], read, paths, messages: [], clean: false, committed: async () => new Map(), checkout };
}

/** Judges the end of a turn by what it leaves in the launch's worktree, and in each other that the run has worked in. */
export async function judgeFinish(watched: WatchedLayer, state: ActorState): Promise<Firing[]> {
  const { project } = watched;
  const checkouts = new Set([project.launched, ...[...project.visited].map((own) => project.checkoutOf(own))]);
  const firings: Firing[] = [];
  for (const checkout of [...checkouts].filter(({ top }) => existsSync(top))) {
    const content = lazily(() => contentIn(watched, checkout));
    firings.push(...(await judgeChange(watched, state, { op: "finish", target: "", content })));
  }
  return firings;
}
