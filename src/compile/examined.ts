/** Compiles a clause with `loses-work` or `sets-program`, which asks where another clause would fire. */
import type { Clause } from "../policy/policy.ts";
import { supposing } from "./approvals.ts";
import type { Events } from "./events.ts";
import { all, builtIn, type Fact, type Formula, not } from "./formula.ts";

/**
 * Leaves out what the tables can decide alone. Git's own deletions are not examined, and neither a deletion
 * nor a new empty folder can set a program.
 */
function isWorthAsking({ examines, event }: Clause, { commands }: Events): Formula {
  if (examines === "sets-program") return all(not(builtIn("unlink")), not(builtIn("moved")), not(builtIn("folder")));
  return event.op === "exec" || not(commands.isRunning("git"));
}

/** `clause` is at `index` among the layer's. Returns the fact that stands in the place of its trigger. */
export function askAbout(clause: Clause, index: number, condition: Formula, events: Events): Fact {
  const { tables } = events;
  const asked = all(isWorthAsking(clause, events), condition);
  const despiteApproval = supposing(condition, true);
  const fact = tables.fact();
  // To the tables, a rename over a file looks like a change of its mode, by which git tries out a new repository.
  const byGit =
    clause.examines === "sets-program" &&
    all(events.commands.isRunning("git"), not(builtIn("content")), not(builtIn("create")));
  for (const approvable of [true, false]) {
    for (const onlyIfRenamed of byGit ? [true, false] : [false]) {
      const when = all(asked, approvable ? not(despiteApproval) : despiteApproval, onlyIfRenamed ? byGit : not(byGit));
      fact.also.push(tables.ask(when, { kind: "examined", clause: index, approvable, onlyIfRenamed }));
    }
  }
  return fact;
}
