import { describe, expect, test } from "bun:test";
import { chmodSync, readFileSync, symlinkSync } from "node:fs";
import { PACKS } from "../../policies/index.ts";
import { checkPolicy } from "../../src/check/check.ts";
import { explain } from "../../src/check/explain.ts";
import { LANGUAGE_GUIDE } from "../../src/check/guide.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { KEYWORDS } from "../../src/policy/syntax.ts";
import { commandOperation } from "../../src/project/literal.ts";
import { SITE } from "../policy/samples.ts";
import { folderWith } from "../project/tree.ts";

const FILES = ["src/a.go", "src/deep/b.go", "c.go", "app/[id]/page.tsx", "vendor/x.go", ".git/d.go", "lib/own.js"];
const site = {
  ...SITE,
  root: folderWith(Object.fromEntries(FILES.map((name) => [name, ""]))),
  home: folderWith({ ".ssh/id": "" }),
};
const check = (text) => checkPolicy(parsePolicy(text, "a.ap"), site, [{ text, file: "a.ap" }]);
const failures = (text) => check(text).tests.flatMap(({ failure }) => failure ?? []);
const projectFile = (name) => readFileSync(new URL(`../../${name}`, import.meta.url), "utf8");

describe("test blocks", () => {
  test.each([
    [
      "gates",
      'block exec "git" "commit" unless after exec "go" "test" exits 0 since write "*.go"',
      `exec "git" "commit" => block  exec "go" "test" exits 1  exec "git" "commit" => block
       exec "go" "test" exits 0  exec "git" "commit" exits 0 => allow  write "x/y.go"  exec "git" "commit" => block`,
    ],
    [
      "a program that a step wrote",
      'block finish unless after exec "go"',
      'write "bin/go"  exec "bin/go" exits 0  finish => block  exec "go" exits 0  finish => allow',
    ],
    [
      "children",
      'block write "db" unless lineage-includes exec "migrate"',
      'exec "migrate" exits 0  write "db" => block  exec "migrate"  exec "sh"  write "db" => allow',
    ],
    [
      "labels, through a file and past HARNESS",
      'source S = file ".env" fresh S under exec "agent" block connect "*" if S and not HARNESS',
      `read ".env"  write "copy"  connect "10.0.0.1" => allow  exec "agent"  connect "10.0.0.1" => block
       exec "tool"  connect "10.0.0.1" => allow  read "copy"  connect "10.0.0.1" => block`,
    ],
    [
      "endpoints",
      'block connect "*" "unix:/**" unless target "*.example.com:443" "localhost" "unix:./ok.sock"',
      `connect "a.example.com" "localhost:80" "[::1]:80" "unix:ok.sock" => allow
       connect "a.example.com:80" "example.com" "unix:/run/x" => block`,
    ],
    [
      "approval",
      'rule ask: block exec "rm" unless approved',
      'exec "rm" => block  approve ask  exec "rm" exits 0 => allow  exec "rm" => block',
    ],
    [
      "the strongest effect, and literal names",
      'notify write "**" kill create "~/x" block unlink "app/\\[id\\]/" block exec "a" with "K=v=*" in "src/"',
      `write "~/x" => notify  create "~/x" => kill  unlink "app/[id]/p" => block  read "a[" => allow
       exec "a" with "K=v=1" exits 0 => allow  exec "a" with "K=v=1" in "src" => block`,
    ],
  ])("%s", (_, rules, steps) => {
    expect(failures(`${rules}\ntest "t": ${steps.replaceAll("\n", " ")}`)).toEqual([]);
  });

  test("finishing fires nothing in a policy that has no rule on it", () => {
    expect(failures('block write "**" kill exec "*" block connect "*"\ntest "t": finish => allow')).toEqual([]);
  });

  test("a failure names the step and the rule, and each test starts afresh", () => {
    const text = `rule r: block finish unless after write "a"
test "one": write "a" finish => block
test "two": finish => allow`;
    expect(failures(text).map(({ message, span }) => [message, span.line])).toEqual([
      ['test "one" failed: expected block, got allow as no rule fired', 2],
      ['test "two" failed: expected allow, got block from rule r', 3],
    ]);
  });
});

describe("warnings", () => {
  test.each([
    ["# nothing yet", "no rules"],
    ['block write "a" if not AGENT', "`if` never holds"],
    ['block write "a" if HARNESS and (approved or true) and not HARNESS', "`if` never holds"],
    ['block write "src/a/**" unless target "src/**"', "`unless` always holds"],
    ['block finish if after write "a" unless after write "a" or approved', "whenever its `if` does"],
    ['block connect "a.com" except "*"', "removes everything"],
    ['block exec "rm" "-r" without "-r"', "`without` forbids"],
    ['block write "/src/**"', "./src/ does"],
    ['block write "/lib/own.js"', "./lib/own.js does"],
    ['block write "app/[id]/**"', "[id] exists"],
    ['block write "**/[id]/*.tsx"', "[id] exists"],
    ['block write "vendor"', "is a folder"],
    ['block read "~/.ssh"', "is a folder"],
    ['use "tests-before-commit" code = "src"', "is a folder"],
    ['block finish unless after exec "a" and after exec "b" since write "*.go"', "only the last"],
    ['block exec "git" "push --force"', "single argument"],
    ['block exec "kubectl" "delete" "-n" "prod"', "`-n` takes a value"],
    ['block exec "git" "-C" "lib" "push"', "`-C` takes a value"],
    ['block exec "git" "-c" "checkout" "-f" "a" "-b" "main"', "`-b` takes a value"],
    ['block exec "git" "push" "Open a pull request."', "like a reason"],
    ['let test = "go" "test"\nuse "tests-before-commit"', "never used"],
    ['block write "a"\ntest "t": write "a" finish => allow', "does not happen"],
  ])("%s", (text, message) => {
    expect(check(text).warnings.map((warning) => warning.message)).toEqual([expect.stringContaining(message)]);
  });

  test.each([
    'block write "/**" unless target "./**"',
    'block write "src/**" unless target "src/a/**"',
    'block write "/etc/**" "/nowhere/**" "app/\\[id\\]/**" "src/[ab].go" "vendor/" "c.go"',
    'block unlink "vendor" block exec "a" in "src"',
    'block connect "unix:/x" unless target "*"',
    'block finish if after write "a" unless after write "a" since write "b"',
    'block finish unless after exec "a" and (after exec "b" since write "*.go")',
    'block finish unless after exec "a" or exec "b" since write "*.go"',
    'block exec "git" "commit" "-m=Fix it." block exec "hg" "-m" "Fix it." block exec "sh" "-c" "rm -rf"',
    ...Object.keys(PACKS).map((name) => `use "${name}"`),
  ])("none for %s", (text) => {
    expect(check(text).warnings).toEqual([]);
  });
});

test("an explanation resolves each pattern and counts its files", () => {
  const text = `rule r: kill write "*.go" "src/" "./*.go" "~/.ssh/**" "**/b.go" except "none"
    if not HARNESS unless after exec "go" "test" exits 0 since read "c.go"`;
  const [{ sentences, patterns }] = explain(parsePolicy(text, "a.ap"), site);
  expect(sentences).toEqual([
    "Kills the process for changing `*.go`, `src/`, `./*.go`, `~/.ssh/**` or `**/b.go` (except `none`) if the process " +
      "is not the agent itself, unless `go test` exited 0 since the last time that `c.go` was read.",
  ]);
  expect(patterns.map(({ resolved, files }) => [...resolved, files])).toEqual([
    [`${site.root}/**/*.go`, 4],
    [`${site.root}/**/src/**`, 2],
    [`${site.root}/*.go`, 1],
    [`${site.home}/.ssh/**`, 1],
    ["/**/b.go", 1],
    [`${site.root}/**/none`, 0],
    [`${site.root}/**/c.go`, 1],
  ]);
});

test("a pattern's count is the same whichever patterns stand beside it", () => {
  const [{ patterns }] = explain(parsePolicy('block read "**/id" "~/.ssh/**"', "a.ap"), site);
  expect(patterns.map(({ files }) => files)).toEqual([0, 1]);
});

test("a command is found as the kernel would find it", () => {
  const cwd = folderWith({ "real.sh": "#!/bin/sh -e \necho" });
  chmodSync(`${cwd}/real.sh`, 0o755);
  symlinkSync("real.sh", `${cwd}/deploy`);
  expect(commandOperation(["deploy", "now"], { cwd, environment: { PATH: cwd } })).toMatchObject({
    argv: ["/bin/sh", "-e", `${cwd}/deploy`, "now"],
    script: { invoked: `${cwd}/deploy`, resolved: `${cwd}/real.sh`, index: 2 },
  });
});

test("the examples of the guide and the reference pass their own checks", () => {
  const examples = [...projectFile("docs/language.md").matchAll(/```ap\n(.*?)```/gs)].map((match) => match[1]);
  examples.push(LANGUAGE_GUIDE.slice(LANGUAGE_GUIDE.indexOf("    use"), LANGUAGE_GUIDE.indexOf("## ")));
  expect(examples.length).toBeGreaterThan(2);
  for (const text of examples) expect([...check(text).warnings, ...failures(text)]).toEqual([]);
});

test("the parser, the editor grammar and the reference have the same keywords", () => {
  const parsed = [...projectFile("grammar/policy.peggy").matchAll(/@"([a-z-]+)" End/g)].map((match) => match[1]);
  // These stay free as the names of labels.
  const contextual =
    "adds branch changes commit for hide message on passed push request rewrites secret signal to tool".split(" ");
  expect(parsed.filter((word) => !contextual.includes(word))).toEqual([...KEYWORDS]);
  const patterns = JSON.parse(projectFile("grammar/actplane.tmLanguage.json")).patterns.filter(({ match }) => match);
  const coloured = (word) => patterns.some(({ match }) => new RegExp(match).exec(word)?.[0] === word);
  expect([...KEYWORDS, "blocked"].filter((word) => !coloured(word))).toEqual(["blocked"]);
  expect([...KEYWORDS].filter((word) => !projectFile("docs/language.md").includes(`"${word}"`))).toEqual([]);
});
