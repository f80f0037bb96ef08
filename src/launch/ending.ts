import { formatUnmet } from "../feedback/reason.ts";
import type { Run } from "../run/run.ts";
import { escapeLine, plural } from "../text/display.ts";
import { formatError } from "../text/error.ts";
import { EXIT_FAILED } from "../text/refusal.ts";
import type { ExecOptions } from "./options.ts";

export interface Ending {
  status: number;
  /** For the person, in order. */
  words: string[];
}

/** After the command has ended: judges `finish`, ends what is left, and completes the log. */
export async function endRun(run: Run, commandStatus: number, { audit, quiet }: ExecOptions): Promise<Ending> {
  const { engine, reporter, log } = run.parts;
  const unmet = run.failure ? [] : await run.finish(run.commandActor);
  await engine.close();
  reporter.close();
  const { lost, tally } = reporter;
  const status = run.failure ? EXIT_FAILED : commandStatus;
  log.write({ type: "end", status, violations: tally.total, lost, unlogged: log.unlogged });
  const words = unmet.map(formatUnmet);
  if (audit || !quiet) words.push(tally.summary({ audit, withBecause: run.parts.tree.root.agent !== undefined }));
  if (lost) words.push(`actplane: ${plural(lost, "report")} came too fast to keep; the operations were still judged`);
  if (log.missing)
    words.push(escapeLine(`actplane: ${plural(log.missing, "record")} could not be written to ${log.path}`));
  if (run.failure)
    words.push(`${formatError(run.failure)}\n  The run was ended, since its rules could no longer be enforced.`);
  return { status, words: words.filter(Boolean) };
}
