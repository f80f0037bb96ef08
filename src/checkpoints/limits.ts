const MIB = 1 << 20;

/** What checkpoints hold, and for how long. docs/undo.md states each. */
export const LIMITS = {
  /** A file that git does not have. */
  fileBytes: 64 * MIB,
  ignoredFileBytes: 4 * MIB,
  /** An ignored folder with more than this, such as `node_modules`, is left out. */
  ignoredFolder: { entries: 500, bytes: 16 * MIB },
  /** What one checkpoint copies of small files, and again of larger ones, so that these cannot crowd those out. */
  copiedBytes: 256 * MIB,
  smallFileBytes: MIB,
  /** Files and folders that are looked at. */
  entries: 1_000_000,
  entriesOutsideRepository: 200_000,
  depth: 200,
  /** Git's objects, where they cannot be hard-linked. */
  copiedObjectBytes: 256 * MIB,
  /** All the checkpoints of one project. */
  storeBytes: 2048 * MIB,
  ageMs: 14 * 86_400_000,
};

export const mebibytes = (bytes: number): string => `${bytes / MIB} MiB`;
