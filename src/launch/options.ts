import type { Reservation } from "../engine/reservations.ts";
import type { PolicyChoice } from "../run/launch-layers.ts";
import type { EngineChoice } from "./engines.ts";

export interface ExecOptions extends PolicyChoice {
  engine: EngineChoice;
  reserved: Reservation[];
  audit: boolean;
  log?: string;
  quiet: boolean;
  /** An unmet `finish` rule fails a command that succeeded. */
  strict: boolean;
}

const EXIT_UNMET = 123;

export const statusWith = (unmet: unknown[], status: number, { strict }: ExecOptions): number =>
  strict && status === 0 && unmet.length > 0 ? EXIT_UNMET : status;
