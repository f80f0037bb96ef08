/** Decides `loses-work` and `sets-program`. The tables have decided the rest of the clause. */
import { mkdirSync, mkdtempSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { Monitor } from "../../evaluate/monitor.ts";
import { type Firing, fromBytes } from "../../evaluate/operation.ts";
import { supposedFiring } from "../../evaluate/supposed.ts";
import { invokedAs } from "../../evaluate/whole-command.ts";
import { readPlainCommand } from "../../git/command-line.ts";
import { commandLosesWork, deletionLosesHistory } from "../../git/losses.ts";
import { fileOperation } from "../../project/literal.ts";
import { readLink, readStrings } from "../../system/proc.ts";
import type { Asked } from "../asked.ts";
import type { Run } from "../run.ts";
import { StateFolder } from "../state-folder.ts";
import { isFolder, replacementSetsProgram } from "./program-settings.ts";

async function losesWork({ parts: { record } }: Run, { op, target, command }: Asked<"examined">): Promise<boolean> {
  const startedMs = Date.parse(record.started);
  if (op !== "exec") return deletionLosesHistory(fromBytes(target), record.root, startedMs);
  const invoked = command && invokedAs(target.split("\0"), command.environment, command.cwd);
  const git = invoked && /^git(-|$)/.test(basename(invoked.argv[0] ?? "")) && readPlainCommand(invoked);
  if (!git) return true;
  const folder = new StateFolder().folderOf(record.id);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return commandLosesWork(git, startedMs, () => mkdtempSync(join(folder, "git-")));
}

/** A folder that is moved brings its files, so each one that the clause covers under its new name is examined. */
async function folderSetsProgram(run: Run, asked: Asked<"examined">, from: string): Promise<boolean> {
  const { snapshot, layer, topic, target } = asked;
  const layers = run.parts.tree.layersIn(snapshot);
  const { monitor, process } = Monitor.restore(layers, snapshot);
  for (const entry of readdirSync(from, { recursive: true, withFileTypes: true })) {
    if (entry.isDirectory()) continue;
    const source = join(entry.parentPath, entry.name);
    const destination = fromBytes(target) + source.slice(from.length);
    const { asks } = monitor.judge(process, fileOperation("create", destination));
    const isCovered = asks.some((ask) => ask.layer === layer.id && supposedFiring(ask, layer)?.clause === topic.clause);
    if (isCovered && (await replacementSetsProgram(destination, source))) return true;
  }
  return false;
}

const isAgent = ({ parts: { tree } }: Run, { actor }: Asked<"examined">): boolean =>
  actor.harness && tree.agentOf(actor.domain) !== undefined;

const isBookkeeping = (run: Run, { actor, target }: Asked<"examined">): boolean =>
  actor.harness && run.parts.tree.agentOf(actor.domain)?.writesForItself(fromBytes(target)) === true;

/** An agent's sandbox makes an empty file wherever it forbids one to be made. These options would give it content. */
function isMountPoint({ op, actor: { pid } }: Asked<"examined">): boolean {
  if (op !== "create" || readLink(`/proc/${pid}/exe`) !== "/usr/bin/bwrap") return false;
  return readStrings(pid, "cmdline")?.every((word) => !/^--(file|symlink|args)$/.test(word)) ?? false;
}

function setsProgram(run: Run, asked: Asked<"examined">): Promise<boolean> | boolean {
  if (!asked.renamed) return !asked.topic.onlyIfRenamed && !isBookkeeping(run, asked) && !isMountPoint(asked);
  const [from, to] = [fromBytes(asked.renamed.path), fromBytes(asked.target)];
  // A file that is saved under another name is only going away.
  if (from === to) return false;
  return isFolder(from) ? folderSetsProgram(run, asked, from) : replacementSetsProgram(to, from, isAgent(run, asked));
}

export async function judgeExamined(run: Run, asked: Asked<"examined">): Promise<Firing[]> {
  const { layer, topic } = asked;
  const examine = layer.clauses[topic.clause]?.clause.examines === "loses-work" ? losesWork : setsProgram;
  const firing = supposedFiring({ ...asked, topic: layer.topics.indexOf(topic) }, layer);
  return firing && (await examine(run, asked)) ? [firing] : [];
}
