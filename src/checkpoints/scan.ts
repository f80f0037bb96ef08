/** Lists a tree of folders into the store. What has not changed since the last scan costs one `statx`. */

import type { Bytes } from "../evaluate/operation.ts";
import type { HashName, Oid } from "../git/git.ts";
import { S } from "../system/constants.ts";
import type { Folder } from "../system/folder.ts";
import type { Stat } from "../system/stat.ts";
import { FileCopier, type Found, OWNER_ALL, omitted, PERMISSIONS, withPermission } from "./file-copier.ts";
import { IgnoreRules } from "./ignore-rules.ts";
import { lastScan, parseScanned, type Scanned, type Treatment } from "./last-scan.ts";
import { LIMITS } from "./limits.ts";
import { ABSENT, below, type Entry, encodeListing, type Listing, type Omitted } from "./listing.ts";
import type { LookAhead } from "./look-ahead.ts";
import { isSettled, Stamps } from "./stamp.ts";
import type { Store } from "./store.ts";
import type { TrackedFiles } from "./tracked.ts";

const IGNORE_FILE = ".gitignore";

interface ScanOptions {
  /** The name under which the store remembers this tree's last scan. */
  tree: string;
  hash: HashName;
  wants(path: Bytes): boolean;
  mostEntries: number;
  rules?: IgnoreRules;
  tracked?: TrackedFiles;
  ahead?: LookAhead;
  /** No process of a run is at work in the tree. */
  atRest: boolean;
}

/** A folder of the last scan, and where it stands among them. */
type LastFolder = Scanned & { stamps: Stamps; position: number };

interface VisitedFolder extends Treatment {
  folder: Folder;
  stat: Stat | undefined;
  path: Bytes;
  depth: number;
  rules: IgnoreRules | undefined;
}

/** Devices, sockets and FIFOs have no content to keep. */
const isKept = ({ type }: Stat): boolean => type === S.IFREG || type === S.IFDIR || type === S.IFLNK;

/** Takes what the folder holds from `room`, and stops once that is used up. */
function fitsIn(folder: Folder, room: { entries: number; bytes: number }): boolean {
  const names = folder.names() ?? [];
  room.entries -= names.length;
  return (
    room.entries >= 0 &&
    names.every((name) => {
      const stat = folder.stat(name);
      if (stat?.type === S.IFREG && stat.size <= LIMITS.ignoredFileBytes) room.bytes -= stat.size;
      using child = stat?.type === S.IFDIR ? folder.child(name) : undefined;
      return room.bytes >= 0 && (!child || fitsIn(child, room));
    })
  );
}

export class Scan {
  /** What a limit kept out, other than what git ignores. */
  readonly omitted: Omitted[] = [];
  /** The folders of the last scan that this one has not yet left. */
  private readonly last = new Map<Bytes, LastFolder>();
  private readonly copier: FileCopier;
  private readonly startMs = Date.now();
  private entries = 0;

  /** Use it within a transaction. */
  constructor(
    private readonly store: Store,
    private readonly options: ScanOptions,
  ) {
    this.copier = new FileCopier(store, options.hash, options.tracked, options.atRest);
    for (const [position, row] of lastScan(store.database, options.tree).entries())
      this.last.set(row[0], Object.assign(parseScanned(row), { position }));
  }

  /** Returns the id of the top folder's listing. */
  run(folder: Folder | undefined): Oid {
    const { store, options } = this;
    const top = {
      path: "",
      depth: 0,
      rules: options.rules,
      key: options.rules?.key ?? "",
      ignored: false,
      partial: false,
    };
    const id = folder
      ? this.list({ ...top, folder, stat: folder.stat() })
      : store.add(options.hash, encodeListing(new Map()));
    if (!id) throw new Error("the folder cannot be read");
    const forget = store.database.query("DELETE FROM scanned WHERE tree = ? AND path = ?");
    for (const path of this.last.keys()) forget.run(options.tree, path);
    return id;
  }

  private list(place: VisitedFolder): Oid | undefined {
    const { path, key, ignored, partial } = place;
    const last = this.last.get(path);
    const isKnown = last !== undefined && this.isUnchanged(place, last);
    const found = isKnown ? this.find(place, last.notable) : this.look(place);
    if (!found) return undefined;
    this.entries += isKnown ? last.stamps.count : found.length;
    const absent = partial ? [...this.knownNames(path).difference(new Set(found.map(({ name }) => name)))] : [];
    const inner = { ...place, rules: this.rulesIn(place, found) };
    const subfolders = new Map<Bytes, Entry>();
    for (const each of found) if (each.stat.type === S.IFDIR) subfolders.set(each.name, this.subfolder(inner, each));
    const digest = subfolders.size ? digestOf(subfolders) : "";
    this.last.delete(path);
    let scanned: Scanned | undefined = last;
    if (!scanned || !isKnown || scanned.subfolders !== digest) {
      const all = isKnown ? this.find(place, last.names.split("/").filter(Boolean)) : found;
      const listing = this.relist(inner, all, subfolders, last);
      scanned = this.remember(place, { key, ignored, partial, absent, subfolders: digest }, listing, all);
    }
    for (const each of scanned.omitted) this.omitted.push(each);
    return scanned.id;
  }

  /** A folder whose own change time is the same has the same names. */
  private isUnchanged({ folder, key, partial, stat }: VisitedFolder, last: LastFolder): boolean {
    const isChecked = this.options.ahead?.reach(last.position);
    if (partial || last.key !== key || last.changedMs !== stat?.changedMs) return false;
    const mayRead = this.options.atRest && last.omitted.some(({ omission }) => omission === "unreadable");
    return !mayRead && (isChecked || folder.hasStamps(last.names, last.stamps.numbers));
  }

  private look(place: VisitedFolder): Found[] | undefined {
    const names = place.partial ? [...this.knownNames(place.path)] : place.folder.names();
    return names && this.find(place, names.sort());
  }

  private find({ folder, path: parent }: VisitedFolder, names: Bytes[]): Found[] {
    const found: Found[] = [];
    for (const name of names) {
      const path = below(parent, name);
      const stat = this.options.wants(path) ? folder.stat(name) : undefined;
      if (stat && isKept(stat)) found.push({ folder, name, path, stat });
    }
    return found;
  }

  /** What is looked at in a partial folder. The index is read only if it has changed. */
  private knownNames(path: Bytes): Set<Bytes> {
    const { tracked } = this.options;
    const { key = "", names = "", absent = [] } = this.last.get(path) ?? {};
    const indexed = key.endsWith(` ${tracked?.stat?.changedMs}`) ? undefined : tracked?.namesIn(path);
    return new Set([...names.split("/").filter(Boolean), ...absent, ...(indexed ?? [])]);
  }

  private rulesIn({ folder, path, rules, ignored }: VisitedFolder, found: Found[]): IgnoreRules | undefined {
    if (!rules || ignored || !found.some(({ name }) => name === IGNORE_FILE)) return rules;
    const text = folder.read(IGNORE_FILE, LIMITS.smallFileBytes)?.toString("latin1") ?? "";
    return new IgnoreRules(text, path && `${path}/`, rules);
  }

  private subfolder(parent: VisitedFolder, found: Found): Entry {
    const { name, path, stat } = found;
    if (name === ".git") return { ...omitted(stat, "repository"), ignored: true };
    if (stat.isMountRoot) return omitted(stat, "mount");
    if (parent.depth >= LIMITS.depth) return omitted(stat, "deep");
    if (this.entries > this.options.mostEntries) return omitted(stat, "many");
    return withPermission(found, this.options.atRest && (stat.mode & 0o500) !== 0o500 ? OWNER_ALL : 0, () => {
      using folder = parent.folder.child(name);
      if (!folder) return omitted(stat, "unreadable");
      const treatment = this.treat(parent, found, folder);
      const id = this.list({ ...treatment, folder, stat, path, depth: parent.depth + 1, rules: parent.rules });
      const { ignored, partial } = treatment;
      if (!id) return { ...omitted(stat, "unreadable"), ignored };
      const entry: Entry = { kind: "folder", mode: stat.mode & PERMISSIONS, id, ignored };
      return partial ? { ...entry, omission: "folder", modifiedMs: stat.modifiedMs } : entry;
    });
  }

  private treat(parent: VisitedFolder, { path, stat }: Found, folder: Folder): Treatment {
    const last = this.last.get(path);
    const rules = `${parent.rules?.key} `;
    const ignored = last?.key.startsWith(rules) ? last.ignored : parent.ignored || !!parent.rules?.ignores(`${path}/`);
    // What lies in a small ignored folder is small too.
    if (!ignored || (parent.ignored && !parent.partial)) return { key: rules, ignored, partial: false };
    const unchanged = `${rules}${stat.changedMs} `;
    const partial = last?.key.startsWith(unchanged) || !fitsIn(folder, { ...LIMITS.ignoredFolder });
    return { key: partial ? `${unchanged}${this.options.tracked?.stat?.changedMs}` : rules, ignored, partial };
  }

  private relist(place: VisitedFolder, found: Found[], subfolders: Listing, last?: LastFolder): Listing {
    const before = last && this.store.listing(last.id);
    const positions = new Map(last?.names.split("/").map((name, index) => [name, index]));
    const entryOf = (each: Found): Entry => {
      const { name, path, stat } = each;
      if (stat.type === S.IFDIR) return omitted(stat, "unreadable");
      const known = last?.stamps.matches(positions.get(name) ?? -1, stat) && before?.get(name);
      if (known && !(known.omission === "unreadable" && this.options.atRest)) return known;
      const ignored = !this.options.tracked?.idOf(path) && (place.ignored || !!place.rules?.ignores(path));
      return { ...this.copier.copy(each, ignored), ignored };
    };
    return new Map(found.map((each) => [each.name, subfolders.get(each.name) ?? entryOf(each)]));
  }

  private remember(
    { path, stat }: VisitedFolder,
    facts: Treatment & Pick<Scanned, "absent" | "subfolders">,
    listing: Listing,
    found: Found[],
  ): Scanned {
    const { store, options, startMs } = this;
    for (const name of facts.absent) listing.set(name, ABSENT);
    const scanned: Scanned = {
      ...facts,
      changedMs: stat && isSettled(stat, startMs) ? stat.changedMs : 0,
      names: found.map(({ name }) => name).join("/"),
      notable: found.flatMap(({ name, stat }) => (stat.type === S.IFDIR || name === IGNORE_FILE ? name : [])),
      id: store.add(options.hash, encodeListing(listing)),
      omitted: [...listing].flatMap(([name, { omission, ignored }]) =>
        omission && !ignored ? { path: below(path, name), omission } : [],
      ),
    };
    const stamps = Stamps.of(
      found.map(({ stat }) => stat),
      startMs,
    );
    store.database
      .query("INSERT OR REPLACE INTO scanned VALUES (?, ?, ?, ?)")
      .run(options.tree, path, JSON.stringify(scanned), stamps.bytes);
    return scanned;
  }
}

function digestOf(subfolders: Listing): string {
  let text = "";
  for (const { id, ignored, omission } of subfolders.values()) text += `${id}${ignored}${omission}/`;
  return Bun.hash(text).toString(36);
}
