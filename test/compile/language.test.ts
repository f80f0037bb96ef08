import { afterEach, expect, setSystemTime, test } from "bun:test";
import { compile } from "../../src/compile/compile.ts";
import { KILLED, Monitor, type Process } from "../../src/evaluate/monitor.ts";
import type { Operation } from "../../src/evaluate/operation.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { connect, exec, file, read, rename, SITE, write } from "../model/operations.ts";
import { compileText, Product } from "../model/product.ts";

afterEach(() => setSystemTime());

const denies = (product: Product, ...operations: Operation[]) => product.inChild(operations).effect !== "allow";

test.each([
  ["*.go", "a.go .go src/deep/.a.go /w/a.go", "a.go.txt a.go/x /elsewhere/a.go /pa.go"],
  ["src/**", "src src/a src/a/b", "srcs lib/src/a"],
  ["src/**/", "src src/a", "lib/src/a"],
  ["node_modules/", "node_modules a/node_modules/b", "node_modules2"],
  ["./a/*", "a/.b", "a a/b/c x/a/b"],
  ["a/**/b", "a/b a/x/y/b", "ab a/xb"],
  ["**/x", "x /x /etc/x", "ax x/y"],
  ["~/.{aws,ssh}/*", "/home/u/.ssh/id", ".ssh/id /home/u/.ssh"],
  ["{/etc/*,*.key}", "/etc/a a/b.key", "etc/a /b.key"],
  ["a?b", "a-b aéb a😀b", "ab a/b a--b"],
  ["[!a-c]", "d é", "b dd"],
  ["\\*\\[x\\]", "*[x]", "ax a[x]"],
  ["link/*.json", "link/a.json /store/a.json", "/store/a.yaml"],
])("the pattern %s", (pattern, matched, others) => {
  const product = new Product(`block read "${pattern}"`);
  expect(`${matched} ${others}`.split(" ").filter((name) => denies(product, read(name)))).toEqual(matched.split(" "));
});

test("an exemption covers neither other worktrees nor what a symlink points to", () => {
  const product = new Product('block write "/**" unless target "./**" "link/**"');
  expect(["a", "/w/a", "/store/a"].map((name) => denies(product, write(name)))).toEqual([false, true, true]);
});

test("a folder cannot carry files into an exception, or out of one", () => {
  const product = new Product(
    'block read "*.pem" except "fixtures/" "docs/samples/*"\nblock create "*.exe" except "build/"',
  );
  const moves = [
    ["certs/", "fixtures/certs/"],
    ["certs/", "docs/samples/"],
    ["build/x/", "x/"],
    ["certs/", "docs/certs/"],
    ["build/x/", "/tmp/x/"],
  ];
  expect(moves.map(([from, to]) => denies(product, rename(from, to)))).toEqual([true, true, true, false, true]);
});

test("moving a folder out of what a gate ignores makes it stale", () => {
  const product = new Product('block exec "ship" unless after exec "check" since write "*.go" except "tmp/"');
  product.inChild([exec("check")]);
  expect(denies(product, rename("tmp/a/", "tmp/b/"), exec("ship"))).toBe(false);
  expect(denies(product, rename("tmp/b/", "pkg/"), exec("ship"))).toBe(true);
});

test("an operation counts neither for nor against itself", () => {
  const product = new Product('block exec "a" unless after exec "a"\nblock exec "b" if after exec "b"');
  expect(["a", "a", "b", "b"].map((name) => denies(product, exec(name)))).toEqual([true, true, false, true]);
  const both = new Product('block exec "ship" unless after write "sdk/**" since write "./**"');
  expect(denies(both, write("sdk/a"), exec("ship"))).toBe(false);
});

test("the latest command to finish decides, and dates from its start", () => {
  const product = new Product('block exec "ship" unless after exec "check" exits 0 since write "*.go"');
  const { monitor, launched } = product;
  const slow = monitor.fork(launched);
  product.perform(slow, exec("check"));
  product.inChild([write("a.go")]);
  product.inChild([exec("check"), write("own.go")]);
  expect(denies(product, exec("ship"))).toBe(false);
  monitor.exit(slow, 0);
  expect(denies(product, exec("ship"))).toBe(true);
  product.inChild([exec("check")]);
  product.inChild([exec("check")], KILLED);
  expect(denies(product, exec("ship"))).toBe(true);
});

test.each([
  ["unless after", "outside installed"],
  ["unless lineage-includes", "outside"],
  ["if not after", "outside installed"],
])("`%s` is relaxed by programs from: %s", (condition, origins) => {
  const relaxing = (["outside", "installed", "forged"] as const).filter(
    (origin) =>
      !denies(new Product(`block exec "ship" ${condition} exec "check"`), exec("check", { origin }), exec("ship")),
  );
  expect(relaxing.join(" ")).toBe(origins);
});

test("a forged program still restricts, and earns no label that exempts", () => {
  const forged = exec("tool", { origin: "forged" });
  for (const condition of ['if after exec "tool"', 'if lineage-includes exec "tool"', "if TOOL", "unless TOOL"]) {
    const product = new Product(`source TOOL = exec "tool"\nblock exec "ship" ${condition}`);
    expect([condition, denies(product, forged, exec("ship"))]).toEqual([condition, true]);
  }
  expect(
    denies(new Product('source TOOL = exec "tool"\nblock exec "ship" unless TOOL'), exec("tool"), exec("ship")),
  ).toBe(false);
});

test("`--once` covers one process and its descendants, and `--for` everything until it ends", () => {
  const product = new Product('rule ask: block write "go.*" unless approved');
  const { monitor, launched } = product;
  monitor.approve(1, 0, { once: true });
  const [bystander, first] = [monitor.fork(launched), monitor.fork(launched)];
  product.perform(bystander, write("other"));
  const effects = [first, first].map((process) => product.perform(process, write("go.mod")).effect);
  effects.push(...[monitor.fork(first), bystander].map((process) => product.perform(process, write("go.sum")).effect));
  expect(effects).toEqual(["allow", "allow", "allow", "block"]);

  monitor.approve(1, 0, { forMs: 60_000 });
  expect([denies(product, write("go.mod")), denies(product, write("go.mod"))]).toEqual([false, false]);
  setSystemTime(Date.now() + 60_001);
  expect(denies(product, write("go.mod"))).toBe(true);
});

test("a known agent's own process is approved for one file, and is never killed", () => {
  const monitor = new Monitor([compileText('rule ask: kill write "go.*" unless approved')], true);
  const agent = monitor.launch();
  monitor.approve(1, 0, { once: true });
  monitor.commit(monitor.judge(agent, write("go.mod")));
  expect(monitor.judge(agent, write("go.mod"))).toMatchObject({ denied: false });
  expect(monitor.judge(agent, write("go.sum"))).toMatchObject({ denied: true, kills: false });
  expect(monitor.judge(monitor.fork(agent), write("go.mod"))).toMatchObject({ denied: true, kills: true });
});

test("a name may be looked up only by a process that may connect to it", () => {
  const product = new Product(
    `
    source SECRET = file ".env"
    rule listed: block connect "*" unless target "*.example.com" "example.org:443"
    rule local: block connect "*" if SECRET`.replace(/^ +/gm, ""),
  );
  const lookUp = (name: string): Operation => ({
    op: "network",
    endpoint: { kind: "name", name },
    connect: true,
    recv: false,
  });
  const names = ["api.example.com", "a.b.example.com", "example.org", "example.com", "badexample.com", "x.example.org"];
  expect(names.filter((name) => !denies(product, lookUp(name)))).toEqual(names.slice(0, 3));
  expect(denies(product, read(".env"), lookUp("api.example.com"))).toBe(true);
});

test("a label stays with a source that is renamed, and `clear` ends it", () => {
  const product = new Product('source SECRET = file ".env"\nblock connect "*" if SECRET');
  const renamed: Operation = { ...read("plain"), file: { ...file("plain"), id: file(".env").id } };
  expect(denies(product, rename(".env", "plain"), connect("127.0.0.1", 80))).toBe(false);
  expect(denies(product, renamed, connect("127.0.0.1", 80))).toBe(true);
  product.monitor.clearLabel(1, 0);
  expect(denies(product, renamed, connect("127.0.0.1", 80))).toBe(false);
});

test("a known agent's draft of a file meets only the rules that the file itself would", () => {
  const text =
    'block create "docs/**"\nblock unlink "docs/**"\nblock write "docs/**" except "*.md"\nblock write "vendor/**"';
  const guard = { files: [], folders: [], daemons: [], workers: [] };
  const product = new Product(compile(parsePolicy(text, "AGENTS.ap"), { id: 1, site: SITE, guard, namesAgent: true }));
  const saves = (process: Process, name: string, suffix: string) =>
    [
      { ...write(name + suffix), create: true },
      { ...rename(name + suffix, name), replaces: true },
    ].map((operation) => product.perform(process, operation).effect);
  for (const suffix of [".tmp.4242.0123456789ab", ".3f2b8c1e-7d4a-4b6f-9c2d-0123456789ab.tmp"]) {
    expect(saves(product.launched, "docs/a.md", suffix)).toEqual(["allow", "allow"]);
    expect(saves(product.launched, "docs/a.txt", suffix)).toEqual(["allow", "block"]);
    expect(saves(product.launched, "vendor/a.md", suffix)).toEqual(["block", "block"]);
    expect(saves(product.monitor.fork(product.launched), "docs/a.md", suffix)).toEqual(["block", "block"]);
  }
});

test("`python -m` opens no gate once the run has made a module of that name", () => {
  const product = new Product('block exec "ship" unless after exec "pytest" since exec "ship"');
  const opens = (line: string) => !denies(product, exec(line), exec("ship"));
  expect(opens("python3 -m pytest")).toBe(true);
  product.inChild([{ op: "create", file: file("pytest.py") }]);
  expect([opens("python3 -m pytest"), opens("pytest")]).toEqual([false, true]);
});

test("`in` restricts a command that an option or a variable sends elsewhere", () => {
  const product = new Product('block exec "git" "commit" in "./**"');
  const commands = [
    exec("git commit", { cwd: "/elsewhere" }),
    exec("git commit -C HEAD", { cwd: "/elsewhere" }),
    exec("git -C /p commit", { cwd: "/elsewhere" }),
    exec("git commit", { cwd: "/elsewhere", environment: ["GIT_DIR=/p/.git"] }),
  ];
  expect(commands.map((command) => denies(product, command))).toEqual([false, false, true, true]);
});

test("the mount points of a known agent's sandbox make no gate stale, and the files in such folders do", () => {
  const stales = (since: string, operations: Operation[], namesAgent = false) => {
    const policy = parsePolicy(`block exec "ship" unless after exec "check" since write "${since}"`, "AGENTS.ap");
    const guard = { files: [], folders: [], daemons: [], workers: [] };
    const product = new Product(compile(policy, { id: 1, site: SITE, guard, namesAgent }));
    return operations.map((operation) => !denies(product, exec("check")) && denies(product, operation, exec("ship")));
  };
  const made = [".agents", ".aws", ".claude", ".codex"].map((name) => ({ ...write(name), create: true }));
  const counted = [write(".aws/a"), write(".awsx"), rename("/tmp/a/", ".aws/"), rename(".aws/", "/tmp/a/")];
  expect(stales("./**", [...made, { ...write(".aws"), unlink: true }], true)).not.toContain(true);
  expect(stales("./**", counted, true)).not.toContain(false);
  expect(stales("./**", made)).not.toContain(false);
  expect(stales(".aws", made, true)).toEqual([false, true, false, false]);
});
