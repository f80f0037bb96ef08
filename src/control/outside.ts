import { closeSync, openSync } from "node:fs";
import { followLinks, isWithin } from "../project/files.ts";
import { findRepository } from "../project/git.ts";
import { isLive, type RunRecord, StateFolder } from "../run/state-folder.ts";
import { check } from "../system/libc.ts";
import { readStat } from "../system/proc.ts";
import { sendSignal } from "../system/process-control.ts";
import { SIGNAL } from "../system/signals.ts";
import { connectUnix } from "../system/unix.ts";
import { escapeLine, showCommand, table } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { ask, awaitGreeting, converse, insideRun } from "./inside.ts";
import type { Answer, ControlMessage, MessageName } from "./protocol.ts";
import { becomeInvoker, sudoInvoker } from "./sudo.ts";

/** The caller's state folder. Under sudo that is the invoking user's, whose runs those are. */
export function callersState(): StateFolder {
  const invoker = sudoInvoker();
  if (invoker) becomeInvoker(invoker);
  return new StateFolder();
}

/** Those whose root holds the current folder, or else those of its repository. */
export function ofThisProject(records: RunRecord[]): RunRecord[] {
  const here = followLinks(process.cwd());
  const repository = findRepository(here)?.common;
  const around = records.filter(({ root }) => isWithin(here, root));
  const nearest = Math.max(...around.map(({ root }) => root.length));
  if (around.length) return around.filter(({ root }) => root.length === nearest);
  return repository ? records.filter(({ root }) => findRepository(root)?.common === repository) : [];
}

export const runTable = (records: RunRecord[]): string[][] =>
  records.map(({ id, supervisorPid, engine, root, command }) => [
    id,
    String(supervisorPid),
    engine,
    escapeLine(root),
    showCommand(command),
  ]);

/** The run with this id, else the only live one in this project, else with `orEnded` its latest. */
export function findRun(id: string | undefined, orEnded = false): RunRecord | undefined {
  const state = callersState();
  if (id !== undefined) {
    const record = state.records().find((each) => each.id === id);
    if (record && (orEnded || isLive(record))) return record;
    throw new Refusal(record ? `run ${id} has ended` : `there is no run ${id}`, "`actplane ps --all` lists them.");
  }
  const live = ofThisProject(state.live());
  if (live.length <= 1) return live[0] ?? (orEnded ? ofThisProject(state.records()).at(-1) : undefined);
  throw new Refusal(
    `${live.length} runs are live in this project; choose one with --run ID`,
    table(runTable(live), "  ").trimStart(),
  );
}

export function noRun(): never {
  throw new Refusal("no run is live in this project", "`actplane ps` lists all of yours; choose one with --run ID.");
}

export function askSupervisor<C extends MessageName>(
  { id, supervisorPid }: RunRecord,
  message: ControlMessage<C>,
): Answer<C> {
  const folder = openSync(new StateFolder().runs, "r");
  const fd = check(connectUnix(`/proc/self/fd/${folder}/${id}.sock`), `cannot reach run ${id}`);
  closeSync(folder);
  // After Ctrl-Z. It finds this connection waiting, answers, and stops again.
  awaitGreeting(fd, () => {
    if (readStat(supervisorPid)?.state === "T") sendSignal(supervisorPid, SIGNAL.SIGCONT);
  });
  return converse(fd, message);
}

/** Whether the caller is in a run. From there, no other can be chosen. */
export function inChosenRun(id: string | undefined): boolean {
  if (!insideRun()) return false;
  if (id === undefined || id === ask({ command: "log" }).id) return true;
  throw new Refusal(`this process is in another run than ${id}, and can reach only its own`);
}

/** Asks the run that the caller is in, else the one that `findRun` picks. */
export function askRun<C extends MessageName>(message: ControlMessage<C>, id?: string): Answer<C> {
  return inChosenRun(id) ? ask(message) : askSupervisor(findRun(id) ?? noRun(), message);
}
