/** Recognises a project's language tools from its manifests. */

import { join } from "node:path";
import { Refusal } from "../text/refusal.ts";
import type { ScannedProject } from "./repository.ts";
import { type Task, type Tasks, task, tasksAmong } from "./task.ts";

export interface Toolchain {
  name: "node" | "python" | "cargo" | "go" | "maven" | "gradle" | "cmake" | "ruby" | "dotnet";
  tasks: Tasks;
  manager?: string;
  extensions: string[];
  /** Files beside the code whose change can break the tests. */
  manifests: string[];
  /** What running the tools leaves among the code. */
  ignore: string[];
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

interface Package {
  scripts?: Record<string, unknown>;
  packageManager?: unknown;
  workspaces?: unknown;
}

function readPackage(project: ScannedProject): Package {
  try {
    return JSON.parse(project.read("package.json") ?? "{}") ?? {};
  } catch (error) {
    const file = join(project.root, "package.json");
    throw new Refusal(`${file} is not valid JSON (${(error as Error).message})`, "Mend it, then try again.");
  }
}

/** Without the test script that `npm init` writes, which can only fail. */
export function scriptsOf(project: ScannedProject): string[] {
  const { scripts } = readPackage(project);
  return Object.keys(scripts ?? {}).filter((name) => !/no test specified/.test(String(scripts?.[name])));
}

/** The command that runs the test script of each package in a workspace. */
function workspaceTest(project: ScannedProject, manager: string): Task | undefined {
  if (!readPackage(project).workspaces && !project.files.includes("pnpm-workspace.yaml")) return undefined;
  const members = project.files.filter((file) => /^([^/]+\/){1,3}package\.json$/.test(file));
  const tested = members.filter((file) => /"test"\s*:\s*"(?!echo )/.test(project.read(file) ?? ""));
  if (!tested.length) return undefined;
  if (manager === "npm") return task("npm test --workspaces --if-present");
  if (manager === "pnpm") return task("pnpm --recursive test");
  if (manager === "bun") return task("bun run --workspaces --if-present test");
  if (project.files.includes(".yarnrc.yml")) return task("yarn workspaces foreach --all run test");
  // Yarn 1 fails on a package without the script.
  return tested.length === members.length ? task("yarn workspaces run test") : undefined;
}

function node(project: ScannedProject): Toolchain | undefined {
  if (project.read("package.json") === undefined) return undefined;
  const { scripts, packageManager } = readPackage(project);
  const manager =
    /^(npm|pnpm|yarn|bun)@/.exec(String(packageManager))?.[1] ??
    Object.entries(NODE_LOCKS).find(([lock]) => project.files.includes(lock))?.[1] ??
    "npm";
  const names = scriptsOf(project);
  // `bun test` is Bun's own runner, whatever the script says.
  const tasks = tasksAmong(names, (name) => `${manager} ${name === "test" && manager !== "bun" ? "" : "run "}${name}`);
  const everyPackage = tasks.test ? undefined : workspaceTest(project, manager);
  if (everyPackage) tasks.test = everyPackage;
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

function python(project: ScannedProject): Toolchain | undefined {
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

function cargo(project: ScannedProject): Toolchain | undefined {
  const manifest = project.read("Cargo.toml");
  if (manifest === undefined) return undefined;
  // Where the top of a workspace is a package too, plain `cargo test` leaves the other members out.
  const members = /^\[package\]/m.test(manifest) && /^members\s*=/m.test(manifest) ? " --workspace" : "";
  const nextest = project.files.includes(".config/nextest.toml");
  const test = nextest
    ? { typed: `cargo nextest run${members}`, words: ["cargo", "{test,nextest}"] }
    : task(`cargo test${members}`);
  return {
    name: "cargo",
    tasks: { test, lint: task("cargo clippy"), format: task("cargo fmt") },
    extensions: ["rs"],
    manifests: ["Cargo.toml"],
    ignore: ["target/"],
  };
}

function go(project: ScannedProject): Toolchain | undefined {
  // `./...` finds nothing at the top of a workspace that is no module. Its modules are found one by one.
  if (project.read("go.mod") === undefined) return undefined;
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

const JVM_EXTENSIONS = ["java", "kt", "scala", "groovy"];

/**
 * The project's own copy of a build tool is the one to type, and the installed one counts too. `testing` lists the
 * other goals that run the tests.
 */
function wrapped(project: ScannedProject, tool: string, wrapper: string, testing: string): Task {
  const isWrapped = project.files.includes(wrapper);
  const program = isWrapped ? `{./${wrapper},${wrapper},${tool}}` : tool;
  return { typed: `${isWrapped ? `./${wrapper}` : tool} test`, words: [program, `{test,${testing}}`] };
}

function maven(project: ScannedProject): Toolchain | undefined {
  if (project.read("pom.xml") === undefined) return undefined;
  const tasks = { test: wrapped(project, "mvn", "mvnw", "package,verify,install") };
  return { name: "maven", tasks, extensions: JVM_EXTENSIONS, manifests: ["pom.xml"], ignore: ["target/"] };
}

function gradle(project: ScannedProject): Toolchain | undefined {
  const manifests = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
  if (!manifests.some((file) => project.files.includes(file)) || project.files.includes("pom.xml")) return undefined;
  const tasks = { test: wrapped(project, "gradle", "gradlew", "check,build") };
  return { name: "gradle", tasks, extensions: JVM_EXTENSIONS, manifests, ignore: ["build/", ".{gradle,kotlin}/"] };
}

function cmake(project: ScannedProject): Toolchain | undefined {
  const text = project.read("CMakeLists.txt");
  if (text === undefined) return undefined;
  const tested = /^\s*(enable_testing\s*\(|include\s*\(\s*CTest\b)/im.test(text);
  return {
    name: "cmake",
    tasks: tested ? { test: task("ctest --test-dir build") } : {},
    extensions: ["c", "h", "cc", "cpp", "cxx", "hpp"],
    manifests: ["CMakeLists.txt"],
    ignore: ["./{build,out,cmake-build}*/"],
  };
}

function ruby(project: ScannedProject): Toolchain | undefined {
  if (project.read("Gemfile") === undefined) return undefined;
  const has = (name: RegExp): boolean => project.files.some((file) => name.test(file));
  const minitest = has(/^bin\/rails$/) ? "bin/rails test" : has(/^Rakefile$/) && "bundle exec rake test";
  const test = has(/^spec\/.*_spec\.rb$/) ? "bundle exec rspec" : has(/^test\/.*\.rb$/) && minitest;
  const tasks: Tasks = test ? { test: task(test) } : {};
  if (has(/^\.rubocop\.yml$/)) tasks.lint = task("bundle exec rubocop");
  const ignore = ["./{vendor,tmp,log,coverage}/"];
  return { name: "ruby", tasks, extensions: ["rb", "rake", "erb"], manifests: ["Gemfile"], ignore };
}

function dotnet(project: ScannedProject): Toolchain | undefined {
  const atTop = (name: RegExp): string[] => project.files.filter((file) => !file.includes("/") && name.test(file));
  const manifests = [...atTop(/\.slnx?$/), ...atTop(/\.(cs|fs|vb)proj$/)].filter((file) => /^[\w.-]+$/.test(file));
  if (!manifests.length) return undefined;
  const tested = project.files.some((file) => /test[^/]*\.(cs|fs|vb)proj$/i.test(file));
  // With several to choose from, dotnet has to be told.
  const test = task(manifests.length > 1 ? `dotnet test ${manifests[0]}` : "dotnet test");
  const tasks = { ...(tested && { test }), format: task("dotnet format") };
  return { name: "dotnet", tasks, extensions: ["cs", "fs", "vb"], manifests, ignore: ["{bin,obj,TestResults}/"] };
}

export const findToolchains = (project: ScannedProject): Toolchain[] =>
  [node, python, cargo, go, maven, gradle, cmake, ruby, dotnet].flatMap((find) => find(project) ?? []);
