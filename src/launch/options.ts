import type { PolicyChoice } from "../run/launch-layers.ts";
import type { EngineChoice } from "./engines.ts";

export interface ExecOptions extends PolicyChoice {
  engine: EngineChoice;
  audit: boolean;
  log?: string;
  quiet: boolean;
}
