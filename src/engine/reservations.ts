import { USES } from "../compile/layout.ts";

/**
 * The kinds of rule that the seccomp engine can enforce only if it prepared for them at launch, with the `USES` bits of
 * each. `exec --reserve KIND` prepares for a kind that the launch's own rules do not have.
 */
export const RESERVATIONS = {
  reads: USES.reads | USES.labels,
  network: USES.network | USES.names | USES.recv,
} as const;

export type Reservation = keyof typeof RESERVATIONS;
