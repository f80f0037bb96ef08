import { constants, copyFileSync, mkdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import type { Bytes } from "../../evaluate/operation.ts";
import type { Edit, ReadBlobs } from "../../git/added-lines.ts";
import {
  changedFiles,
  type Difference,
  type Entry,
  type FileEntry,
  holds,
  MODE,
  parseRawDiff,
  readEntry,
  statOf,
} from "../../git/checkout.ts";
import { pathIn, readRegularFile, splitAtNul } from "../../git/files.ts";
import type { Oid } from "../../git/git.ts";
import { isId } from "../../git/origins.ts";
import { readRefs, resolveRef } from "../../git/refs.ts";
import type { Checkout, WatchedProject } from "./watched-project.ts";

/** Of a larger file that git does not have, the lines are not followed. */
const LARGEST_BYTES = 16 << 20;

type Wanted = (path: Bytes) => boolean;

/** The person's uncommitted edits at the launch, against which `finish` measures what the run has changed. */
export class Baseline {
  /** The edits of earlier runs that left a rule unmet, which count as this run's. */
  carried: Edit[] = [];
  /** A file's content from before those runs, by its id, where git does not have it. */
  earlierContent: (id: Oid) => Buffer | undefined = () => undefined;
  /** The edits in the launch's worktree, as they were last found. */
  latest: Edit[] = [];
  private readonly onDisk = new Map<Oid, { path: Buffer; mode: string }>();

  private constructor(
    private readonly project: WatchedProject,
    private readonly wanted: Wanted,
    private readonly edits: Map<Bytes, Difference<FileEntry>>,
    private readonly head: Oid | undefined,
  ) {}

  /** Copies into `folder` those of the edited files whose lines are wanted too. */
  static async take(project: WatchedProject, wanted: Wanted, withLines: Wanted, folder: string): Promise<Baseline> {
    const { top, index } = project.launched;
    const edits = await changedFiles(project.git, top, await index(), wanted);
    const baseline = new Baseline(project, wanted, byPath(edits), headOf(project, project.launched));
    mkdirSync(folder, { recursive: true });
    for (const { path, after } of edits) {
      const stat = withLines(path) ? statOf(top, path) : undefined;
      if (!after || !stat?.isFile() || stat.size > LARGEST_BYTES) continue;
      copyFileSync(pathIn(top, path), join(folder, after.id), constants.COPYFILE_FICLONE);
      baseline.onDisk.set(after.id, { path: Buffer.from(join(folder, after.id)), mode: after.mode });
    }
    return baseline;
  }

  /** The run's edits in a checkout: what differs from the launch, less what others' commits have brought since. */
  async editsIn(checkout: Checkout): Promise<{ edits: Edit[]; read: ReadBlobs }> {
    const { project, wanted } = this;
    const { top } = checkout;
    const isLaunched = checkout === project.launched;
    const index = await checkout.index();
    const now = byPath(await changedFiles(project.git, top, index, wanted));
    const head = headOf(project, checkout);
    const [base] = head ? project.origins.basesOf(head) : [];
    const brought = base && !(isLaunched && base === this.head) ? await this.against(base, index) : undefined;
    const earlier = isLaunched ? this.edits : undefined;
    let edits: Edit[] = [];
    // Another worktree's index was copied after the run had been at work there, so only the commit says what was old.
    for (const path of new Set([...now.keys(), ...((earlier ?? brought)?.keys() ?? [])])) {
      const indexed =
        (now.get(path) ?? earlier?.get(path))?.before ?? (now.has(path) ? undefined : brought?.get(path)?.after);
      const after = now.has(path) ? now.get(path)?.after : indexed;
      const inBase = brought?.has(path) ? brought.get(path)?.before : indexed;
      const before = !earlier ? inBase : earlier.has(path) ? earlier.get(path)?.after : indexed;
      if (!wanted(path) || holds(after, before) || (brought?.has(path) && holds(after, inBase))) continue;
      edits.push({ path, before, alsoBefore: inBase, after });
    }
    const present = edits.flatMap(({ path, after }) =>
      after && now.has(path) ? [[after.id, { path: pathIn(top, path), mode: after.mode }] as const] : [],
    );
    if (isLaunched) {
      const carried = await this.remainingCarried(top);
      const paths = new Set(this.carried.map(({ path }) => path));
      for (const { path, after } of carried)
        if (after) present.push([after.id, { path: pathIn(top, path), mode: after.mode }]);
      edits = [...edits.filter(({ path }) => !paths.has(path)), ...carried];
      this.latest = edits;
    }
    return { edits, read: (ids) => this.read(ids, new Map([...present, ...this.onDisk])) };
  }

  /** Those of the carried edits that have not been taken back, with what their files hold now. */
  private async remainingCarried(top: string): Promise<Edit[]> {
    const edits: Edit[] = [];
    for (const { path, before, alsoBefore } of this.carried.filter(({ path }) => this.wanted(path))) {
      const after = await readEntry(this.project.git.hash, top, path);
      if (!holds(after, before) && !holds(after, alsoBefore)) edits.push({ path, before, alsoBefore, after });
    }
    return edits;
  }

  /** The differences between a commit and an index. */
  private async against(commit: Oid, index: string): Promise<Map<Bytes, Difference<Entry>>> {
    const args = ["diff-index", "--cached", "--raw", "-z", "--no-renames", commit];
    return byPath(parseRawDiff(splitAtNul(await this.project.git.run(args, { index }))));
  }

  private async read(ids: Oid[], onDisk: Baseline["onDisk"]): ReturnType<ReadBlobs> {
    const blobs: Map<Oid, { content: Buffer }> = await this.project.git.read(ids.filter((id) => !onDisk.has(id)));
    for (const id of ids) {
      const file = onDisk.get(id);
      const earlier = file || blobs.has(id) ? undefined : this.earlierContent(id);
      if (earlier) blobs.set(id, { content: earlier });
      if (!file) continue;
      const content =
        file.mode === MODE.link ? readlinkSync(file.path, "buffer") : readRegularFile(file.path, LARGEST_BYTES);
      blobs.set(id, { content: content ?? Buffer.alloc(0) });
    }
    return blobs;
  }
}

const byPath = <Item extends { path: Bytes }>(items: Item[]): Map<Bytes, Item> =>
  new Map(items.map((item) => [item.path, item]));

function headOf({ repository: { common } }: WatchedProject, { own }: Checkout): Oid | undefined {
  const { id } = resolveRef(readRefs({ own, common }), "HEAD");
  return isId(id) ? id : undefined;
}
