// The words for commits, pushes and content, as far as no repository is needed.
import { expect, test } from "bun:test";
import { readCommand } from "../../src/evaluate/whole-command.ts";
import { describeExpr } from "../../src/policy/describe.ts";
import { formatPolicy } from "../../src/policy/format.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { checked } from "../init/checked.ts";

const clauseOf = (text) => parsePolicy(text, "AGENTS.ap").rules[0].clauses[0];

test.each("adds branch changes commit message on passed push rewrites to".split(" "))(
  "a label may be called %s",
  (word) => {
    const clause = clauseOf(`source ${word} = file ".env"\nrule ${word}: block connect "*" if ${word} because "No."`);
    expect(clause.if).toMatchObject({ kind: "label", name: word });
  },
);

test.each([
  ['block commit if adds "a.b("', "between slashes"],
  ["block commit if adds /a(/", "malformed"],
  ["block commit if adds /a(?=b)/", "malformed"],
  ["block commit if adds /a/g", "no flag"],
  ["block commit if adds /a", "never closed"],
  ['block write "a" if changes "b"', "this clause is about `write`"],
  ['block finish if branch "main"', "this clause is about `finish`"],
  ['block commit if rewrites "main"', "this clause is about `commit`"],
  ['block commit if target "a"', "has no target"],
  ['block push if branch "refs/heads/main"', "plain name"],
  ['block write "a" unless after read "b" by SECRET', "`by` names a command or the agent itself"],
])("%s is refused", (text, message) => {
  expect(() => parsePolicy(text, "AGENTS.ap")).toThrow(message);
});

test("fmt leaves a regular expression as it is", () => {
  const regex = String.raw`/# "a  b" (c:[/=]\/)/i`;
  expect(formatPolicy(`rule  a : block commit if adds${regex}   to "*.ts"  # why\n`, "a.ap")).toBe(
    `rule a:\n  block commit if adds ${regex} to "*.ts"  # why\n`,
  );
});

test("a clause is put into English", () => {
  const clause = clauseOf('block push if adds /x/ to "a/" and not branch "wip/*" unless passed "make" on "*.c"');
  expect([clause.if, clause.unless].map((expr) => describeExpr(expr))).toEqual([
    "it adds a line that matches `/x/` to `a/` and the branch is not `wip/*`",
    "`make` has passed on this content of `*.c`",
  ]);
});

test("a test block commits, pushes and tells who read a file", () => {
  const { complaints } = checked(`rule wip: block push if message /^wip/ and branch "main"
rule guide: block write "db/**" unless after read "db.md" by HARNESS or read "db.md" by exec "cat"
test "messages":
  commit "wip: a"
  commit "fix: b"
  push "main" => block
  push => allow
test "readers":
  exec "grep"
  read "db.md"
  write "db/a" => block
  exec "cat"
  read "db.md"
  write "db/a" => allow`);
  expect(complaints).toEqual([]);
});

test.each([
  ["make test", "make -sj4 -l 2 test V=1", {}, undefined],
  ["make test", "make test", { MAKEFLAGS: "s -j4 --jobserver-auth=3,4" }, undefined],
  ["make test", "make test", { MAKEFLAGS: "i" }, "MAKEFLAGS"],
  ["make test", "make test ONLY=a", {}, "ONLY=a"],
  ["go test", "go test -v -count 1 ./...", { GOFLAGS: "-p=2" }, undefined],
  ["go test", "go test -count=0", {}, "-count=0"],
  ["go test", "go test ./a", {}, "./a"],
  ["npm test", "npm run test --silent -- --reporter dot", { MAKEFLAGS: "i" }, undefined],
  ["npm test", "npm --offline test", {}, undefined],
  ["npm test", "npm t -- -t one", {}, "-t"],
  ["npm test", "npm test", { NPM_CONFIG_SCRIPT_SHELL: "true" }, "NPM_CONFIG_SCRIPT_SHELL"],
  ["npm test", "npm test", { NODE_OPTIONS: "--require ./exit.js" }, "NODE_OPTIONS"],
  ["pytest", "python3 -u -m pytest -xvv -n auto --tb=short", {}, undefined],
  ["pytest", "python3 -O -m pytest", {}, "-O"],
  ["pytest -m fast", "pytest -q -m fast", {}, undefined],
  ["pytest", "pytest -qk one", {}, "-qk"],
  ["cargo test", "cargo t -q -- --nocapture", {}, undefined],
  ["cargo test", "cargo test one", {}, "one"],
  ["./check", "./check --fast", {}, "--fast"],
])("for `%s`, `%s` with %j may check less by %s", (wanted, typed, environment, extra) => {
  const { command } = clauseOf(`block commit unless passed ${wanted.replace(/\S+/g, '"$&"')}`).unless;
  expect(readCommand(command, { argv: typed.split(" "), environment, cwd: "/p" }, {}).extra).toBe(extra);
});
