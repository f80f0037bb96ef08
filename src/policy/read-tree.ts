import { SyntaxError as GrammarError, parse } from "../../build/parser.js";
import { PolicyError } from "./error.ts";
import { explainSyntax } from "./explain-syntax.ts";
import { LIMITS } from "./limits.ts";
import { spanFinder } from "./lines.ts";
import { type Declaration, KEYWORDS, type Tree } from "./syntax.ts";

export function tooLarge(file: string): PolicyError {
  const message = `${file} is too large: a policy file must be smaller than ${LIMITS.policyBytes >> 20} MiB`;
  return new PolicyError(message, undefined, "replace lists of names with patterns");
}

/** Parses one normalized text into its syntax tree. */
export function readTree(text: string, file: string): Tree {
  if (Buffer.byteLength(text) >= LIMITS.policyBytes) throw tooLarge(file);
  const span = spanFinder(file, text);
  const tooDeep = (at: number): never => {
    const message = `this condition is nested more than ${LIMITS.nesting} deep`;
    throw new PolicyError(message, span(at, at + 1), "split it over several clauses");
  };
  try {
    const declarations: Declaration[] = parse(text, { span, tooDeep, maxDepth: LIMITS.nesting, keywords: KEYWORDS });
    return { file, text, declarations };
  } catch (error) {
    if (!(error instanceof GrammarError)) throw error;
    const expected = (error.expected ?? []).flatMap((item) => (item.type === "other" ? [item.description] : []));
    throw explainSyntax({ text, at: error.location.start.offset, expected: new Set(expected), span });
  }
}
