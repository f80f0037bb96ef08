import type { CompiledClause } from "../../compile/layer.ts";
import { type ClauseSetting, ClauseState, type OpenTerm } from "../../evaluate/clause-state.ts";
import type { Finding, Firing } from "../../evaluate/operation.ts";
import { changeTermsOf, isChangeClause } from "../../policy/change-terms.ts";
import type { Change } from "./change.ts";
import { Examiner } from "./findings.ts";
import type { WatchedLayer } from "./watched-layer.ts";

/** The labels, gates and approvals with which a change is made. */
export type ActorState = Pick<ClauseSetting, "snapshot" | "layerOf">;

export const testsBranch = ({ clause }: CompiledClause): boolean =>
  changeTermsOf(clause).some(({ kind }) => kind === "branch");

/** A subfolder's policy judges only a change that reaches into its folder. */
async function concerns(watched: WatchedLayer, { content }: Change): Promise<boolean> {
  if (!watched.site.confined || typeof content !== "function") return true;
  return (await content()).paths.some(watched.matcher());
}

/** The firings of the layer's chosen clauses on the change. */
export async function judgeChange(
  watched: WatchedLayer,
  { snapshot, layerOf }: ActorState,
  change: Change,
  chosen: (clause: CompiledClause) => boolean = () => true,
): Promise<Firing[]> {
  const { layer } = watched;
  const { op, target } = change;
  const clauses = layer.clauses.filter(({ clause }) => clause.event.op === op && isChangeClause(clause)).filter(chosen);
  if (clauses.length === 0 || !(await concerns(watched, change))) return [];
  const examiner = new Examiner(watched, change);
  const firings: Firing[] = [];
  for (const clause of clauses) {
    const state = new ClauseState({ clause, layer, snapshot, layerOf });
    const find = async ({ term, polarity }: OpenTerm): Promise<Finding> => {
      // At a turn's end, files that the run never wrote were changed by someone else.
      const writes = clause.slots.get(term);
      if (writes !== undefined && polarity === "restricts" && state.state?.gates[writes]?.state !== "open")
        return { value: false };
      return examiner.find(term, polarity);
    };
    const judging = state.judge({ op, target });
    let step = judging.next();
    while (!step.done) step = judging.next(await find(step.value));
    if (step.value) firings.push(step.value);
  }
  return firings;
}
