/**
 * Git may change a policy during a run. What it replaces is kept in the state folder, and later launches enforce the
 * rules that were changed or dropped as one more layer, until a person accepts the change.
 */

import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { POLICY_NAME, type Policy, type Rule } from "../policy/policy.ts";
import { listOf } from "../policy/suggest.ts";
import { withoutSpans } from "../policy/survey.ts";
import { followLinks, isWithin, writeAtomically } from "../project/files.ts";
import { findRepository } from "../project/git.ts";
import { loadPolicy } from "../project/load.ts";
import { Refusal } from "../text/refusal.ts";
import type { PolicySource } from "./policies.ts";
import { usualStateFolder } from "./state-folder.ts";

const FORMAT = 1;
const MOST_NAMED = 5;

export interface EarlierPolicy {
  format: number;
  /** The absolute path of the policy. */
  file: string;
  /** Whether it binds only its own folder. */
  isSubfolder: boolean;
  /** Its text and those of the files that it uses, by absolute path. */
  texts: Record<string, string>;
}

/** Every run guards the usual state folder, wherever it keeps its own state. */
const folder = (): string => join(usualStateFolder(), "earlier");

/** The path with its folder resolved. The file itself may be a symlink that git replaces. */
export const entryPath = (path: string): string => join(followLinks(dirname(path)), basename(path));

const idOf = ({ file, texts }: EarlierPolicy): string => Bun.SHA256.hash(JSON.stringify([file, texts]), "hex");

/** What this process has kept. */
const keptHere: EarlierPolicy[] = [];

/** Keeps the policy as it is on disk now. */
export function keepPolicy(file: string, isSubfolder: boolean): EarlierPolicy {
  const { files } = loadPolicy({ files: [file], anyLabels: true });
  const texts = Object.fromEntries(files.map((path) => [path, readFileSync(path, "utf8")]));
  const earlier = { format: FORMAT, file, isSubfolder, texts };
  saveEarlier(earlier);
  keptHere.push(earlier);
  return earlier;
}

/** For the end of a run: forgets each change that git has taken back, or that lifts no rule. */
export function settleEarlier(): void {
  for (const earlier of keptHere.splice(0)) if (!lostRules(earlier).length) forgetEarlier(earlier);
}

export function saveEarlier(earlier: EarlierPolicy): void {
  const path = join(folder(), `${idOf(earlier)}.json`);
  if (existsSync(path)) return;
  mkdirSync(folder(), { recursive: true, mode: 0o700 });
  writeAtomically(path, JSON.stringify(earlier), { mode: 0o600, flush: true });
}

export const forgetEarlier = (earlier: EarlierPolicy): void =>
  rmSync(join(folder(), `${idOf(earlier)}.json`), { force: true });

function readEarlier(path: string): EarlierPolicy {
  try {
    const earlier: EarlierPolicy = JSON.parse(readFileSync(path, "utf8"));
    if (earlier.format !== FORMAT) throw new Error("a later version of actplane wrote it");
    return earlier;
  } catch (error) {
    const message = `cannot read ${path}, which holds rules that git changed: ${(error as Error).message}`;
    throw new Refusal(message, "To accept that change, delete the file.");
  }
}

export function earlierPolicies(): EarlierPolicy[] {
  const names = existsSync(folder()) ? readdirSync(folder()).filter((name) => name.endsWith(".json")) : [];
  return names.map((name) => readEarlier(join(folder(), name)));
}

/** Undefined if the file is gone or no longer loads, in which case all its rules count as lost. */
function presentPolicy(file: string): Policy | undefined {
  try {
    return loadPolicy({ files: [file], anyLabels: true });
  } catch {
    return undefined;
  }
}

/** The rules of the earlier version that the file no longer has. With other labels or trusts, no rule means the same. */
export function lostRules({ file, texts }: EarlierPolicy): Rule[] {
  const earlier = loadPolicy({ files: [file], stored: texts, anyLabels: true, cwd: dirname(file) });
  const present = presentPolicy(file);
  const includes = (all: unknown[], some: unknown[]): boolean =>
    new Set(all.map(withoutSpans)).isSupersetOf(new Set(some.map(withoutSpans)));
  const isComparable =
    present &&
    includes(present.sources, earlier.sources) &&
    includes(earlier.changes, present.changes) &&
    includes(earlier.trusts, present.trusts);
  const kept = new Set(isComparable ? present.rules.flatMap(({ clauses }) => clauses.map(withoutSpans)) : []);
  return earlier.rules.filter(({ clauses }) => !clauses.every((clause) => kept.has(withoutSpans(clause))));
}

/** Whether the file belongs to the checkout that the folder is in or, outside git, lies above the folder. */
export function isNear({ file, isSubfolder }: EarlierPolicy, cwd: string): boolean {
  const top = findRepository(cwd)?.top;
  if (top && isWithin(file, top)) return isSubfolder || findRepository(dirname(file))?.top === top;
  return isWithin(cwd, dirname(file)) && !(top && existsSync(join(top, POLICY_NAME)));
}

/** A layer for each earlier version of the launch's policies that had a rule which is now gone. */
export function earlierSources({ files, cwd = process.cwd(), searched = [] }: PolicySource): PolicySource[] {
  const applies = (earlier: EarlierPolicy): boolean =>
    searched.length
      ? basename(earlier.file) === POLICY_NAME && searched.some((each) => isNear(earlier, followLinks(each)))
      : files.some((file) => entryPath(resolve(cwd, file)) === earlier.file);
  return earlierPolicies()
    .filter(applies)
    .flatMap((earlier): PolicySource[] => {
      const { file, texts: stored, isSubfolder } = earlier;
      const only = lostRules(earlier).map(({ name }) => name);
      const source = {
        author: `earlier ${idOf(earlier)}`,
        files: [file] as string[],
        stored,
        only,
        cwd: dirname(file),
      } as const;
      return only.length ? [{ ...source, folder: isSubfolder ? dirname(file) : undefined }] : [];
    });
}

/** What a person has to be told at a launch with such layers. */
export function earlierNotice(sources: PolicySource[]): string | undefined {
  const names = [...new Set(sources.flatMap(({ only = [] }) => only))];
  if (!names.length) return undefined;
  const rules = listOf(names.length > MOST_NAMED ? [...names.slice(0, MOST_NAMED), "others"] : names, "and");
  return (
    `actplane: during an earlier run, git changed or dropped ${names.length > 1 ? "the rules" : "the rule"} ${rules}. ` +
    "Both versions are enforced until you run `actplane accept`."
  );
}
