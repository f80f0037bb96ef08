import type { RecordOf } from "../feedback/log.ts";
import { formatUnmet } from "../feedback/reason.ts";
import type { Run } from "../run/run.ts";
import { isTerminal } from "../system/terminal.ts";
import { escapeLine, plural } from "../text/display.ts";
import { formatError } from "../text/error.ts";
import { EXIT_FAILED } from "../text/refusal.ts";
import { type ExecOptions, statusWith } from "./options.ts";

interface Ending {
  record: RecordOf<"end">;
  /** For the person, in order. */
  words: string[];
}

/** After the command has ended: judges `finish`, ends what is left, and completes the log. */
export async function endRun(run: Run, commandStatus: number, options: ExecOptions): Promise<Ending> {
  const { audit, quiet } = options;
  const { engine, reporter, log, checkpointer } = run.parts;
  const unmet = run.failure ? [] : await run.finish(run.commandActor);
  await run.carryOver.end();
  await engine.close();
  await run.endedCommands;
  reporter.close();
  const changes = await checkpointer.end();
  const warnings = [
    ...checkpointer.takeWarnings(),
    ...run.recorder.warnings(),
    ...[run.carryOver.failure ?? []].flat(),
  ];
  const { lost, tally } = reporter;
  const status = run.failure ? EXIT_FAILED : statusWith(unmet, commandStatus, options);
  const counts = { violations: tally.total, lost, unlogged: log.unlogged };
  const record = log.write({ type: "end", status, ...counts, unmet: unmet.map(({ rule }) => rule), changes, warnings });
  const words = [...unmet.map(formatUnmet), ...warnings.map((text) => escapeLine(`actplane: ${text}`))];
  if (audit || !quiet) words.push(tally.summary({ audit, withBecause: run.parts.tree.root.agent !== undefined }));
  const files = changes ? changes.counts.added + changes.counts.changed + changes.counts.deleted : 0;
  if (files && !quiet && isTerminal(2))
    words.push(`actplane: ${plural(files, "file")} changed. See \`actplane report\`, \`diff\` and \`undo\``);
  if (lost) words.push(`actplane: ${plural(lost, "report")} came too fast to keep; the operations were still judged`);
  if (log.missing)
    words.push(escapeLine(`actplane: ${plural(log.missing, "record")} could not be written to ${log.path}`));
  if (run.failure)
    words.push(`${formatError(run.failure)}\n  The run was ended, since its rules could no longer be enforced.`);
  return { record, words: words.filter(Boolean) };
}
