/** Lets git change a policy file, once the version that it replaces has been kept for later launches. */

import { existsSync, lstatSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { RESERVED } from "../../compile/layout.ts";
import { type Firing, fromBytes } from "../../evaluate/operation.ts";
import { layerStateIn } from "../../evaluate/snapshot.ts";
import { readBytes } from "../../git/files.ts";
import { Git } from "../../git/git.ts";
import { copyIndex } from "../../git/index-file.ts";
import { readRefs, resolveRef } from "../../git/refs.ts";
import { POLICY_NAME, type Policy } from "../../policy/policy.ts";
import { isWithin } from "../../project/files.ts";
import { findRepository, type Repository } from "../../project/git.ts";
import type { Asked } from "../asked.ts";
import { type EarlierPolicy, entryPath, keepPolicy, saveEarlier } from "../earlier-policies.ts";
import type { Run } from "../run.ts";
import { StateFolder } from "../state-folder.ts";

/** For each policy of the run, by worktree, the version that was on disk before git first changed it. */
const kept = new WeakMap<Policy, Map<string, EarlierPolicy | undefined>>();
/** The runs that have given git a file's content other than through the worktree. */
const writesObjects = new WeakSet<Run>();

export async function noteObjectWriting(run: Run): Promise<Firing[]> {
  writesObjects.add(run);
  return [];
}

function keepPolicies({ parts: { tree, project, record, layerOptions } }: Run, path: string): void {
  const tops = [record.root, ...layerOptions.launchSite.site.worktrees].filter((top) => isWithin(path, top));
  const top = tops.sort((a, b) => b.length - a.length)[0] ?? record.root;
  const named = new Set(
    project.files.filter((file) => file.endsWith(".ap")).map((file) => entryPath(resolve(project.cwd ?? "", file))),
  );
  for (const { input } of tree.root.layers) {
    const { author, folder, policy } = input;
    const files = author === "project" ? named : author === "folder" ? [join(folder ?? "", POLICY_NAME)] : [];
    const versions = kept.getOrInsertComputed(policy, () => new Map());
    for (const own of files) {
      const file = isWithin(own, record.root) ? join(top, relative(record.root, own)) : own;
      if (!versions.has(file)) versions.set(file, existsSync(file) ? keepPolicy(file, author === "folder") : undefined);
      // A person may have accepted an earlier change meanwhile.
      const earlier = versions.get(file);
      if (earlier) saveEarlier(earlier);
    }
  }
}

/** Whether the index, or a commit that no remote is known to have, holds a version of the file that is new in this run. */
async function hasNewVersion(git: Git, repository: Repository, path: string, startedMs: number): Promise<boolean> {
  const [refs, index, name] = [readRefs(repository), join(git.folder, "index"), relative(repository.top, path)];
  const isRemote = (ref: string): boolean => ref.startsWith("refs/remotes/");
  const idsOf = (names: string[]): string[] => names.flatMap((ref) => resolveRef(refs, ref).id ?? []);
  const versionsIn = async (tips: string[]): Promise<string[]> => {
    if (!tips.length) return [];
    const log = ["log", "--stdin", "--format=", "--raw", "--no-abbrev", "-m", "--full-history", "--", name];
    const output = await git.run(log, { input: `${tips.join("\n")}\n` });
    return [...output.toString().matchAll(/^:\S+ \S+ \S+ (\S+)/gm)].map(([, id = ""]) => id);
  };
  await copyIndex(git, repository.own, index);
  const staged = (await git.run(["ls-files", "--stage", "--", name], { index })).toString().match(/\b[0-9a-f]{40,}/g);
  const names = [...refs.keys()];
  const pulled = readBytes(join(repository.own, "FETCH_HEAD")).match(/^[0-9a-f]{40,}/gm) ?? [];
  const fetched = new Set(await versionsIn(idsOf(names.filter(isRemote))));
  const local = [
    ...(staged ?? []),
    ...(await versionsIn([...pulled, ...idsOf(names.filter((ref) => !isRemote(ref)))])),
  ];
  const bornMs = (id: string): number =>
    lstatSync(join(repository.common, "objects", id.slice(0, 2), id.slice(2)), { throwIfNoEntry: false })
      ?.birthtimeMs ?? 0;
  return local.some((id) => !fetched.has(id) && bornMs(id) > startedMs);
}

/** Git does not say which version it is about to write, so this asks whether the run has given it any. */
async function mayBeRunsOwn(run: Run, { layer, snapshot }: Asked<"policy">, path: string): Promise<boolean> {
  const planted = layerStateIn(snapshot, layer.id)?.gates[RESERVED.plantedGate]?.state === "open";
  const repository = findRepository(dirname(path));
  if (!repository || !(planted || writesObjects.has(run))) return false;
  const { id, started } = run.parts.record;
  const folder = new StateFolder().folderOf(id);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const scratch = mkdtempSync(join(folder, "git-"));
  try {
    return await hasNewVersion(new Git(repository.common, scratch), repository, path, Date.parse(started));
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

export async function judgePolicyChange(run: Run, asked: Asked<"policy">): Promise<Firing[]> {
  const { layer, topic, op, target } = asked;
  const path = fromBytes(target);
  if (await mayBeRunsOwn(run, asked, path))
    return [{ layer: layer.id, clause: topic.clause, effect: "block", denies: true, op, target }];
  keepPolicies(run, path);
  return [];
}
