import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Bytes } from "../evaluate/operation.ts";
import { writeAtomically } from "../project/files.ts";
import { readBytes } from "./files.ts";
import { type GitRunOptions, runGit } from "./program.ts";

export type HashName = "sha1" | "sha256";

/** The hash of a git object, in hexadecimal. */
export type Oid = string;

interface GitObject {
  type: string;
  content: Buffer;
}

interface GitOptions extends GitRunOptions {
  /** The top level of the worktree to look at. */
  top?: string;
  index?: string;
}

/** This file has the last word on attributes, so no `.gitattributes` converts a file or hides its lines. */
const NO_ATTRIBUTES = "* -text !eol -ident !filter !working-tree-encoding !diff !merge\n";

const settings = (hash: HashName): string => `[core]
  repositoryFormatVersion = 1
  # The run can write these summaries of the history, and git would believe them.
  commitGraph = false
  multiPackIndex = false
  untrackedCache = false
  # With this, a file that is marked as left out is looked at if it is there after all.
  sparseCheckout = true
  hooksPath = /dev/null
  quotePath = false
[extensions]
  objectFormat = ${hash}
[user]
  name = actplane
  email = actplane@localhost
`;

export const hashNameOf = (common: string): HashName =>
  /^\s*objectformat\s*=\s*"?sha256/im.test(readBytes(join(common, "config"))) ? "sha256" : "sha1";

/** In one step, since another process may be using the file. */
function keepFile(path: string, content: Bytes): void {
  if (readBytes(path) === content) return;
  writeAtomically(path, content, "latin1");
}

/**
 * Git, run in a git folder of actplane's own that only borrows the repository's objects. So it has none of the
 * repository's settings, hooks, attributes, refs or replacements, and what it writes stays in that folder.
 */
export class Git {
  private isMade = false;

  /** `path` must be a folder that no run can write. It may be kept and used again. */
  constructor(
    readonly common: string,
    private readonly path: string,
    readonly hash: HashName = hashNameOf(common),
  ) {}

  /** It is made when it is first needed, which in many runs is never. */
  get folder(): string {
    const { path, common } = this;
    if (this.isMade) return path;
    for (const name of ["objects/info", "refs", "info"]) mkdirSync(join(path, name), { recursive: true, mode: 0o700 });
    keepFile(join(path, "HEAD"), "ref: refs/heads/none\n");
    keepFile(join(path, "config"), settings(this.hash));
    keepFile(join(path, "info/attributes"), NO_ATTRIBUTES);
    keepFile(join(path, "objects/info/alternates"), Buffer.from(`${join(common, "objects")}\n`).toString("latin1"));
    this.isMade = true;
    return path;
  }

  /** Gives a file of the folder this content. */
  keep(name: string, content: Bytes): void {
    keepFile(join(this.folder, name), content);
  }

  /** Name objects by their ids: this git knows no refs. */
  run(args: string[], { top, index, ...invocation }: GitOptions = {}): Promise<Buffer> {
    this.keep("shallow", readBytes(join(this.common, "shallow")));
    const environment = {
      GIT_DIR: this.folder,
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_ATTR_NOSYSTEM: "1",
      GIT_LITERAL_PATHSPECS: "1",
      GIT_WORK_TREE: top ?? join(this.folder, "refs"),
      ...(index && { GIT_INDEX_FILE: index }),
      ...invocation.environment,
    };
    return runGit(args, { ...invocation, cwd: environment.GIT_WORK_TREE, environment });
  }

  /** Those that exist. A name may also be `COMMIT:PATH`, if the path has no newline. */
  async read(names: Iterable<Oid | Bytes>): Promise<Map<Oid | Bytes, GitObject>> {
    const wanted = [...new Set(names)];
    const objects = new Map<Oid | Bytes, GitObject>();
    if (wanted.length === 0) return objects;
    const output = await this.run(["cat-file", "--batch"], { input: `${wanted.join("\n")}\n` });
    let offset = 0;
    for (const name of wanted) {
      const start = output.indexOf("\n", offset) + 1;
      const [, type, size] = /^[0-9a-f]+ (\w+) (\d+)\n$/.exec(output.toString("latin1", offset, start)) ?? [];
      offset = type ? start + Number(size) + 1 : start;
      if (type) objects.set(name, { type, content: output.subarray(start, offset - 1) });
    }
    return objects;
  }
}

export const blobId = (hash: HashName, content: Buffer): Oid =>
  new Bun.CryptoHasher(hash).update(`blob ${content.length}\0`).update(content).digest("hex");

/** Git knows this tree without storing it. */
export const emptyTree = (hash: HashName): Oid => new Bun.CryptoHasher(hash).update("tree 0\0").digest("hex");
