import { lstatSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { PolicyError } from "../policy/error.ts";
import { POLICY_NAME } from "../policy/policy.ts";
import { ancestorsOf, causeOf, followLinks, isWithin, readSmallFile, refusePipe, requireExactName } from "./files.ts";
import { findRepository, type Repository } from "./git.ts";
import { findPolicy } from "./load.ts";

export interface FoundPolicies {
  /** The one that binds the whole run. */
  project?: string;
  /** Those that bind only their own folder, each after those above it. */
  folders: string[];
  /** The top level of the repository. */
  top?: string;
}

const INDEX = { version: 4, count: 8, entries: 12 } as const;
/** An entry begins with the fields of a `stat`, which are followed by the object's id, the flags and the name. */
const ENTRY_STAT_BYTES = 40;
const EXTENDED_FLAG = 0x40;
/** In this version of the index, each name is stored as a change to the one before. */
const COMPRESSED = 4;
const LONGEST_CONFIG = 1 << 20;
const SUFFIX = `/${POLICY_NAME}`;

/** The entry itself, so that one which cannot be read fails the launch instead of being skipped. */
function exists(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ENOTDIR";
  }
}

/**
 * The policies of the repository that `cwd` is in: those on the way from its top down to `cwd`, and all that git
 * tracks. The first on that way is the project's; with none there, the nearest above the repository is.
 */
export function findPolicies(cwd: string): FoundPolicies {
  const here = requireExactName(followLinks(resolve(cwd)));
  const repository = findRepository(here);
  const onTheWay = ancestorsOf(here)
    .filter((folder) => repository && isWithin(folder, repository.top))
    .map((folder) => join(folder, POLICY_NAME))
    .filter(exists);
  const project = onTheWay.at(-1) ?? findPolicy(here);
  const all = new Set([...onTheWay, ...(repository ? trackedPolicies(repository) : [])]);
  const folders = [...all].filter((path) => path !== project).sort((a, b) => (dirname(a) < dirname(b) ? -1 : 1));
  return { project: project && refusePipe(project), folders: folders.map(refusePipe), top: repository?.top };
}

/** Read from git's index, and from those of the submodules. Starting git would cost more than the rest of a launch. */
function trackedPolicies({ top, own, common }: Repository): string[] {
  const sha256 = /^\s*objectformat\s*=\s*sha256/im.test(readSmallFile(join(common, "config"), LONGEST_CONFIG));
  // A split index keeps most entries in a second file.
  const indexes = readdirSync(own).filter((name) => name === "index" || name.startsWith("sharedindex."));
  const tracked = indexes.flatMap((name) => policiesInIndex(join(own, name), sha256 ? 32 : 20));
  const modules = readSmallFile(join(top, ".gitmodules"), LONGEST_CONFIG).matchAll(/^\s*path\s*=\s*"?([^"\r\n]+)/gm);
  const inModules = [...modules].flatMap(([, path = ""]) => {
    const folder = followLinks(join(top, path.trim()));
    const module = folder !== top && isWithin(folder, top) ? findRepository(folder) : undefined;
    return module?.top === folder ? trackedPolicies(module) : [];
  });
  return [...tracked.map((name) => join(top, name)), ...inModules].filter((path) => exists(requireExactFolder(path)));
}

const requireExactFolder = (path: string): string => join(requireExactName(dirname(path)), POLICY_NAME);

function policiesInIndex(file: string, idBytes: number): string[] {
  try {
    if (!statSync(file).isFile()) throw new Error("it is not a regular file");
    const index = readFileSync(file);
    if (index.readUInt32BE(INDEX.version) !== COMPRESSED && !index.includes(`${POLICY_NAME}\0`)) return [];
    const policies = namesIn(index, idBytes).filter((name) => name === POLICY_NAME || name.endsWith(SUFFIX));
    return policies.map((name) => Buffer.from(name, "latin1").toString()).toArray();
  } catch (error) {
    const cause = error instanceof RangeError ? "it is damaged" : causeOf(error);
    const message = `cannot read git's index ${file}, which lists the policies of subfolders: ${cause}`;
    throw new PolicyError(message, undefined, "repair it, or name a policy with --policy");
  }
}

/** Each byte of a name is one character. */
function* namesIn(index: Buffer, idBytes: number): Generator<string> {
  const compressed = index.readUInt32BE(INDEX.version) === COMPRESSED;
  let start: number = INDEX.entries;
  let name = "";
  for (let left = index.readUInt32BE(INDEX.count); left > 0; left--) {
    const flags = start + ENTRY_STAT_BYTES + idBytes;
    let at = flags + (index.readUInt8(flags) & EXTENDED_FLAG ? 4 : 2);
    let dropped = compressed ? -1 : name.length;
    for (let more = compressed; more; more = index.readUInt8(at++) >= 0x80) {
      dropped = (dropped + 1) * 0x80 + (index.readUInt8(at) & 0x7f);
    }
    const end = index.indexOf(0, at);
    if (end < 0) throw new RangeError();
    name = name.slice(0, name.length - dropped) + index.toString("latin1", at, end);
    yield name;
    start = compressed ? end + 1 : start + ((end - start + 8) & ~7);
  }
}
