import { escapeLine } from "../feedback/text.ts";
import type { Policy } from "../policy/policy.ts";
import type { CommandLine } from "./command-line.ts";
import { ask } from "./inside.ts";
import type { Job } from "./job.ts";
import type { ExecOptions } from "./options.ts";
import { tell } from "./output.ts";

async function readPolicy({ policies: files, rules, domain }: ExecOptions): Promise<Policy | undefined> {
  if (files.length + rules.length === 0) return undefined;
  const { loadPolicy } = await import("../project/load.ts");
  return loadPolicy({ files, rules, domain, inheritedLabels: ask({ command: "labels" }).labels });
}

/** Runs a command in a child domain of the run that this process is in. The launcher itself stays in the parent. */
export async function launchNested(job: Job, command: CommandLine, options: ExecOptions): Promise<number> {
  const { policies: files, audit, quiet } = options;
  const policy = await readPolicy(options);
  const { argv, environment, words } = command;
  const { entered } = await job.prepare({
    argv,
    environment,
    enter: { command: "enter", policy, files, cwd: process.cwd(), audit, argv: words },
  });
  if (!entered || !(await job.prove())) throw new Error("the child domain is not enforced");
  if (!quiet) tell(entered.launchLine);
  if (options.log !== undefined)
    tell(escapeLine(`actplane: a child domain writes to its run's log, not to ${options.log}`));
  await job.release();
  const status = await job.wait();
  job.close();
  const { summary } = ask({ command: "leave", domain: entered.domain });
  if (summary && (audit || !quiet)) tell(summary);
  return status;
}
