import { PolicyError } from "../policy/error.ts";
import { formatPolicyError } from "../policy/format-error.ts";
import { escapeLines } from "./display.ts";

/** What an error says, and what to do about it, as plain data. */
export function describeError(error: unknown): { refused: string; remedy?: string } {
  if (error instanceof PolicyError) return { refused: formatPolicyError(error) };
  if (!(error instanceof Error)) return { refused: String(error) };
  // These are faults of actplane's own, so whoever reports one needs the stack.
  const bug = error instanceof TypeError || error instanceof ReferenceError;
  const remedy = "remedy" in error && typeof error.remedy === "string" ? error.remedy : undefined;
  return { refused: (bug && error.stack) || error.message, remedy };
}

/** The one formatter of errors. */
export function formatError(error: unknown): string {
  const { refused, remedy } = describeError(error);
  return escapeLines(`actplane: ${refused}${remedy ? `\n  ${remedy}` : ""}`);
}
