import type { Bytes } from "../../../evaluate/operation.ts";
import { AT, O, PATH_MAX, POLL } from "../../../system/constants.ts";
import type { Epoll } from "../../../system/epoll.ts";
import { check, close } from "../../../system/libc.ts";
import { type Mount, readMounts } from "../../../system/mounts.ts";
import { openAt, pinFile } from "../../../system/open.ts";
import { readLink } from "../../../system/proc.ts";
import { FILESYSTEM, filesystemOf, type Stat, statPath } from "../../../system/stat.ts";
import { Fault, Guarded, statOf } from "../failure.ts";
import type { Target } from "./target.ts";

const TOO_LONG = `the path is longer than ${PATH_MAX} bytes`;
const DELETED = " (deleted)";
const FOREIGN_MOUNTS_REMEMBERED = 4096;

/** `path` with its leading folder `from` replaced by `to`, or undefined if it does not lie there. */
function rebase(path: Bytes, from: Bytes, to: Bytes): Bytes | undefined {
  const length = from === "/" ? 0 : from.length;
  if (!path.startsWith(from) || (path.length > length && path[length] !== "/")) return undefined;
  const rest = path === "/" ? "" : path.slice(length);
  return to === "/" ? rest || "/" : to + rest;
}

export const joinPath = (folder: Bytes, name: Bytes): Bytes => (folder === "/" ? `/${name}` : `${folder}/${name}`);

/** Call before giving a file a name. The kernel could not tell the supervisor a longer one once that was done. */
export function requireShortPath(path: Bytes | undefined): void {
  if (path !== undefined && path.length >= PATH_MAX) throw new Fault(TOO_LONG);
}

const isAt = (path: Bytes, { id }: Stat): boolean => statPath(path, AT.SYMLINK_NOFOLLOW)?.id === id;

/** Gives each file the path by which the launcher knows it, whichever mount it was reached through. */
export class LauncherPaths {
  /** The supervisor's /proc/self/fd. */
  readonly descriptors = check(pinFile("/proc/self/fd"), "/proc/self/fd");
  private readonly changes = check(openAt(AT.FDCWD, "/proc/self/mountinfo", O.RDONLY | O.CLOEXEC), "mountinfo");
  private own = new Map<number, Mount>();
  /** The mount that holds the project, with the project's path within that filesystem. */
  private project: { mount: Mount; inner: Bytes } | undefined;
  /** By mount and device, since a mount's id is soon used again. Null: the launcher has no view of it. */
  private readonly foreign = new Map<string, Mount | null>();

  constructor(
    readonly root: Bytes,
    epoll: Epoll,
  ) {
    epoll.watch(this.changes, POLL.PRI, () => this.refresh());
    this.refresh();
  }

  /** The file behind one of the supervisor's descriptors. `spelling` is its resolved path, if that is known. */
  describe(tid: number, fd: number, spelling?: Bytes): Target {
    const stat = statOf(fd);
    const seen = spelling ?? this.seen(fd, stat);
    return {
      fd,
      stat,
      seen,
      path: this.translate(fd, stat, seen, tid),
      proc: this.isProc(fd, stat) ? "other" : undefined,
      readable: false,
    };
  }

  isProc(fd: number, stat: Stat): boolean {
    const mount = this.own.get(stat.mount);
    return mount ? mount.type === "proc" : stat.device < 2 ** 20 && filesystemOf(fd) === FILESYSTEM.PROC;
  }

  isOwnMount(stat: Stat): boolean {
    return this.own.has(stat.mount);
  }

  /** The path of an open file within its own mount namespace. A deleted file keeps its last one. */
  private seen(fd: number, stat: Stat): Bytes {
    const link = readLink(`${fd}`, this.descriptors);
    if (link === undefined) throw new Fault(TOO_LONG);
    return link.endsWith(DELETED) && !isAt(link, stat) ? link.slice(0, -DELETED.length) : link;
  }

  /** `seen` as the launcher would spell it. `tid` is a thread in whose namespace the file may be. */
  private translate(fd: number, stat: Stat, seen: Bytes, tid: number): Bytes | undefined {
    const own = this.own.get(stat.mount);
    if (own) return this.preferProject(own, seen) ?? seen;
    if (seen[0] !== "/") return undefined;
    const key = `${stat.mount}:${stat.device}`;
    const known = this.foreign.get(key);
    if (known === null) return undefined;
    const remembered = known && this.views(known, seen).find((path) => isAt(path, stat));
    if (remembered) return remembered;

    const mount = this.findForeign(stat.mount, tid);
    const views = mount ? this.views(mount, seen) : [];
    if (this.foreign.size >= FOREIGN_MOUNTS_REMEMBERED) this.foreign.clear();
    if (mount && views.length) {
      this.foreign.set(key, mount);
      return views.find((path) => isAt(path, stat)) ?? views[0];
    }
    const path = mount && !this.hasDevice(mount.device) ? undefined : this.guess(fd, stat, seen);
    if (path !== undefined) return path;
    // An overlay shows files under names that cannot be traced to their own. Mounting one is denied, but that call
    // names its type in memory that another thread can change, so its files are refused as well.
    if (filesystemOf(fd) === FILESYSTEM.OVERLAY) throw new Guarded("mount", seen);
    if (mount && !this.hasDevice(mount.device)) this.foreign.set(key, null);
    return undefined;
  }

  /** The path of a file that may have been renamed since it was found. */
  current({ fd, stat }: { fd: number; stat: Stat }): Bytes | undefined {
    const seen = readLink(`${fd}`, this.descriptors);
    const own = this.own.get(stat.mount);
    if (own && seen) return this.preferProject(own, seen) ?? seen;
    const foreign = this.foreign.get(`${stat.mount}:${stat.device}`);
    return foreign && seen ? this.views(foreign, seen).find((path) => isAt(path, stat)) : undefined;
  }

  close(): void {
    close(this.descriptors);
    close(this.changes);
  }

  private refresh(): void {
    this.own = new Map(readMounts("self").map((mount) => [mount.id, mount]));
    this.foreign.clear();
    const mount = this.own.get(statPath(this.root)?.mount ?? -1);
    const inner = mount && rebase(this.root, mount.point, mount.root);
    this.project = mount && inner ? { mount, inner } : undefined;
  }

  private hasDevice(device: number): boolean {
    return this.own.values().some((mount) => mount.device === device);
  }

  /** The path in the project of a file that was reached through another mount of the same filesystem. */
  private preferProject(mount: Mount, seen: Bytes): Bytes | undefined {
    const { project } = this;
    if (!project || mount === project.mount || mount.device !== project.mount.device) return undefined;
    const inner = rebase(seen, mount.point, mount.root);
    return inner && rebase(inner, project.inner, this.root);
  }

  /** Every path that the launcher has for a file on a foreign mount, the best first. */
  private views(mount: Mount, seen: Bytes): Bytes[] {
    const inner = rebase(seen, mount.point, mount.root);
    if (inner === undefined) return [];
    const preferred = this.preferProject(mount, seen);
    const views = preferred ? [preferred] : [];
    for (const own of this.own.values()) {
      const path = own.device === mount.device ? rebase(inner, own.root, own.point) : undefined;
      if (path === undefined) continue;
      if (own === this.project?.mount) views.splice(preferred ? 1 : 0, 0, path);
      else views.push(path);
    }
    return views;
  }

  private findForeign(id: number, tid: number): Mount | undefined {
    const mount = readMounts(tid).find((each) => each.id === id);
    // Under `chroot`, mountinfo counts from the thread's root and a descriptor's link from the namespace's.
    const point = mount && rebase(mount.point, "/", readLink(`/proc/${tid}/root`) ?? "/");
    return mount && point ? { ...mount, point } : undefined;
  }

  /** For a mount that is detached, or outside the thread's root: the file must be found where it seems to be. */
  private guess(fd: number, stat: Stat, seen: Bytes): Bytes | undefined {
    const mounts = [...this.own.values()].filter(({ device }) => device === stat.device);
    const path = [seen, ...mounts.map(({ point }) => rebase(seen, "/", point) as Bytes)].find((each) =>
      isAt(each, stat),
    );
    if (path !== undefined) {
      const own = this.own.get(statPath(path, AT.SYMLINK_NOFOLLOW)?.mount ?? -1);
      return (own && this.preferProject(own, path)) ?? path;
    }
    // Each subvolume of btrfs has a device number of its own, which no mount need show.
    if (mounts.length || filesystemOf(fd) === FILESYSTEM.BTRFS)
      throw new Fault("the file is on a mount that the launcher cannot place", seen);
    return undefined;
  }
}
