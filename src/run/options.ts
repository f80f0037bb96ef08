import type { EngineChoice } from "./engines.ts";

export interface ExecOptions {
  policies: string[];
  rules: string[];
  /** The domain to take from the prototype's YAML. */
  domain?: string;
  engine: EngineChoice;
  audit: boolean;
  log?: string;
  quiet: boolean;
}
