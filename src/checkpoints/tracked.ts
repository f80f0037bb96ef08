import { join } from "node:path";
import type { Bytes } from "../evaluate/operation.ts";
import { pathIn, readBytes, readRegularFile } from "../git/files.ts";
import type { HashName, Oid } from "../git/git.ts";
import { forEachIndexEntry, INDEX_FIELD, idBytesOf } from "../git/index-entries.ts";
import type { Stat } from "../system/stat.ts";
import { splitPath } from "./listing.ts";

/** Fewer files than this are read sooner than git is asked for its settings. */
const WORTH_ASKING = 500;
const CONVERTS = /^[^#\n]*\s(text|eol|crlf|filter|ident|working-tree-encoding)(?![\w-])/m;

/** The files in git's index, whose content git has. The index is read only if a scan meets something new. */
export class TrackedFiles {
  private index: Buffer = Buffer.alloc(0);
  private starts?: Map<Bytes, number>;
  private children?: Map<Bytes, Set<Bytes>>;
  private believed = false;

  /** `stat` is the index's. */
  constructor(
    private readonly own: string,
    private readonly hash: HashName,
    readonly stat: Stat | undefined,
  ) {}

  private entries(): Map<Bytes, number> {
    if (this.starts) return this.starts;
    const starts = new Map<Bytes, number>();
    try {
      this.index = readRegularFile(join(this.own, "index")) ?? this.index;
      forEachIndexEntry(this.index, this.hash, (path, start) => starts.set(path, start));
    } catch {
      // Without an index, or with a damaged one, every file is copied.
      starts.clear();
    }
    this.starts = starts;
    return starts;
  }

  idOf(path: Bytes): Oid | undefined {
    const start = this.entries().get(path);
    if (start === undefined) return undefined;
    return this.index.toString("hex", start + INDEX_FIELD.id, start + INDEX_FIELD.id + idBytesOf(this.hash));
  }

  /** The names in a folder that are tracked, or have something tracked below them. */
  namesIn(folder: Bytes): Set<Bytes> {
    if (!this.children) {
      this.children = new Map();
      for (const path of this.entries().keys()) this.addChild(this.children, path);
    }
    return this.children.get(folder) ?? new Set();
  }

  private addChild(children: Map<Bytes, Set<Bytes>>, path: Bytes): void {
    const [folder, name] = splitPath(path);
    const known = children.get(folder);
    children.set(folder, (known ?? new Set<Bytes>()).add(name));
    if (!known && folder) this.addChild(children, folder);
  }

  /**
   * Spares a first scan the reading of every file, by taking the index's word for those whose times it has. That holds
   * only if git stores files byte for byte here.
   */
  async believeTimes(top: string, common: string, userAttributes: string): Promise<void> {
    const paths = [...this.entries().keys()];
    if (paths.length < WORTH_ASKING) return;
    const lists = paths.filter((path) => path.endsWith("/.gitattributes")).map((path) => pathIn(top, path));
    const outer = [join(top, ".gitattributes"), join(common, "info/attributes"), userAttributes];
    if ([...lists, ...outer].some((list) => CONVERTS.test(readBytes(list)))) return;
    const config = await (await import("../git/config.ts")).readConfig(this.own).catch(() => undefined);
    this.believed = config !== undefined && !config.isOn("core.autocrlf") && !config.get("core.attributesfile");
  }

  /** The id of a file that has not changed since git last read it. */
  unchangedId(path: Bytes, { changedMs, size }: Stat): Oid | undefined {
    const start = this.believed ? this.entries().get(path) : undefined;
    if (start === undefined || changedMs >= (this.stat?.modifiedMs ?? 0)) return undefined;
    const word = (offset: number): number => this.index.readUInt32BE(start + offset);
    const indexedMs = word(INDEX_FIELD.changed) * 1e3 + word(INDEX_FIELD.changed + 4) / 1e6;
    return indexedMs === changedMs && word(INDEX_FIELD.size) === size ? this.idOf(path) : undefined;
  }
}
