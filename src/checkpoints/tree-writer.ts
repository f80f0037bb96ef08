import type { Bytes } from "../evaluate/operation.ts";
import { S } from "../system/constants.ts";
import type { Folder } from "../system/folder.ts";
import { OWNER_ALL, PERMISSIONS } from "./file-copier.ts";
import { below, splitPath } from "./listing.ts";

/** New content is written under this name, and then renamed. Git takes it for no ref. */
export const DRAFT = ".actplane-undo.lock";

interface FileContent {
  bytes: Buffer;
  /** Without one, the bytes are a symlink's target. */
  mode?: number;
  modifiedMs?: number;
}

/** Changes what lies below a folder, each name in one step, and never through a symlink. */
export class TreeWriter {
  /** The modes that folders are to have in the end. Until then their owner may do anything in them. */
  private readonly modes = new Map<Bytes, number>();
  /** The folders on the way to the one that was used last. */
  private readonly opened: { name: Bytes; folder: Folder }[] = [];

  constructor(private readonly top: Folder) {}

  /** Throws if a name on the way is no folder. With `create`, missing ones are made. */
  folder(path: Bytes, create = false): Folder {
    let [reached, reachedPath] = [this.top, ""];
    for (const [depth, name] of path.split("/").filter(Boolean).entries()) {
      reachedPath = below(reachedPath, name);
      if (this.opened[depth]?.name !== name) {
        this.closeFrom(depth);
        const folder = reached.descend(name, create);
        if (!folder) throw new Error("something that is no folder is in the way");
        this.opened.push({ name, folder });
        this.openUp(folder, reachedPath);
      }
      reached = this.opened[depth]?.folder as Folder;
    }
    return reached;
  }

  private openUp(folder: Folder, path: Bytes): void {
    const stat = folder.stat();
    if (!stat || (stat.mode & OWNER_ALL) === OWNER_ALL || stat.uid !== process.geteuid?.()) return;
    if (!this.modes.has(path)) this.modes.set(path, stat.mode & PERMISSIONS);
    folder.setMode("", (stat.mode & PERMISSIONS) | OWNER_ALL);
  }

  private closeFrom(depth: number): void {
    for (const { folder } of this.opened.splice(depth)) folder[Symbol.dispose]();
  }

  /** Unless it may `replace` one, it fails if a file or link has the name. */
  put(path: Bytes, { bytes, mode, modifiedMs }: FileContent, replace: boolean): void {
    const [parent, name] = splitPath(path);
    const folder = this.folder(parent);
    folder.remove(DRAFT);
    try {
      if (mode === undefined) folder.makeLink(DRAFT, bytes.toString("latin1"));
      else folder.create(DRAFT, bytes, mode, modifiedMs);
      if (!replace) removeSpecial(folder, name);
      folder.rename(DRAFT, name, replace);
    } catch (error) {
      folder.remove(DRAFT);
      throw error;
    }
  }

  /** A folder must be empty, but for FIFOs and sockets. */
  remove(path: Bytes): void {
    const [parent, name] = splitPath(path);
    if (this.folder(parent).stat(name)?.type === S.IFDIR) {
      const folder = this.folder(path);
      for (const each of folder.names() ?? []) removeSpecial(folder, each);
      this.closeFrom(path.split("/").length - 1);
    }
    this.folder(parent).remove(name);
    this.modes.delete(path);
  }

  /** Makes the folder, unless it is there. */
  makeFolder(path: Bytes, mode: number): void {
    const [parent, name] = splitPath(path);
    const folder = this.folder(parent);
    removeSpecial(folder, name);
    if (!folder.stat(name)) folder.makeFolder(name, OWNER_ALL);
    this.folder(path);
    this.modes.set(path, mode);
  }

  /** Gives the folders their modes, the deepest first. */
  [Symbol.dispose](): void {
    for (const [path, mode] of [...this.modes].sort(([a], [b]) => (a < b ? 1 : -1)))
      this.folder(path).setMode("", mode);
    this.closeFrom(0);
  }
}

/** A FIFO or a socket holds no data, and no checkpoint lists it. */
function removeSpecial(folder: Folder, name: Bytes): void {
  const type = folder.stat(name)?.type;
  if (type === S.IFIFO || type === S.IFSOCK) folder.remove(name);
}
