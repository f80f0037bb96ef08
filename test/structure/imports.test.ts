import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";

const SOURCE = join(import.meta.dir, "../../src");

/** A folder imports only from those before it. */
const ORDER = [
  "system",
  "policy",
  "compile",
  "evaluate",
  "text",
  "prototype",
  "project",
  "engine",
  "git",
  "checkpoints",
  "net",
  "feedback",
  "report",
  "run",
  "control",
  "agents",
  "launch",
  "check",
  "init",
  "cli",
];

const files = [...new Bun.Glob("**/*.ts").scanSync(SOURCE)].sort();
const textOf = (file) => readFileSync(join(SOURCE, file), "utf8");

/** Bun's own scanner drops type imports, which tie two files together just as much. */
const importsOf = (file) =>
  [...textOf(file).matchAll(/(?:from |import\(|require\()"(\.[^"]+\.ts)"/g)]
    .map(([, path]) => relative(SOURCE, join(SOURCE, dirname(file), path)))
    .filter((path) => !path.startsWith(".."));

const imports = files.flatMap((file) => importsOf(file).map((imported) => [file, imported]));

/** One cycle for each edge that closes one. */
function cyclesOf(edges) {
  const next = Map.groupBy(edges, ([from]) => from);
  const [cycles, finished] = [new Set(), new Set()];
  const visit = (node, path) => {
    if (path.includes(node)) cycles.add([...path.slice(path.indexOf(node)), node].join(" → "));
    else if (!finished.has(node)) {
      for (const [, to] of next.get(node) ?? []) visit(to, [...path, node]);
      finished.add(node);
    }
  };
  for (const node of next.keys()) visit(node, []);
  return [...cycles];
}

/** The two files or folders, side by side in one folder, between which an import runs. */
function siblingsOf([from, to]) {
  const [ours, theirs] = [from.split("/"), to.split("/")];
  const depth = ours.findIndex((name, index) => name !== theirs[index]);
  return [ours, theirs].map((names) => names.slice(0, depth + 1).join("/"));
}

test("the search for cycles finds one", () => {
  const edges = ["a/x.ts b/y.ts", "b/z.ts a/w.ts"].map((edge) => edge.split(" "));
  expect(cyclesOf(edges)).toEqual([]);
  expect(cyclesOf(edges.map(siblingsOf))).toEqual(["a → b → a"]);
  expect(imports.length).toBeGreaterThan(files.length);
});

test("every folder imports only from those before it", () => {
  const rank = (file) => ORDER.indexOf(file.split("/")[0]);
  expect(files.filter((file) => rank(file) < 0)).toEqual([]);
  expect(imports.filter(([from, to]) => rank(to) > rank(from)).map((edge) => edge.join(" → "))).toEqual([]);
});

test("no cycle runs among the files and folders of any folder", () => {
  expect(cyclesOf(imports.map(siblingsOf))).toEqual([]);
});

test("only src/system makes a system call by its name", () => {
  const raw = /"bun:ffi"|import \{[^}]*\b(attempt|call|syscall)\b[^}]*\} from "[./]+system\/libc.ts"/;
  expect(files.filter((file) => !/^system\//.test(file) && raw.test(textOf(file)))).toEqual([]);
});
