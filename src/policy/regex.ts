import { PolicyError } from "./error.ts";
import { LIMITS } from "./limits.ts";
import type { Regex } from "./policy.ts";

/** Loaded only for a policy that has a regular expression. Unlike JavaScript's own, its matching takes linear time. */
const library = () => (require("re2js") as typeof import("re2js")).RE2JS;

export const showRegex = ({ source, flags }: Regex): string => `/${source}/${flags}`;

/** Whether the expression matches anywhere in a text. Throws a PolicyError if it is malformed. */
export function compileRegex({ source, flags, span }: Regex): (text: string) => boolean {
  if (!/^[ims]*$/.test(flags)) {
    throw new PolicyError(`\`${flags}\` is no flag of a regular expression`, span, "the flags are `i`, `m` and `s`");
  }
  if (source.length > LIMITS.regexBytes) {
    const message = `a regular expression may be at most ${LIMITS.regexBytes} characters long`;
    throw new PolicyError(message, span, "split it over several clauses");
  }
  try {
    const compiled = library().compile(flags ? `(?${flags})${source}` : source);
    return (text) => compiled.test(text);
  } catch (error) {
    const cause = (error as Error).message.replace(/^error parsing regexp: /, "");
    const fix = /\(\?<?[=!]|\\[1-9]/.test(source)
      ? "there are no lookarounds or backreferences: use `and not` with a second expression"
      : "write `\\` before a character that stands for itself";
    throw new PolicyError(`this regular expression is malformed: ${cause}`, span, fix);
  }
}
