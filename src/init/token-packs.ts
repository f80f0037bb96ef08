import { parsePolicy } from "../policy/parse.ts";
import { listOf } from "../policy/suggest.ts";
import { hides } from "../run/withheld-variables.ts";

const MOST_NAMED = 3;

/** A note for each pack that would keep one of these variables from the agent, unless the policy uses it already. */
export function tokenNotes(names: string[], policyText: string): string[] {
  const policyOf = (pack: string) => parsePolicy(`use "${pack}"`, "init");
  const [hidden, github] = [policyOf("hidden-tokens"), policyOf("github-read-only")];
  const offers: [pack: string, held: string[], effect: string][] = [
    ["hidden-tokens", names.filter((name) => hides(hidden, name)), "takes such variables out of the run"],
    [
      "github-read-only",
      names.filter((name) => github.secrets.some(({ variable }) => variable === name)),
      "lets it read GitHub without holding the token",
    ],
  ];
  return offers.flatMap(([pack, held, effect]) => {
    if (held.length === 0 || policyText.includes(`\nuse "${pack}"`)) return [];
    const shown = [...held.slice(0, MOST_NAMED), ...(held.length > MOST_NAMED ? ["others"] : [])];
    return `The agent can read ${listOf(shown, "and")}. \`use "${pack}"\` ${effect}.`;
  });
}
