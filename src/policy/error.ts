import type { Span } from "./policy.ts";

/** A mistake in a policy, with where it stands and what to write instead. */
export class PolicyError extends Error {
  constructor(
    message: string,
    readonly span?: Span,
    readonly suggestion?: string,
  ) {
    super(message);
  }
}
