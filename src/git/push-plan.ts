/**
 * Works out which refs a push would move. Git itself does the matching, in a dry run between two stand-ins that hold
 * only refs, so no remote is contacted and nothing that the run configured is started.
 */

import { mkdtempSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Bytes, fromBytes, toBytes } from "../evaluate/operation.ts";
import { commonFolderOf, findRepository, gitFolderAt } from "../project/git.ts";
import { type Config, readConfig } from "./config.ts";
import { linesOf } from "./files.ts";
import { Git, type Oid } from "./git.ts";
import { isId } from "./origins.ts";
import type { PushCommand } from "./push-command.ts";
import { BRANCHES, type Refs, readRefs, readStoredRefs, resolveRef } from "./refs.ts";
import { destinationOf, pushUrlsOf, type UrlTarget } from "./remotes.ts";

export interface PushedRef {
  name: Bytes;
  /** What the remote has, as far as is known. */
  before?: Oid;
  /** Undefined for a deletion. */
  after?: Oid;
  /** The remote may lose commits. */
  rewrites: boolean;
  /** The ref that is pushed, or the expression. */
  source?: Bytes;
  /** What would be pushed there could not be worked out. */
  unknown?: boolean;
}

/** The repository that pushes, and where to. */
interface PushSource {
  own: string;
  common: string;
  config: Config;
  refs: Refs;
  remote: string;
  destinations: UrlTarget[];
}

const MATCHING_OPTIONS = ["all", "mirror", "delete", "tags", "force", "prune", "follow-tags"];
const MATCHING_SETTINGS =
  /^(push\.(default|autosetupremote|followtags)|remote\.pushdefault|branch\..+\.(remote|pushremote|merge)|remote\..+\.(push|fetch|mirror))$/;
/**
 * Without this setting, `receive-pack` would start a git in the real repository, whose objects the stand-in borrows.
 */
const RECEIVER = "--receive-pack=git -c 'core.alternateRefsCommand=exit 0;' receive-pack";

/** Undefined outside a repository, where git pushes nothing. */
export async function findPushSource({
  cwd,
  environment,
  remote: named,
}: PushCommand): Promise<PushSource | undefined> {
  const found = environment.GIT_DIR ? undefined : findRepository(cwd);
  const own = environment.GIT_DIR
    ? resolve(cwd, environment.GIT_DIR)
    : found?.top === cwd
      ? found.own
      : (gitFolderAt(".", cwd) ?? found?.own);
  if (!own) return undefined;
  const common = commonFolderOf(own);
  const [config, refs] = [await readConfig(own, environment), readRefs({ own, common })];
  const branch = fromBytes(resolveRef(refs, "HEAD").name.slice(BRANCHES.length));
  const [only, second] = new Set(config.named("remote", "url").map(([name]) => name));
  const usual = [`branch.${branch}.pushremote`, "remote.pushdefault", `branch.${branch}.remote`].flatMap(
    (key) => config.get(key) ?? [],
  );
  const remote = named ?? usual[0] ?? (second ? undefined : only) ?? "origin";
  const destinations = pushUrlsOf(remote, config).map((url) =>
    destinationOf(url, own === found?.own ? found.top : cwd),
  );
  return { own, common, config, refs, remote, destinations };
}

function standIn(common: string, folder: string, refs: Refs): Git {
  const git = new Git(common, folder);
  const lines = [...refs.keys()].flatMap((name) => {
    const { id } = resolveRef(refs, name);
    return name.startsWith("refs/") && isId(id) ? `${id} ${name}\n` : [];
  });
  git.keep("packed-refs", lines.join(""));
  return git;
}

/** What the remote has: exactly for one on this machine, and otherwise by the remote-tracking refs that are believed. */
export function refsOfRemote(
  source: PushSource,
  { local }: UrlTarget,
  believed: (name: Bytes, id: Oid) => boolean,
): Refs {
  if (local) return readStoredRefs(local, local);
  const prefix = toBytes(`refs/remotes/${source.remote}/`);
  const tracking = [...source.refs].filter(([name, id]) => name.startsWith(prefix) && isId(id) && believed(name, id));
  return new Map(tracking.map(([name, id]) => [BRANCHES + name.slice(prefix.length), id]));
}

async function dryRun(push: PushCommand, source: PushSource, from: Git, to: Git): Promise<string[][]> {
  const { config, remote } = source;
  const isNamed = push.subcommand !== "send-pack" && config.all(`remote.${remote}.url`).length > 0;
  const settings = config.entries.filter(([key]) => MATCHING_SETTINGS.test(key));
  if (push.subcommand === "send-pack") settings.push(["push.default", "matching"]);
  if (isNamed) settings.push([`remote.${remote}.url`, to.folder]);
  const environment = Object.fromEntries([
    ["GIT_CONFIG_COUNT", String(settings.length)],
    ["GIT_ALLOW_PROTOCOL", "file"],
    ...settings.flatMap(([key, value], at) => [
      [`GIT_CONFIG_KEY_${at}`, key],
      [`GIT_CONFIG_VALUE_${at}`, value],
    ]),
  ]);
  const options = MATCHING_OPTIONS.filter((name) => push.options.has(name)).map((name) => `--${name}`);
  if (push.options.has("force-with-lease")) options.push("--force");
  from.keep("HEAD", `${source.refs.get("HEAD")}\n`);
  const args = [
    "push",
    "--dry-run",
    "--porcelain",
    RECEIVER,
    ...options,
    "--",
    isNamed ? remote : to.folder,
    ...push.refspecs,
  ];
  const lines = linesOf(await from.run(args, { environment, answers: [1, 128, 129] }));
  return lines.flatMap((line) => {
    const fields = /^(.)\t(.*):([^:\t]+)\t/.exec(line)?.slice(1);
    return fields ? [fields] : [];
  });
}

/** Undefined if any ref of the remote could move. `scratch` is a folder that no run can write. */
export async function planPush(
  push: PushCommand,
  source: PushSource,
  { local }: UrlTarget,
  theirs: Refs,
  scratch: string,
): Promise<PushedRef[] | undefined> {
  const { config, remote } = source;
  const refspecs = push.refspecs.length > 0 ? push.refspecs : config.all(`remote.${remote}.push`);
  if (push.unknown || (!local && (push.options.has("mirror") || push.options.has("prune")))) return undefined;
  // Another machine's refs may have moved since they were fetched, and only a lease would notice.
  const blind = !local && (push.options.has("force") || refspecs.some((refspec) => refspec.startsWith("+")));
  const folder = mkdtempSync(join(scratch, "push-"));
  try {
    const from = standIn(source.common, join(folder, "from"), source.refs);
    const lines = await dryRun(push, source, from, standIn(local ?? source.common, join(folder, "to"), theirs));
    if (lines.length === 0 && !local)
      return push.refspecs.map((refspec) => guessRef(refspec, blind || push.options.has("delete")));
    const moving = lines.filter(([flag]) => (flag === "=" ? blind : flag !== "!" || !local));
    const input = moving.map(([, name]) => `${name || "(none)"}\n`).join("");
    const ids = linesOf(await from.run(["cat-file", "--batch-check=%(objectname)"], { input }));
    return moving.map(([flag, pushed, given = ""], at) => {
      const name = local ? given : given.replace(/^refs\/heads\/heads\//, BRANCHES);
      const after = isId(ids[at]) ? ids[at] : undefined;
      return { name, before: theirs.get(name), after, source: pushed, rewrites: blind || flag === "+" || flag === "-" };
    });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** For a refspec that only the real remote or a reflog can resolve. */
function guessRef(refspec: string, forced: boolean): PushedRef {
  const name = toBytes(refspec.replace(/^\+|.*:/g, "").replace(/^(refs\/)?heads\//, ""));
  const rewrites = forced || refspec.startsWith(":");
  return { name: name.startsWith("refs/") ? name : BRANCHES + name, rewrites, unknown: true };
}
