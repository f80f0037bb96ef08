import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { recogniseAgent } from "../agents/recognise.ts";
import { escapeLine } from "../feedback/text.ts";
import type { Policy } from "../policy/policy.ts";
import type { CommandLine } from "./command-line.ts";
import { ask } from "./inside.ts";
import type { Job } from "./job.ts";
import type { ExecOptions } from "./options.ts";
import { tell } from "./output.ts";
import type { Ask } from "./protocol.ts";

async function readPolicy({ policies: files, rules, domain }: ExecOptions): Promise<Policy | undefined> {
  if (files.length + rules.length === 0) return undefined;
  const { loadPolicy } = await import("../project/load.ts");
  return loadPolicy({ files, rules, domain, inheritedLabels: ask({ command: "labels" }).labels });
}

/** Runs a command in a child domain of the run that this process is in. The launcher itself stays in the parent. */
export async function launchNested(job: Job, command: CommandLine, options: ExecOptions): Promise<number> {
  const { words } = command;
  const recognised = recogniseAgent(words);
  if (!recognised) return runInDomain(job, command, options, { argv: words });
  const { AgentSession } = await import("../agents/session.ts");
  // The run cannot write to actplane's state, where a top-level launch keeps these files.
  using cleanUp = new DisposableStack();
  const folder = mkdtempSync(join(tmpdir(), "actplane-"));
  cleanUp.defer(() => rmSync(folder, { recursive: true, force: true }));
  const agent = new AgentSession(recognised, command, folder);
  cleanUp.defer(() => agent.close());
  return await runInDomain(job, command, options, { argv: words, agentState: agent.state });
}

type Subject = Pick<Ask<"enter">, "argv" | "agentState">;

async function runInDomain(job: Job, command: CommandLine, options: ExecOptions, subject: Subject): Promise<number> {
  const { policies: files, audit, quiet } = options;
  const policy = await readPolicy(options);
  const { argv, environment } = command;
  const { entered } = await job.prepare({
    argv,
    environment,
    enter: { command: "enter", policy, files, cwd: process.cwd(), audit, ...subject },
  });
  if (!entered || !(await job.prove())) throw new Error("the child domain is not enforced");
  if (!quiet) tell(entered.launchLine);
  if (options.log !== undefined)
    tell(escapeLine(`actplane: a child domain writes to its run's log, not to ${options.log}`));
  await job.release();
  const status = await job.wait();
  job.close();
  const { unmet, summary } = ask({ command: "leave", domain: entered.domain });
  for (const text of unmet) tell(text);
  if (summary && (audit || !quiet)) tell(summary);
  return status;
}
