import { type Bytes, fromBytes } from "../evaluate/operation.ts";
import { type Difference, parseRawDiff } from "./checkout.ts";
import { linesOf } from "./files.ts";
import { emptyTree, type Git, type Oid } from "./git.ts";

export interface Commit {
  id: Oid;
  tree: Oid;
  parents: Oid[];
  /** The name, address and time, which a rebase, a cherry-pick and an amend all keep. */
  author: Bytes;
  authoredSeconds: number;
  committedSeconds: number;
  message: string;
}

function parseCommit(id: Oid, content: Buffer): Commit {
  const text = content.toString("latin1");
  const end = `${text}\n\n`.indexOf("\n\n");
  const lines = text.slice(0, end).split("\n");
  const all = (name: string): Bytes[] =>
    lines.flatMap((line) => (line.startsWith(`${name} `) ? line.slice(name.length + 1) : []));
  const seconds = (name: string): number => Number(/> (\d+) \S+$/.exec(all(name)[0] ?? "")?.[1] ?? 0);
  // Git takes as parents only the lines that follow the tree's.
  const parents = /^tree \w+\n((?:parent \w+\n)*)/.exec(text)?.[1]?.match(/\w{40,}/g) ?? [];
  return {
    id,
    tree: all("tree")[0] ?? "",
    parents,
    author: all("author")[0] ?? "",
    authoredSeconds: seconds("author"),
    committedSeconds: seconds("committer"),
    message: fromBytes(text.slice(end + 2)).trimEnd(),
  };
}

/** Those of the objects that exist and are commits, in the order given. */
export async function readCommits(git: Git, ids: Iterable<Oid>): Promise<Commit[]> {
  const objects = [...(await git.read(ids))];
  return objects.flatMap(([id, { type, content }]) => (type === "commit" ? parseCommit(id, content) : []));
}

/** The commits that `tips` reach and `hidden` do not, parents first. An id without an object is passed over. */
export async function listCommits(git: Git, tips: Iterable<Oid>, hidden: Iterable<Oid>, ...options: string[]) {
  const input = [...tips, ...[...hidden].map((id) => `^${id}`), ""].join("\n");
  const args = ["rev-list", "--ignore-missing", "--topo-order", "--reverse", ...options, "--stdin"];
  return linesOf(await git.run(args, { input }));
}

/** The differences between each pair of trees. Without a first, everything in the second is new. */
export async function diffTrees(git: Git, pairs: [from: Oid | undefined, to: Oid][]): Promise<Difference[][]> {
  if (pairs.length === 0) return [];
  const empty = emptyTree(git.hash);
  const headers = pairs.map(([from = empty, to]) => `${from} ${to}\n`);
  const args = ["diff-tree", "--stdin", "-r", "--raw", "-z", "--no-renames", "--ignore-submodules=none"];
  const output = (await git.run(args, { input: headers.join("") })).toString("latin1");
  let offset = 0;
  const field = (): Bytes => {
    const start = offset;
    offset = output.indexOf("\0", start) + 1;
    return output.slice(start, offset - 1);
  };
  return headers.map((header) => {
    if (!output.startsWith(header, offset)) throw new Error(`git cannot read the trees ${header.trim()}`);
    const fields: Bytes[] = [];
    for (offset += header.length; output[offset] === ":"; ) fields.push(field(), field());
    return parseRawDiff(fields);
  });
}
