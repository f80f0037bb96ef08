import { relative } from "node:path";
import { insideRun } from "../control/inside.ts";
import { earlierPolicies, forgetEarlier, isNear, lostRules } from "../run/earlier-policies.ts";
import { escapeLine } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";

export function accept(): void {
  if (insideRun()) throw new Refusal("only a person outside the run can accept a change to its policy");
  const cwd = process.cwd();
  const pending = earlierPolicies().filter((earlier) => isNear(earlier, cwd));
  const dropped = pending.flatMap((earlier) =>
    lostRules(earlier).map(({ name }) => `  - ${name}, as it was in ${relative(cwd, earlier.file)}`),
  );
  for (const earlier of pending) forgetEarlier(earlier);
  const lines = dropped.length
    ? ["Accepted. Later launches no longer enforce:", ...dropped, "A live run keeps its rules until `actplane reload`."]
    : ["Git has changed no rule here that is still to be accepted."];
  console.log(lines.map(escapeLine).join("\n"));
}
