/** Compiles a clause with `loses-work` or `sets-program`, which asks where another clause would fire. */
import type { Clause } from "../policy/policy.ts";
import type { Events } from "./events.ts";
import { all, builtIn, Fact, type Formula, not } from "./formula.ts";
import { TEST } from "./layout.ts";

function supposeApproved(formula: Formula): Formula {
  if (typeof formula === "boolean" || formula instanceof Fact) return formula;
  if ("test" in formula) return formula.test === TEST.approved || formula;
  return "not" in formula ? not(supposeApproved(formula.not)) : { all: formula.all.map(supposeApproved) };
}

/**
 * What the tables can tell without asking: git looks after its own files, and neither a name that goes nor an empty
 * folder names a program.
 */
function isWorthAsking({ examines, event }: Clause, { commands }: Events): Formula {
  if (examines === "sets-program") return all(not(builtIn("unlink")), not(builtIn("moved")), not(builtIn("folder")));
  return event.op === "exec" || not(commands.isRunning("git"));
}

/** `clause` is at `index` among the layer's. Returns the fact that stands in the place of its trigger. */
export function askAbout(clause: Clause, index: number, condition: Formula, events: Events): Fact {
  const { tables } = events;
  const asked = all(isWorthAsking(clause, events), condition);
  const despiteApproval = supposeApproved(condition);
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
