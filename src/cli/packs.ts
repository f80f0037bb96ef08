import { findPack, PACK_NAMES, type Pack } from "../init/catalogue.ts";
import { table } from "../text/display.ts";
import { print } from "./print.ts";

const FOOTER = `In a policy: use "tests-before-commit" test = "go" "test"
\`actplane packs NAME\` prints a pack, with its defaults, rules and tests.`;

const rowsOf = ({ name, summary, parameters }: Pack): string[][] => [
  [name, summary],
  ...parameters.map((parameter) => [`  ${parameter.name} =`, `  ${parameter.description}`]),
];

export function packs(name: string | undefined, options: { json?: boolean }): Promise<void> {
  const chosen = (name === undefined ? PACK_NAMES : [name]).map(findPack);
  if (options.json) return print(JSON.stringify(chosen, undefined, 2));
  if (name !== undefined) return print(findPack(name).text.trimEnd());
  return print(`${table(chosen.flatMap(rowsOf))}\n\n${FOOTER}`);
}
