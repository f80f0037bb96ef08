import type { Reservation } from "../engine/reservations.ts";
import type { PolicyChoice } from "../run/launch-layers.ts";
import type { EngineChoice } from "./engines.ts";

export interface ExecOptions extends PolicyChoice {
  engine: EngineChoice;
  reserved: Reservation[];
  audit: boolean;
  log?: string;
  quiet: boolean;
}
