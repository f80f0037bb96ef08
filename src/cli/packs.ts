import { table } from "../feedback/text.ts";
import { findPack, PACK_NAMES, type Pack } from "../init/catalogue.ts";

const FOOTER = `In a policy: use "tests-before-commit" test = "go" "test"
\`actplane packs NAME\` prints a pack, with its defaults, rules and tests.`;

const rowsOf = ({ name, summary, parameters }: Pack): string[][] => [
  [name, summary],
  ...parameters.map((parameter) => [`  ${parameter.name} =`, `  ${parameter.description}`]),
];

export function packs(name: string | undefined, options: { json?: boolean }): void {
  const chosen = (name === undefined ? PACK_NAMES : [String(name)]).map(findPack);
  if (options.json) console.log(JSON.stringify(chosen, undefined, 2));
  else if (name !== undefined) console.log(chosen[0]?.text.trimEnd());
  else console.log(`${table(chosen.flatMap(rowsOf))}\n\n${FOOTER}`);
}
