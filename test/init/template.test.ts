import { expect, test } from "bun:test";
import { findPack, PACK_NAMES } from "../../src/init/catalogue.ts";
import { surveyRepository } from "../../src/init/survey.ts";
import { draftPolicy } from "../../src/init/template.ts";
import { checked } from "./checked.ts";

function policyFor(files, packs = [], defaultBranch = "main") {
  const repository = { root: "/project", files: Object.keys(files).sort(), read: (path) => files[path], defaultBranch };
  return draftPolicy(surveyRepository(repository), packs.map(findPack));
}

const quoted = (command) => command.replace(/\S+/g, '"$&"');
const withSteps = (text, steps) => `${text}\ntest "more":\n${steps.map((step) => `  ${step}\n`).join("")}`;
const COMMIT = 'exec "git" "commit" exits 0';
const scripts = (scripts, more = {}) => JSON.stringify({ scripts, ...more });
const NODE = { "package.json": scripts({ test: "vitest run", lint: "biome check" }), "src/a.ts": "", "docs/x.js": "" };
const PYTHON = { "pyproject.toml": "[tool.pytest.ini_options]\n", "app/a.py": "", "tests/test_a.py": "" };
const GO = { "go.mod": "", "cmd/a/main.go": "" };
const JAVA = { "pom.xml": "", "src/main/java/A.java": "" };
const WORKSPACE = {
  "package.json": scripts({}, { workspaces: ["packages/*"] }),
  "packages/a/package.json": scripts({ test: "vitest run" }),
  "packages/a/a.ts": "",
};
const C = { "src/a.c": "", "tests/run": "" };

test.each([
  // The files, what a person is told to run, what then runs, a file that counts and one that does not.
  ["npm", NODE, "npm test", "npm run test", "src/new/b.css", "docs/x.md"],
  ["pnpm", { ...NODE, "pnpm-lock.yaml": "" }, "pnpm test", "pnpm run test", "package.json", "dist/a.js"],
  ["yarn", { ...NODE, "yarn.lock": "" }, "yarn test", "yarn run test", "new/b.ts", "src/node_modules/a.ts"],
  [
    "packageManager",
    { ...NODE, "package.json": scripts({ test: "x" }, { packageManager: "yarn@4.0.0" }) },
    "yarn test",
  ],
  [
    "a tracked build/",
    { ...NODE, "build/a.ts": "", ".gitignore": "lib\r\n" },
    "npm test",
    "npm t",
    "build/a.ts",
    "lib/a.ts",
  ],
  ["bun with a script", { ...NODE, "bun.lock": "" }, "bun run test"],
  ["bun's own runner", { "package.json": "{}", "bun.lock": "", "src/a.test.ts": "" }, "bun test"],
  ["pytest", PYTHON, "pytest", "python3 -m pytest", "new/b.py", "app/__pycache__/a.pyc"],
  ["uv", { ...PYTHON, "uv.lock": "" }, "uv run pytest", "pytest -q", "tests/data.json", ".venv/lib/a.py"],
  ["unittest", { "a.py": "", "test_a.py": "import unittest\n" }, "python -m unittest", "python3 -m unittest", "a.py"],
  [
    "cargo",
    { "Cargo.toml": "", "crates/a/src/lib.rs": "" },
    "cargo test",
    "cargo t",
    "crates/a/Cargo.toml",
    "target/a.rs",
  ],
  ["go", GO, "go test ./...", "go test ./...", "pkg/b.go", "README.md"],
  ["make", { ...C, Makefile: ".PHONY: test\nall test: a\n" }, "make test", "make -j4 test", "src/a.h", "src/a.o"],
  ["make check", { ...C, Makefile: "test := 1\ncheck:\n" }, "make check", "make check", "tests/run", "a.out"],
  ["just", { ...C, justfile: "test *args='': build\n  run\n" }, "just test", "just test", "justfile", "notes.txt"],
  ["maven", JAVA, "mvn test", "mvn -q clean verify", "src/main/resources/a.xml", "target/A.java"],
  ["maven's wrapper", { ...JAVA, mvnw: "" }, "./mvnw test", "mvn test", "pom.xml"],
  [
    "gradle",
    { "build.gradle.kts": "", gradlew: "", "app/src/A.kt": "" },
    "./gradlew test",
    undefined,
    "app/src/A.kt",
    "app/build/A.kt",
  ],
  ["script/test", { ...C, "script/test": "" }, "script/test", undefined, "src/a.c"],
  ["cmake", { ...C, "CMakeLists.txt": "include(CTest)" }, "ctest --test-dir build", undefined, "src/a.c", "build/a.c"],
  ["rspec", { Gemfile: "", "spec/a_spec.rb": "" }, "bundle exec rspec", undefined, "lib/a.rb"],
  [
    "rails",
    { Gemfile: "", "bin/rails": "", "test/a_test.rb": "" },
    "bin/rails test",
    undefined,
    "app/a.rb",
    "tmp/a.rb",
  ],
  [
    ".NET",
    { "A.sln": "", "t/A.Tests.csproj": "", "src/A.cs": "" },
    "dotnet test",
    undefined,
    "src/B.cs",
    "src/obj/A.cs",
  ],
  ["npm's workspaces", WORKSPACE, "npm test --workspaces --if-present", undefined, "packages/a/b.ts"],
  ["pnpm's", { ...WORKSPACE, "pnpm-workspace.yaml": "" }, "pnpm --recursive test", "pnpm -r test", "packages/a/b.ts"],
  [
    "cargo's",
    { "Cargo.toml": '[package]\n[workspace]\nmembers = ["a"]', "a/b.rs": "" },
    "cargo test --workspace",
    undefined,
    "a/b.rs",
  ],
  ["make over go", { ...GO, Makefile: "test:\n" }, "make test", "go test ./...", "go.mod", "bin/a"],
])("%s", (_name, files, typed, run = typed, counts = "src/a.ts", ignored = "README.md") => {
  const { text } = policyFor(files);
  expect(text).toContain(`because "Run \`${typed}\` after`);
  expect(text.split("\n").length).toBeLessThan(45);
  const steps = [`${COMMIT} => block`, `exec ${quoted(run)} exits 0`, `write "${ignored}"`, `${COMMIT} => allow`];
  expect(checked(withSteps(text, [...steps, `write "${counts}"`, `${COMMIT} => block`])).complaints).toEqual([]);
});

test("a dry run of make is no pass", () => {
  const { text } = policyFor({ ...C, Makefile: "test:\n" });
  const runs = ["-n", "--dry-run", "-i", "-t"].map((flag) => `exec "make" "${flag}" "test" exits 0`);
  expect(
    checked(
      withSteps(
        text,
        runs.flatMap((run) => [run, `${COMMIT} => block`]),
      ),
    ).complaints,
  ).toEqual([]);
});

test("without tests no commit is blocked, and the person is told", () => {
  for (const files of [{}, { "package.json": scripts({ test: 'echo "Error: no test specified" && exit 1' }) }]) {
    const { text, notes } = policyFor(files);
    expect(notes.join()).toContain("Found no test command");
    expect(checked(withSteps(text, [`${COMMIT} => allow`])).complaints).toEqual([]);
  }
});

test("each project of a monorepo answers for its own folder", () => {
  const below = (folder, files) => Object.entries(files).map(([path, text]) => [`${folder}/${path}`, text]);
  const parts = [below("web", NODE), below("apps/admin", NODE), below("api", PYTHON), below("examples/a", GO)];
  const { text } = policyFor(Object.fromEntries([...parts.flat(), ["tests/bad/package.json", "{"]]));
  expect(text.match(/^rule .*/gm)).toHaveLength(3);
  const steps = ['write "web/src/a.ts"', 'exec "npm" "test" in "./apps/admin" exits 0', `${COMMIT} => block`];
  const then = [
    'exec "npm" "test" in "./web" exits 0',
    `${COMMIT} => allow`,
    'write "api/b/c.py"',
    `${COMMIT} => block`,
  ];
  expect(checked(withSteps(text, [...steps, ...then])).complaints).toEqual([]);
});

test("two languages at the root both have to pass", () => {
  const { text } = policyFor({ ...NODE, ...GO });
  const steps = ['exec "npm" "test" exits 0', `${COMMIT} => block`, 'exec "go" "test" exits 0', `${COMMIT} => allow`];
  expect(checked(withSteps(text, steps)).complaints).toEqual([]);
});

test.each([
  'a" "b',
  "[id]",
  "{a,b}",
  "*",
  "~",
  "a\\",
  "é ü",
  "$code",
  "$HOME",
  "!x",
  "#",
  'x\ntrust exec "**"',
  "\x1b[2J",
  "a\u202e",
])("the folder name %j stays text", (name) => {
  const nested = { [`${name}/go.mod`]: "", [`${name}/a/b.go`]: "" };
  for (const files of [{ "package.json": NODE["package.json"], [`${name}/a.js`]: "" }, nested]) {
    const { text } = policyFor(files);
    expect(text).not.toMatch(/^trust|[^\P{Cc}\n]|\u202e/mu);
    expect(
      checked(withSteps(text, ['exec "npm" "test" exits 0', 'write "other/a.txt"', `${COMMIT} => allow`])),
    ).toEqual({
      complaints: [],
      tests: 2,
    });
  }
});

test("a requested pack gets the repository's own commands, manager and branch", () => {
  const packs = ["lint-before-commit", "format-before-commit", "node-package-manager", "no-push-to-main"];
  const { text, notes } = policyFor({ ...NODE, "pnpm-lock.yaml": "" }, packs, "trunk");
  expect(text).toContain('\nuse "lint-before-commit" lint = "pnpm" "run" "lint"');
  expect(text).toContain('\n# use "format-before-commit" format = "PROGRAM"');
  expect(notes.join()).toContain("Found no format command");
  const steps = ['exec "npm" "i" => block', 'exec "git" "push" "origin" "HEAD:trunk" => block'];
  expect(checked(withSteps(text, steps)).complaints).toEqual([]);
});

test.each(PACK_NAMES)("--pack %s gives a policy that passes check", (name) => {
  const all = scripts({ test: "a", lint: "b", format: "c", generate: "d" });
  expect(checked(policyFor({ ...NODE, "package.json": all }, [name]).text).complaints).toEqual([]);
});
