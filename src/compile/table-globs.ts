import { type Glob, parseGlob } from "../policy/glob.ts";
import type { Pattern, Span } from "../policy/policy.ts";
import { wordsOf } from "./programs/known.ts";

/** Where the patterns that actplane itself supplies stand. */
export const BUILT_IN_SPAN: Span = { file: "built in", line: 0, column: 0, start: 0, end: 0 };

export const builtInPattern = (value: string): Pattern => ({ value, span: BUILT_IN_SPAN });

/** The globs of one of the program table's lists. */
export function tableGlobs(list: string | undefined): Glob[] {
  return wordsOf(list).flatMap((value) => parseGlob(builtInPattern(value)));
}
