import { expect, test } from "bun:test";
import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { HOSTILE } from "../policy/hostile.ts";
import { folderWith } from "../project/tree.ts";
import { BINARY } from "../support/process.ts";

function actplane(cwd, ...args) {
  const { exitCode, stdout, stderr } = Bun.spawnSync([BINARY, ...args], { cwd });
  return { status: exitCode, stdout: String(stdout), stderr: String(stderr) };
}

const POLICY = 'rule r:\n  block write "src"\n  because "a\x1b[2Jb"\n\ntest "t":\n  write "src" => block\n';

test("check passes with warnings, and fails on a test or an error", () => {
  const top = folderWith({
    "AGENTS.ap": POLICY,
    "src/failing.ap": POLICY.replace("=> block", "=> allow"),
    "src/broken.ap": "rule r\n  block finish",
  });
  const cwd = `${top}/src`;
  const passed = actplane(cwd, "check", "--explain");
  expect(passed.status).toBe(0);
  expect(passed.stdout).toContain("Reason: a\\x1b[2Jb");
  expect(passed.stdout).toEndWith("AGENTS.ap: ok: 1 rule, 1 test passed, 1 warning\n");

  const failed = actplane(cwd, "check", "failing.ap", "--json");
  expect(failed.status).toBe(1);
  expect(JSON.parse(failed.stdout)).toMatchObject({
    ok: false,
    errors: [{ line: 6 }],
    tests: [{ name: "t", passed: false }],
  });

  expect(actplane(cwd, "check", "broken.ap")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("1 | rule r"),
  });
  expect(JSON.parse(actplane(cwd, "check", "--json", "broken.ap").stdout)).toMatchObject({
    ok: false,
    errors: [{ file: "broken.ap", line: 1, column: 6, suggestion: "add `:`" }],
  });
  expect(actplane(folderWith({}), "check").stderr).toContain("actplane init");
});

test("check reads YAML, and names the differences", () => {
  const cwd = folderWith({ "actplane.yaml": 'policy: |\n  rule r:\n    kill exec "git"\n' });
  const { status, stdout } = actplane(cwd, "check", "actplane.yaml");
  expect(status).toBe(0);
  expect(stdout).toStartWith("actplane.yaml:3:5: note: `kill` denies");
});

test("fmt writes through a link, keeps the mode, and leaves a doubtful file alone", () => {
  const [messy, doubtful] = ["rule r: block finish if OUTER # c", 'rule r: block finish\nblock exec "x"'];
  const cwd = folderWith({ "real.ap": messy, "doubtful.ap": doubtful });
  const read = (name) => readFileSync(`${cwd}/${name}`, "utf8");
  symlinkSync("real.ap", `${cwd}/AGENTS.ap`);
  chmodSync(`${cwd}/real.ap`, 0o640);

  expect(actplane(cwd, "fmt", "--check").status).toBe(1);
  expect(actplane(cwd, "fmt", "AGENTS.ap", "doubtful.ap").stderr).toContain("not indented");
  expect([read("real.ap"), read("doubtful.ap")]).toEqual([messy, doubtful]);

  expect([actplane(cwd, "fmt").status, actplane(cwd, "fmt", "--check").status]).toEqual([0, 0]);
  expect(read("real.ap")).toBe("rule r:\n  block finish if OUTER  # c\n");
  expect([lstatSync(`${cwd}/AGENTS.ap`).isSymbolicLink(), statSync(`${cwd}/real.ap`).mode & 0o777]).toEqual([
    true,
    0o640,
  ]);
  expect(readdirSync(cwd)).toHaveLength(3);
});

test("help has the language and each command", () => {
  expect(actplane("/", "help", "language").stdout).toStartWith("# The actplane policy language");
  expect(actplane("/", "help", "fmt").stdout).toContain("--check");
  expect(actplane("/", "help", "nonsense")).toMatchObject({ status: 1, stderr: expect.stringContaining("language") });
});

test.each(Object.keys(HOSTILE))("%s is refused in bounded memory", (name) => {
  const [files, cause] = HOSTILE[name];
  const cwd = folderWith(Object.fromEntries(Object.entries(files).map(([file, text]) => [`${file}.ap`, text])));
  // A process that the test runner starts itself begins with the runner's peak.
  const { exitCode, stderr } = Bun.spawnSync(["/usr/bin/time", "-qf%M", "-opeak", BINARY, "check", "main.ap"], { cwd });
  expect([exitCode, String(stderr)]).toEqual([1, expect.stringContaining(cause)]);
  expect(Number(readFileSync(`${cwd}/peak`, "utf8")) * 1024).toBeWithin(1 << 20, 384 << 20);
});
