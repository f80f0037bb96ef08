/** Records what one checkout held each time that a command of a `passed` succeeded, from run to run. */

import { existsSync, linkSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import type { Bytes } from "../evaluate/operation.ts";
import { writeAtomically } from "../project/files.ts";
import { type Entry, type FileEntry, holds, listPossibleChanges, readEntry, statOf } from "./checkout.ts";
import { readBytes, splitAtNul } from "./files.ts";
import type { Git } from "./git.ts";

const FORMAT = 1;
/** For each command. An earlier pass counts again when its content comes back, as after a switch of branches. */
const KEPT_PASSES = 8;
/** A pass is stored against a copy of git's index. When no pass fits, the checkout is scanned once for each copy. */
const KEPT_INDEXES = 2;
const KEPT_DAYS = 30;

/** The tested content is that of a copy of git's index, except for `files`, where null is a file that was not there. */
interface Pass {
  timeMs: number;
  index: string;
  files: [path: Bytes, entry: Entry | null][];
}

/** A command, and the files that its passes are about. */
export interface Check {
  key: string;
  wanted(path: Bytes): boolean;
}

/** What the checkout holds, as its differences from an index. */
export interface CheckoutState {
  index: string;
  files: Map<Bytes, FileEntry | undefined>;
  /** When each path last changed whose times differ from the index's. For one that is gone, when its folder did. */
  touched: Map<Bytes, { timeMs: number; gone: boolean }>;
}

/** How a checkout differs from a pass. The pass counts if both lists are empty. */
interface Comparison {
  timeMs: number;
  /** Files that have changed since the pass. */
  changed: Bytes[];
  /** Files of which a commit holds other content than the checkout. */
  uncommitted: Bytes[];
}

/** By the name of an index. It lets the checks of one verdict share a scan of the checkout. */
export type ScanCache = Map<string, ReturnType<typeof listPossibleChanges>>;

export class Passes {
  private readonly folder: string;
  private readonly hashed = new Map<Bytes, { version: string; entry?: FileEntry }>();

  /** `store` is a folder that no run can write. */
  constructor(
    private readonly git: Git,
    readonly top: string,
    store: string,
  ) {
    this.folder = join(store, Bun.SHA256.hash(top, "hex").slice(0, 32));
  }

  /** A file is read again only when its inode has changed. */
  private async entryOf(path: Bytes): Promise<FileEntry | undefined> {
    const stat = statOf(this.top, path);
    // Within one tick of the clock, a second change would leave the same time.
    const settled = stat?.isFile() && stat.ctimeMs < Date.now() - 1000;
    const version = `${stat?.ino} ${stat?.ctimeMs}`;
    const known = this.hashed.get(path);
    if (known?.version === version) return known.entry;
    const entry = await readEntry(this.git.hash, this.top, path);
    if (settled) this.hashed.set(path, { version, entry });
    return entry;
  }

  private changedMs(path: Bytes): number {
    return statOf(this.top, path)?.ctimeMs ?? (path === "." ? 0 : this.changedMs(posix.dirname(path)));
  }

  async read({ wanted }: Check, index: string, scans: ScanCache = new Map()): Promise<CheckoutState> {
    const content: CheckoutState = { index, files: new Map(), touched: new Map() };
    const candidates = await scans.getOrInsertComputed(basename(index), () =>
      listPossibleChanges(this.git, this.top, index),
    );
    for (const { path, before, after } of candidates.filter((each) => wanted(each.path))) {
      const entry = after && (await this.entryOf(path));
      if (!holds(entry, before)) content.files.set(path, entry);
      content.touched.set(path, { timeMs: this.changedMs(path), gone: !entry });
    }
    return content;
  }

  private fileOf({ key }: Check): string {
    return join(this.folder, `${Bun.SHA256.hash(key, "hex").slice(0, 32)}.json`);
  }

  /** Newest first. A file that a later release wrote, or that a crash cut short, counts as empty. */
  private load(file: string): Pass[] {
    try {
      const { format, passes } = JSON.parse(Buffer.from(readBytes(file), "latin1").toString());
      return format === FORMAT ? passes : [];
    } catch {
      return [];
    }
  }

  private save(check: Check, passes: Pass[]): void {
    const file = this.fileOf(check);
    writeAtomically(file, JSON.stringify({ format: FORMAT, passes }));
    const names = readdirSync(this.folder);
    const lists = names.filter((name) => name.endsWith(".json")).map((name) => this.load(join(this.folder, name)));
    const used = new Set(lists.flat().map(({ index }) => index));
    for (const name of names)
      if (name.endsWith(".index") && !used.has(name)) rmSync(join(this.folder, name), { force: true });
    for (const other of readdirSync(dirname(this.folder)).map((name) => join(dirname(this.folder), name))) {
      const usedMs = statSync(other, { throwIfNoEntry: false })?.mtimeMs ?? 0;
      if (usedMs < Date.now() - KEPT_DAYS * 86_400_000) rmSync(other, { recursive: true, force: true });
    }
  }

  record(check: Check, content: CheckoutState): void {
    const index = basename(content.index);
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    if (existsSync(content.index) && !existsSync(join(this.folder, index)))
      linkSync(content.index, join(this.folder, index));
    const files: Pass["files"] = [...content.files].map(([path, file]) => [
      path,
      file ? { mode: file.mode, id: file.id } : null,
    ]);
    const older = this.load(this.fileOf(check)).filter(
      (pass) => pass.index !== index || changesSince(pass, content).length,
    );
    const passes = [{ timeMs: Date.now(), index, files }, ...older].slice(0, KEPT_PASSES);
    const indexes = [...new Set(passes.map((pass) => pass.index))].slice(0, KEPT_INDEXES);
    this.save(
      check,
      passes.filter((pass) => indexes.includes(pass.index)),
    );
  }

  /** Drops the passes on the content that the checkout has now, on which the command has just failed. */
  async revoke(check: Check): Promise<void> {
    const [passes, scans]: [Pass[], ScanCache] = [this.load(this.fileOf(check)), new Map()];
    const kept: Pass[] = [];
    for (const pass of passes) {
      if (changesSince(pass, await this.read(check, join(this.folder, pass.index), scans)).length) kept.push(pass);
    }
    if (kept.length < passes.length) this.save(check, kept);
  }

  /** Compares the checkout with the pass that fits it, or else the latest. `committed` has a commit's changed files. */
  async compare(
    check: Check,
    committed: Map<Bytes, Entry | undefined>,
    scans: ScanCache,
  ): Promise<Comparison | undefined> {
    const paths = [...committed.keys()].filter(check.wanted);
    let latest: Comparison | undefined;
    for (const pass of this.load(this.fileOf(check))) {
      const content = await this.read(check, join(this.folder, pass.index), scans);
      const changed = [...changesSince(pass, content), ...(await this.ignoredSince(pass, content, paths))];
      latest ??= { timeMs: pass.timeMs, changed, uncommitted: [] };
      if (changed.length > 0) continue;
      const uncommitted: Bytes[] = [];
      for (const path of paths) if (!holds(await this.entryOf(path), committed.get(path))) uncommitted.push(path);
      return { timeMs: pass.timeMs, changed, uncommitted };
    }
    return latest;
  }

  /**
   * Those of the paths that git ignores and that are newer than the pass. `git add --force` can commit them unscanned.
   */
  private async ignoredSince({ timeMs }: Pass, { index, touched }: CheckoutState, paths: Bytes[]): Promise<Bytes[]> {
    const newer = paths.filter((path) => !touched.has(path) && (statOf(this.top, path)?.ctimeMs ?? 0) > timeMs);
    const tracked = new Set(newer.length ? splitAtNul(await this.git.run(["ls-files", "-z"], { index })) : []);
    return newer.filter((path) => !tracked.has(path));
  }
}

function changesSince(pass: Pass, { files }: CheckoutState): Bytes[] {
  const tested = new Map(pass.files);
  const isSame = (path: Bytes): boolean =>
    tested.has(path) && files.has(path) && holds(files.get(path), tested.get(path) ?? undefined);
  return [...new Set([...tested.keys(), ...files.keys()])].filter((path) => !isSame(path));
}
