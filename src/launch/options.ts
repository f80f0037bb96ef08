import type { AgentName } from "../agents/catalogue.ts";
import type { Reservation } from "../engine/reservations.ts";
import type { PolicyChoice } from "../run/launch-sources.ts";
import type { EditorConnection } from "./editor.ts";
import type { EngineChoice } from "./engines.ts";

export interface ExecOptions extends PolicyChoice {
  engine: EngineChoice;
  reserved: Reservation[];
  /** The agent that the command is or starts, where its words do not tell. */
  agent?: AgentName | "none";
  /** Set if the command talks to an editor over its standard input and output. */
  editor?: EditorConnection;
  audit: boolean;
  log?: string;
  quiet: boolean;
  /** An unmet `finish` rule fails a command that succeeded. */
  strict: boolean;
  /** How long an operation that needs an approval waits for one. */
  approvalWaitMs?: number;
}

const EXIT_UNMET = 123;

export const statusWith = (unmet: unknown[], status: number, { strict }: ExecOptions): number =>
  strict && status === 0 && unmet.length > 0 ? EXIT_UNMET : status;
