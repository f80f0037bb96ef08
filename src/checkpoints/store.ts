import { Database } from "bun:sqlite";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Bytes } from "../evaluate/operation.ts";
import { blobId, type HashName, type Oid } from "../git/git.ts";
import { Refusal } from "../text/refusal.ts";
import { decodeListing, type Listing } from "./listing.ts";

const FORMAT_VERSION = 1;
/** How long to wait for another run of the project to finish its checkpoint. */
const BUSY_MS = 60_000;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, bytes BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS checkpoints (number INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL, json TEXT NOT NULL);
  CREATE INDEX IF NOT EXISTS checkpoints_by_run ON checkpoints (run);
  CREATE TABLE IF NOT EXISTS scanned (tree TEXT, path TEXT, json TEXT NOT NULL, stamps BLOB NOT NULL, PRIMARY KEY (tree, path));
  CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
  PRAGMA user_version = ${FORMAT_VERSION};`;

/** What is checkpointed. It is settled at launch, since a run can make a repository or point `.git` elsewhere. */
export interface Subject {
  top: string;
  /** The worktree's own git folder, and the one that all worktrees share. */
  git?: { own: string; common: string };
  hash: HashName;
  /** Paths from `top` that are actplane's own. */
  skipped: Bytes[];
}

export interface RepositoryState {
  /** The id of a blob that lists HEAD and the refs. */
  refs: Oid;
  /** The listing of the index, the settings, the hooks and the files of a merge or rebase in progress. */
  files: Oid;
  indexModifiedMs?: number;
  /** In a linked worktree, the listing of the list of stashes, which lies in the git folder that all share. */
  shared?: Oid;
  /** The git folders of submodules and linked worktrees, from the shared one. Only their names are kept. */
  others?: Bytes[];
}

export interface State {
  /** The listing of the top folder. */
  files: Oid;
  repository?: RepositoryState;
}

/** `command` is before a git command that can discard work, and `undo` is before an undo or a redo. */
export type Occasion = "launch" | "turn" | "command" | "end" | "undo";

export interface Checkpoint extends State {
  number: number;
  run: string;
  occasion: Occasion;
  /** The command, for the occasions that have one. */
  command?: string;
  timeMs: number;
  subject: Subject;
}

/** The checkpoints of one project: a database, beside a git folder that keeps the repository's objects. */
export class Store {
  readonly database: Database;
  private readonly listings = new Map<Oid, Listing>();

  /** `folder` holds the stores of all projects. */
  static pathOf(folder: string, top: string): string {
    return join(folder, new Bun.CryptoHasher("sha256").update(top).digest("hex").slice(0, 24));
  }

  constructor(readonly path: string) {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    this.database = new Database(join(path, "store.db"));
    this.database.run(`PRAGMA busy_timeout = ${BUSY_MS}; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 100`);
    const version = this.pragma("user_version");
    if (version > FORMAT_VERSION) {
      throw new Refusal(`the checkpoints in ${path} are a later version's`, "Upgrade actplane, or delete that folder.");
    }
    if (version === 0) this.create();
  }

  /** An empty database is not worth the wait for the disk. */
  private create(): void {
    this.database.run("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL");
    this.inTransaction(() => this.database.run(SCHEMA));
    this.database.run("PRAGMA synchronous = NORMAL");
  }

  get gitFolder(): string {
    return join(this.path, "git");
  }

  get bytes(): number {
    return this.pragma("page_count") * this.pragma("page_size");
  }

  /** It differs from one call to the next if another process has written to the store in between. */
  get changeCount(): number {
    return this.pragma("data_version");
  }

  private pragma(name: string): number {
    return this.database.query(`PRAGMA ${name}`).values()[0]?.[0] as number;
  }

  inTransaction<Result>(work: () => Result): Result {
    return this.database.transaction(work).immediate();
  }

  /** Returns once all that was stored would outlast a loss of power. */
  flush(): void {
    this.database.run("PRAGMA wal_checkpoint(FULL)");
  }

  has(id: Oid): boolean {
    return this.database.query("SELECT 1 FROM blobs WHERE id = ?").get(id) !== null;
  }

  put(id: Oid, bytes: Buffer): void {
    this.database.query("INSERT OR IGNORE INTO blobs VALUES (?, ?)").run(id, bytes);
  }

  add(hash: HashName, bytes: Buffer): Oid {
    const id = blobId(hash, bytes);
    this.put(id, bytes);
    return id;
  }

  get(id: Oid): Buffer | undefined {
    const bytes = this.database.query("SELECT bytes FROM blobs WHERE id = ?").values(id)[0]?.[0] as Uint8Array;
    return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** For what only the store can have, such as a listing. */
  require(id: Oid): Buffer {
    const bytes = this.get(id);
    if (bytes) return bytes;
    throw new Refusal(`the checkpoints in ${this.path} are damaged`, "Delete that folder to start afresh.");
  }

  listing(id: Oid): Listing {
    if (!this.listings.has(id)) this.listings.set(id, decodeListing(this.require(id)));
    return this.listings.get(id) as Listing;
  }

  /** Frees the listings that were read, for a process that lives on. */
  dropListings(): void {
    this.listings.clear();
  }

  record(checkpoint: Omit<Checkpoint, "number">): Checkpoint {
    const insert = this.database.query("INSERT INTO checkpoints (run, json) VALUES (?, ?)");
    return { ...checkpoint, number: Number(insert.run(checkpoint.run, JSON.stringify(checkpoint)).lastInsertRowid) };
  }

  /** Of one run or of all, oldest first. */
  checkpoints(run?: string): Checkpoint[] {
    const rows = run
      ? this.database.query("SELECT number, json FROM checkpoints WHERE run = ? ORDER BY number").values(run)
      : this.database.query("SELECT number, json FROM checkpoints ORDER BY number").values();
    return rows.map(([number, json]) => ({ ...JSON.parse(json as string), number }));
  }

  note<Value>(name: string): Value | undefined {
    const json = this.database.query("SELECT json FROM notes WHERE name = ?").values(name)[0]?.[0];
    return json === undefined ? undefined : JSON.parse(json as string);
  }

  setNote(name: string, value: unknown): void {
    this.database.query("INSERT OR REPLACE INTO notes VALUES (?, ?)").run(name, JSON.stringify(value));
  }
}
