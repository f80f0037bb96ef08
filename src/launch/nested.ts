import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { AgentSession } from "../agents/session.ts";
import { ask } from "../control/inside.ts";
import { tell } from "../feedback/output.ts";
import type { Policy } from "../policy/policy.ts";
import type { CommandLine } from "../run/command-line.ts";
import { escapeLine } from "../text/display.ts";
import { findAgent, requireNoToolRule } from "./agent-launch.ts";
import type { CommandProcess } from "./command-process.ts";
import { type ExecOptions, statusWith } from "./options.ts";

async function readPolicy({ policies: files, rules, domain }: ExecOptions): Promise<Policy | undefined> {
  if (files.length + rules.length === 0) return undefined;
  const { loadPolicy } = await import("../project/load.ts");
  return loadPolicy({ files, rules, domain, inheritedLabels: ask({ command: "labels" }).labels });
}

/** Runs a command in a child domain of the run that this process is in. The launcher itself stays in the parent. */
export async function launchNested(child: CommandProcess, command: CommandLine, options: ExecOptions): Promise<number> {
  const { words } = command;
  const recognised = findAgent(words, options.agent);
  if (!recognised) return runInDomain(child, command, options, undefined, words);
  const { AgentSession } = await import("../agents/session.ts");
  // The run cannot write to actplane's state, where a top-level launch keeps these files.
  using cleanUp = new DisposableStack();
  const folder = mkdtempSync(join(tmpdir(), "actplane-"));
  cleanUp.defer(() => rmSync(folder, { recursive: true, force: true }));
  const agent = new AgentSession(recognised, command, { cwd: process.cwd(), folder });
  agent.attach();
  cleanUp.defer(() => agent.close());
  return await runInDomain(child, command, options, agent, words);
}

async function runInDomain(
  child: CommandProcess,
  command: CommandLine,
  options: ExecOptions,
  agent: AgentSession | undefined,
  words: string[],
): Promise<number> {
  const { policies: files, audit, quiet } = options;
  const policy = await readPolicy(options);
  const layers = policy ? [{ policy, audit }] : [];
  if (agent) agent.admit(layers, options.editor !== undefined);
  else requireNoToolRule(layers, options);
  const { argv, environment } = command;
  const { entered } = await child.prepare({
    argv,
    environment,
    enter: { command: "enter", policy, files, cwd: process.cwd(), audit, argv: words, agentState: agent?.state },
  });
  if (!entered || !(await child.prove())) throw new Error("the child domain is not enforced");
  if (!quiet) tell(entered.launchLine);
  if (options.approvalWaitMs) tell("actplane: a child domain waits for approvals only if its run does");
  if (options.log !== undefined)
    tell(escapeLine(`actplane: a child domain writes to its run's log, not to ${options.log}`));
  await child.release();
  options.editor?.start(undefined, () => child.kill());
  const status = await child.wait();
  child.close();
  const { unmet, summary } = ask({ command: "leave", domain: entered.domain });
  await options.editor?.drain();
  for (const text of unmet) tell(text);
  if (summary && (audit || !quiet)) tell(summary);
  return statusWith(unmet, status, options);
}
