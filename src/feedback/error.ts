import { escapeLines } from "./text.ts";

/** The one formatter of errors: the message, then the error's `remedy` if it has one. */
export async function formatError(error: unknown): Promise<string> {
  if (!(error instanceof Error)) return `actplane: ${escapeLines(String(error))}`;
  // These are faults of actplane's own, so whoever reports one needs the stack.
  const bug = error instanceof TypeError || error instanceof ReferenceError;
  const remedy = "remedy" in error && error.remedy ? `\n  ${error.remedy}` : "";
  return escapeLines(`actplane: ${(bug && error.stack) || error.message}${remedy}`);
}
