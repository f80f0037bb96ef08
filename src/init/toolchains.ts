/** Recognises a project's language tools and task runner from its manifests. */
import { join } from "node:path";
import { Refusal } from "../text/refusal.ts";
import type { Repository } from "./repository.ts";

export interface Task {
  /** As a person types it. */
  typed: string;
  /** The program and arguments that a rule waits for. */
  words: string[];
}

export type TaskName = "test" | "lint" | "format" | "generate";
export type Tasks = Partial<Record<TaskName, Task>>;

export interface Toolchain {
  name: "node" | "python" | "cargo" | "go";
  tasks: Tasks;
  manager?: string;
  extensions: string[];
  /** Files beside the code whose change can break the tests. */
  manifests: string[];
  /** What running the tools leaves among the code. */
  ignore: string[];
}

/** Names of scripts and targets, the most usual first. */
const TASK_NAMES: Record<TaskName, string[]> = {
  test: ["test", "tests", "test:unit"],
  lint: ["lint"],
  format: ["format", "fmt"],
  generate: ["generate", "codegen", "gen"],
};

const task = (command: string, prefix = ""): Task => ({ typed: prefix + command, words: command.split(" ") });

function tasksAmong(names: string[], command: (name: string) => string): Tasks {
  const found = Object.entries(TASK_NAMES).flatMap(([key, candidates]) => {
    const name = candidates.find((candidate) => names.includes(candidate));
    return name ? [[key, task(command(name))]] : [];
  });
  return Object.fromEntries(found);
}

const NODE_LOCKS = {
  "pnpm-lock.yaml": "pnpm",
  "yarn.lock": "yarn",
  "bun.lock": "bun",
  "bun.lockb": "bun",
  "package-lock.json": "npm",
  "pnpm-workspace.yaml": "pnpm",
  "bunfig.toml": "bun",
};

const NODE_OUTPUT = [
  "node_modules/",
  "dist/",
  "coverage/",
  "./build/",
  "./out/",
  ".{next,nuxt,svelte-kit,turbo,yarn}/",
  "*.{log,tsbuildinfo}",
];

function readPackage(
  project: Repository,
  text: string,
): { scripts?: Record<string, unknown>; packageManager?: unknown } {
  try {
    return JSON.parse(text) ?? {};
  } catch (error) {
    const file = join(project.root, "package.json");
    throw new Refusal(`${file} is not valid JSON (${(error as Error).message})`, "Mend it, then try again.");
  }
}

function node(project: Repository): Toolchain | undefined {
  const text = project.read("package.json");
  if (text === undefined) return undefined;
  const { scripts, packageManager } = readPackage(project, text);
  const manager =
    /^(npm|pnpm|yarn|bun)@/.exec(String(packageManager))?.[1] ??
    Object.entries(NODE_LOCKS).find(([lock]) => project.files.includes(lock))?.[1] ??
    "npm";
  // `npm init` writes a test script that can only fail.
  const names = Object.keys(scripts ?? {}).filter((name) => !/no test specified/.test(String(scripts?.[name])));
  // `bun test` is Bun's own runner, whatever the script says.
  const tasks = tasksAmong(names, (name) => `${manager} ${name === "test" && manager !== "bun" ? "" : "run "}${name}`);
  const bunTests = manager === "bun" && project.files.some((file) => /[._](test|spec)\.[cm]?[jt]sx?$/.test(file));
  if (scripts?.test === "bun test" || (!tasks.test && bunTests)) tasks.test = task("bun test");
  return {
    name: "node",
    tasks,
    manager,
    extensions: ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte"],
    manifests: ["package.json", "tsconfig.json"],
    ignore: [...NODE_OUTPUT, ...(/^\/?lib\/?\r?$/m.test(project.read(".gitignore") ?? "") ? ["./lib/"] : [])],
  };
}

const PYTHON_MANIFESTS = ["pyproject.toml", "setup.cfg", "setup.py", "pytest.ini", "tox.ini", "requirements.txt"];

function python(project: Repository): Toolchain | undefined {
  const settings = [...PYTHON_MANIFESTS, "requirements-dev.txt"].flatMap((file) => project.read(file) ?? []);
  const testFile = project.files.find((file) => /^(tests?\/(.*\/)?)?(test_[^/]*|[^/]*_test|conftest)\.py$/.test(file));
  if (settings.length === 0 && !testFile) return undefined;
  const mentions = (word: string) => settings.some((text) => text.includes(word));
  const manager = ["uv", "poetry", "pdm"].find(
    (name) => project.files.includes(`${name}.lock`) || mentions(`[tool.${name}`),
  );
  const prefix = manager ? `${manager} run ` : "";
  const tasks: Tasks = mentions("ruff")
    ? { lint: task("ruff check", prefix), format: task("ruff format", prefix) }
    : {};
  const configured = mentions("pytest") || project.files.includes("pytest.ini");
  if (
    !configured &&
    testFile &&
    /^(import|from) unittest\b(?!\.mock| import mock)/m.test(project.read(testFile) ?? "")
  ) {
    tasks.test = { typed: `${prefix}python -m unittest`, words: ["{unittest,pytest}"] };
  } else if (configured || project.files.some((file) => /(^|\/)test_[^/]*\.py$|_test\.py$/.test(file))) {
    tasks.test = task("pytest", prefix);
  }
  return {
    name: "python",
    tasks,
    manager: manager ?? "pip{,3}",
    extensions: ["py"],
    manifests: PYTHON_MANIFESTS,
    ignore: [
      "__pycache__/",
      "{.venv,venv,.tox,.nox,site-packages}/",
      "./build/",
      "*.egg-info/",
      ".{pytest,mypy,ruff}_cache/",
    ],
  };
}

function cargo(project: Repository): Toolchain | undefined {
  if (project.read("Cargo.toml") === undefined) return undefined;
  const nextest = project.files.includes(".config/nextest.toml");
  const test = nextest ? { typed: "cargo nextest run", words: ["cargo", "{test,nextest}"] } : task("cargo test");
  return {
    name: "cargo",
    tasks: { test, lint: task("cargo clippy"), format: task("cargo fmt") },
    extensions: ["rs"],
    manifests: ["Cargo.toml"],
    ignore: ["target/"],
  };
}

function go(project: Repository): Toolchain | undefined {
  if ((project.read("go.mod") ?? project.read("go.work")) === undefined) return undefined;
  const everywhere = (name: string): Task => ({ typed: `go ${name} ./...`, words: ["go", name] });
  return {
    name: "go",
    tasks: {
      test: everywhere("test"),
      lint: everywhere("vet"),
      format: task("gofmt"),
      generate: everywhere("generate"),
    },
    extensions: ["go"],
    manifests: ["go.mod", "go.work"],
    ignore: ["*.{test,out,prof}"],
  };
}

export const findToolchains = (project: Repository): Toolchain[] =>
  [node, python, cargo, go].flatMap((find) => find(project) ?? []);

export interface Runner {
  file: string;
  tasks: Tasks;
}

const RUNNERS = [
  { program: "just", files: ["justfile", "Justfile", ".justfile"], targets: /^@?([\w-]+)(?:[ \t][^:\n]*)?:(?!=)/gm },
  { program: "make", files: ["GNUmakefile", "makefile", "Makefile"], targets: /^([\w-][^:=#\n]*)::?(?!:*=)/gm },
];

/** The justfile or Makefile, preferring one that can run the tests. */
export function findRunner(project: Repository): Runner | undefined {
  const runners = RUNNERS.flatMap(({ program, files, targets }) => {
    const file = files.find((name) => project.read(name) !== undefined);
    if (!file) return [];
    const names = [...(project.read(file) ?? "").matchAll(targets)].flatMap((match) => match[1]?.split(/\s+/) ?? []);
    const tasks = tasksAmong(names, (name) => `${program} ${name}`);
    // In GNU's conventions `check` runs the tests. Beside a language's own tools it more often means lint.
    if (names.includes("check") && findToolchains(project).length === 0) tasks.test ??= task(`${program} check`);
    return [{ file, tasks }];
  });
  return runners.find(({ tasks }) => tasks.test) ?? runners[0];
}
