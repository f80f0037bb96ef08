import { familiesOf } from "../compile/names.ts";
import { parseOptions } from "../compile/options.ts";
import { ownOptions } from "../compile/programs/known.ts";
import type { Diagnostic } from "../policy/format-error.ts";
import { joinGlob } from "../policy/glob.ts";
import type { Command } from "../policy/policy.ts";

/** `"kubectl" "delete" "-n" "prod"` reads like the command that it is meant to catch, and misses it. */
export function splitValues({ program: { value: name }, args }: Command): Diagnostic[] {
  const program = familiesOf(joinGlob(name))[0]?.program;
  if (!program) return [];
  const subcommand = args.find(({ value }) => Object.hasOwn(program.commands ?? {}, value));
  const own = ownOptions(program).get(subcommand?.value ?? "") ?? "";
  const [before, after] = [program.options, `${own} ${program.strictOrder ? "" : program.options}`].map(parseOptions);
  return args.flatMap((word, index) => {
    const flag = args[index - 1]?.value;
    if (!flag || word === subcommand || word.value.startsWith("-")) return [];
    const options = subcommand && args.indexOf(subcommand) < index ? after : before;
    if (!options?.some(({ spellings, value }) => value === "needed" && spellings.includes(flag))) return [];
    const message = `\`${flag}\` takes a value, which this separate word can never match`;
    return [{ message, span: word.span, suggestion: `write "${flag}=${word.value}", which matches every spelling` }];
  });
}
