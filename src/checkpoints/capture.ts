/** Puts the present state of a project into its store. */

import { homedir } from "node:os";
import { join, relative } from "node:path";
import { type Bytes, toBytes } from "../evaluate/operation.ts";
import { readBytes } from "../git/files.ts";
import { hashNameOf, type Oid } from "../git/git.ts";
import { type Refs, readRefs } from "../git/refs.ts";
import { followLinks, isWithin } from "../project/files.ts";
import { findRepository } from "../project/git.ts";
import { Folder } from "../system/folder.ts";
import { IgnoreRules } from "./ignore-rules.ts";
import { keepObjects } from "./kept-objects.ts";
import { LIMITS } from "./limits.ts";
import type { Omitted } from "./listing.ts";
import { LookAhead } from "./look-ahead.ts";
import { Scan } from "./scan.ts";
import type { RepositoryState, State, Store, Subject } from "./store.ts";
import { TrackedFiles } from "./tracked.ts";

/** What is kept of a git folder besides refs and objects. */
const GIT_FILES = [
  /^(index|sharedindex\.\w+|config(\.worktree)?|shallow|commondir|gitdir)$/,
  /^(MERGE|CHERRY_PICK|REVERT|REBASE)_(HEAD|MSG|MODE)$/,
  /^(logs(\/refs(\/stash)?)?|info(\/(exclude|attributes|sparse-checkout))?)$/,
  /^(hooks|rebase-merge|rebase-apply|sequencer)(\/|$)/,
];
const SHARED_GIT_FILES = /^logs(\/refs(\/stash)?)?$/;

export interface Capture extends State {
  omitted: Omitted[];
  /** The store has its own link to each of git's objects, or its own copy. */
  keepsObjects: boolean;
}

const home = (): string => process.env.HOME || homedir();
const userGitFile = (name: string): string => join(process.env.XDG_CONFIG_HOME || join(home(), ".config"), "git", name);

/** The whole checkout around a project's root, without `ownPaths`. A repository of dotfiles is no project's. */
export function subjectAt(root: string, ownPaths: string[]): Subject {
  const found = findRepository(root);
  const repository = found && (found.top === root || found.top !== followLinks(home())) ? found : undefined;
  const top = repository?.top ?? root;
  const git = repository && { own: followLinks(repository.own), common: repository.common };
  const skipped = [...ownPaths, ...(git ? [git.own] : [])].map((path) => followLinks(path));
  return {
    top,
    git,
    hash: git ? hashNameOf(git.common) : "sha1",
    skipped: skipped.filter((path) => isWithin(path, top)).map((path) => toBytes(relative(top, path))),
  };
}

export const decodeRefs = (encoded: Buffer): Refs => new Map(JSON.parse(encoded.toString("latin1")));

const isFirstScan = (store: Store): boolean => store.database.query("SELECT 1 FROM scanned").get() === null;

export const lookAheadIn = (store: Store, { top }: Subject): LookAhead => new LookAhead(store, "files", toBytes(top));

/** `atRest` says that no process of a run is at work. */
export async function capture(
  store: Store,
  subject: Subject,
  atRest: boolean,
  lookAhead = lookAheadIn(store, subject),
): Promise<Capture> {
  const { top, git, hash, skipped } = subject;
  using own = git && Folder.open(toBytes(git.own));
  const tracked = git && own && new TrackedFiles(git.own, hash, own.stat("index"));
  if (tracked && isFirstScan(store)) await tracked.believeTimes(top, git.common, userGitFile("attributes"));
  const lists = git ? [userGitFile("ignore"), join(git.common, "info/exclude")] : [];
  using folder = Folder.open(toBytes(top));
  // A link that stands where the git folder was is one of the run's changes.
  const wants = (path: Bytes): boolean => !skipped.includes(path) || (path === ".git" && !own);
  const mostEntries = git ? LIMITS.entries : LIMITS.entriesOutsideRepository;
  // With other paths to skip the rules differ too, so that every folder is listed anew.
  const rules = new IgnoreRules([...lists.map(readBytes), `#${JSON.stringify(skipped)}`].join("\n"));
  try {
    return store.inTransaction(() => {
      const ahead = lookAhead.isCurrent ? lookAhead : undefined;
      const scan = new Scan(store, { tree: "files", hash, wants, mostEntries, rules, tracked, ahead, atRest });
      const files = scan.run(folder);
      const repository = git && own && captureRepository(store, subject, git, own);
      // Last, so that every object which the index or a ref was seen to name is among them.
      const keepsObjects = !repository || keepObjects(store, git.common);
      return { files, repository, omitted: scan.omitted, keepsObjects };
    });
  } finally {
    store.dropListings();
  }
}

/** A submodule's name may have slashes, so its git folder is the first on the way that has a `HEAD`. */
function gitFoldersIn(parent: Folder, name: Bytes, depth = 0): Bytes[] {
  using folder = depth < LIMITS.depth && parent.stat(name) ? parent.child(name) : undefined;
  if (!folder) return [];
  if (depth > 0 && folder.stat("HEAD")) return [name];
  return (folder.names() ?? [])
    .flatMap((each) => gitFoldersIn(folder, each, depth + 1))
    .map((path) => `${name}/${path}`);
}

function captureRepository(
  store: Store,
  { hash }: Subject,
  git: NonNullable<Subject["git"]>,
  own: Folder,
): RepositoryState {
  const wants = (path: Bytes): boolean => GIT_FILES.some((pattern) => pattern.test(path)) && !path.endsWith(".sample");
  const scan = (tree: string, folder: Folder | undefined, wants: (path: Bytes) => boolean): Oid =>
    new Scan(store, { tree, hash, wants, mostEntries: LIMITS.entries, atRest: false }).run(folder);
  using common = Folder.open(toBytes(git.common));
  const files = scan("git", own, wants);
  const shared = git.own === git.common ? undefined : scan("shared", common, (path) => SHARED_GIT_FILES.test(path));
  const others = common && ["modules", "worktrees"].flatMap((name) => gitFoldersIn(common, name));
  const refs = [...readRefs(git)].sort(([a], [b]) => (a < b ? -1 : 1));
  const encoded = Buffer.from(JSON.stringify(refs), "latin1");
  return { refs: store.add(hash, encoded), files, shared, others, indexModifiedMs: own.stat("index")?.modifiedMs };
}
