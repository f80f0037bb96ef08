import { existsSync } from "node:fs";
import { readLog } from "../feedback/log-reader.ts";
import { describeViolation, NO_VIOLATION } from "../feedback/record.ts";
import type { Planned } from "../run/predict.ts";
import { isLive } from "../run/state-folder.ts";
import { Refusal } from "../text/refusal.ts";
import { ask, insideRun } from "./inside.ts";
import { askRun, askSupervisor, findRun, inChosenRun, noRun } from "./outside.ts";

// Each of these answers in plain text, for the command line and the MCP server alike. `id` chooses a run.

export const runStatus = (id?: string): string => askRun({ command: "status" }, id);

/** The last violation of the run, which may have ended. */
export async function lastViolation(id?: string): Promise<string> {
  if (inChosenRun(id)) return ask({ command: "why" });
  const record = findRun(id, true) ?? noRun();
  if (isLive(record)) return askSupervisor(record, { command: "why" });
  if (!existsSync(record.log)) throw new Refusal(`the log of run ${record.id} is gone: ${record.log}`);
  let text = NO_VIOLATION;
  for await (const entry of readLog(record)) if (entry.type === "violation") text = describeViolation(entry);
  return text;
}

/** What would happen to a command now, or with no run live, at the start of one. */
export async function predictCommand(argv: string[], id?: string): Promise<string> {
  const [program = ""] = argv;
  if (/\s/.test(program) && !existsSync(program) && !Bun.which(program)) {
    throw new Refusal(`there is no program named \`${program}\``, "Give each word of the command as its own argument.");
  }
  const { commandOperation } = await import("../project/literal.ts");
  const operation = commandOperation(argv, { cwd: process.cwd(), environment: process.env });
  const exec: Planned = { ...operation, environment: operation.environment() };
  if (inChosenRun(id)) return ask({ command: "why", exec });
  const record = findRun(id);
  if (record) return askSupervisor(record, { command: "why", exec });
  const { predictAtStart } = await import("../run/predict.ts");
  return `No run is live in this project. At the start of one:\n${await predictAtStart(exec)}`;
}

/** Adds a layer to the caller's domain. */
export async function addRule(text: string): Promise<string> {
  requireRun();
  const { loadPolicy } = await import("../project/load.ts");
  const { labels, nextLayer } = ask({ command: "labels" });
  return ask({
    command: "add",
    policy: loadPolicy({ rules: [text], rulesName: `added-${nextLayer}`, inheritedLabels: labels }),
  });
}

export function removeRule(rule: string): string {
  requireRun();
  return ask({ command: "remove", rule });
}

function requireRun(): void {
  if (insideRun()) return;
  throw new Refusal(
    "this acts on the caller's domain, and the caller is in no run",
    "From outside, edit the policy and run `actplane reload`.",
  );
}
