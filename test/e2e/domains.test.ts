import { expect, test } from "bun:test";
import { listenOnUnixSocket } from "../support/listener.ts";
import { ENGINE } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const vendored = 'rule vendored: block write file "vendor/**"';
const kinds = (log: Record<string, unknown>[]) => log.map(({ type, action, request }) => action ?? request ?? type);

test("a child domain adds rules for itself alone, and ends with what it started", async () => {
  const project = await createProject({
    policy: vendored,
    files: { "child.ap": 'rule review-only: block write file "src/**"' },
    setup: "mkfifo $TOP/inside $TOP/release",
  });
  const run = await project.steps(`
    actplane exec --policy child.ap -- bash -c '
      ! touch src/x && ! touch vendor/x && touch docs/x || exit 1
      setsid sleep 1000 & echo $! >$TOP/inside; read <$TOP/release; exit 9' &
    read straggler <$TOP/inside
    allowed 'touch src/parent'
    allowed 'actplane exec -- touch src/sibling'
    actplane status >status
    echo >$TOP/release; wait $! || (($? == 9))
    while [ -e /proc/$straggler ]; do sleep 0.02; done`);
  expect(run.violations.map(({ rule, domain }) => [rule, domain])).toEqual([
    ["review-only", 1],
    ["vendored", 1],
  ]);
  expect(project.read("status")).toMatch(
    /\ndomain 0: .*you are here.*\n(.*\n)+ {2}domain 1: .*\n.*child.ap\n.*review-only/,
  );
  expect(project.read("status")).not.toContain("domain 2");
});

test("a child domain's own finish rules and audit are reported at its end, and lift nothing above it", async () => {
  const project = await createProject({
    policy: `${vendored}\nrule outer: notify finish unless after exec "date"`,
    files: {
      "child.ap": 'rule tested: block finish unless after exec "go" "test"\nrule trial: block write file "src/**"',
    },
  });
  const run = await project.steps(`
    actplane exec --policy child.ap -- go test 2>met
    actplane exec --policy child.ap --audit -- sh -c 'touch src/x && ! touch vendor/x' 2>unmet
    date`);
  expect(project.read("met")).toBe(`actplane: adding 2 rules in child domain 1 (${ENGINE} engine)\n`);
  expect(project.read("unmet")).toMatch(/ended with a rule unmet \(rule tested(.*\n)+.*would block +trial/);
  expect(run.fired).toEqual(["tested", "trial", "vendored"]);
});

test("a domain adds and retires its own layers, and no others", async () => {
  const project = await createProject({ policy: `source SECRET = file ".env"\n${vendored}` });
  const run = await project.steps(`
    actplane rule add 'rule frozen: block write file "docs/**" if SECRET'
    denied 'cp .env docs/leak'
    allowed 'touch docs/clean'
    fails_with "not this domain's to remove" 'actplane exec -- actplane rule remove frozen'
    fails_with "not this domain's to remove" 'actplane rule remove vendored'
    fails_with "not this domain's to remove" 'actplane rule remove actplane-self'
    fails_with vendored "actplane rule add 'rule vendored: notify exec \\"ls\\"'"
    fails_with SECRET "actplane rule add 'declassify SECRET by exec \\"cp\\"'"
    actplane exec --rule 'rule own: block exec "ls"' -- bash -ec '
      actplane rule remove own && exit 1
      actplane rule add "block exec \\"date\\""; date && exit 1; true'
    allowed 'date; ls'
    actplane rule remove frozen
    allowed 'cp .env docs/leak'
    denied 'touch vendor/x'`);
  expect(run.stdout).toContain("added frozen to domain 0\n");
  expect(run.stderr).toContain("actplane: vendored is not this domain's to remove");
  expect(run.violations[0]?.reason).toContain("this process has the label SECRET: .env → cp");
  expect(run.fired).toEqual([expect.stringMatching(/^added-\d+:1$/), "frozen", "vendored"]);
});

test("32 layers bind one process, each with its own rule, and past the limit one is refused", async () => {
  const project = await createProject({ policy: vendored });
  const run = await project.steps(`
    for n in $(seq 39); do actplane rule add "rule r$n: block write file \\"f$n\\""; done
    fails_with 'at most 40 layers' "actplane rule add 'block write file \\"f40\\"'"
    for n in $(seq 39); do denied ": >f$n"; done
    allowed ': >f40'
    actplane rule remove r17
    allowed ': >f17'; denied ': >f16'; denied ': >f18'`);
  expect(run.fired).toHaveLength(39);
  expect(run.stderr).toContain("at most 40 layers");
});

test("requests work from a sandbox that has its own namespaces and can make no unix socket", async () => {
  // socket(AF_UNIX, ...) and connect fail with EPERM, as in an agent's own sandbox.
  const [socket, connect] = process.arch === "arm64" ? [198, 203] : [41, 42];
  const program = `(32,0,0,0),(21,3,0,${connect}),(21,0,3,${socket}),(32,0,0,16),(21,0,1,1),(6,0,0,0x50001),(6,0,0,0x7fff0000)`;
  const project = await createProject({ policy: vendored });
  const run = await project.steps(`
    py 'import struct; sys.stdout.buffer.write(b"".join(struct.pack("HBBI", *each) for each in [${program}]))' >$TOP/filter
    bwrap --unshare-all --ro-bind / / --dev /dev --tmpfs /mnt --bind $PWD /mnt/w --chdir /mnt/w --seccomp 9 9<$TOP/filter \\
      bash -ec '
        python3 -ISc "import socket; socket.socket(socket.AF_UNIX)" 2>/dev/null && exit 1
        actplane exec --rule "rule boxed: block write file \\"src/**\\"" -- touch src/x && exit 1
        touch src/y; actplane why'`);
  expect(run.fired).toEqual(["boxed"]);
  expect(run.stdout).toContain("actplane: blocked creating src/x (rule boxed");
});

test("only a person outside every run approves, clears and reloads", async () => {
  const project = await createProject({
    policy: `source SECRET = file ".env"
rule dependencies: block write file "go.mod" unless approved
rule secrets: block write file "docs/**" if SECRET`,
  });
  const run = await project.steps(`
    denied ': >go.mod'
    for request in 'approve dependencies' 'clear SECRET' reload; do
      fails_with 'only a person outside the run' "env -i $TOP/bin/actplane $request"
    done
    outside 'actplane approve dependencies'
    allowed ': >go.mod; touch go.mod'
    denied ': >go.mod'
    outside '! actplane approve dependency && ! actplane approve secrets && actplane approve dependencies --for 1h'
    allowed ': >go.mod'; allowed ': >go.mod'
    read <.env
    denied ': >docs/x'
    outside 'actplane status >$TOP/status; actplane clear SECRET'
    allowed ': >docs/x'`);
  expect(run.violations[0]?.reason).toContain("next: ask a person to run `actplane approve dependencies`");
  expect(project.read("../status")).toMatch(
    /approved until [\d:]{8}\n(.*\n)+ +label SECRET: held by\n +\d+ bash: .env → bash/,
  );
  expect(kinds(run.log).join(" ")).toBe(
    "start violation approve clear reload approval violation approve approve approval violation clear end",
  );
});

test("another run cannot approve, though it keeps its state elsewhere and so may reach the socket", async () => {
  const project = await createProject({ policy: 'rule dependencies: block write file "go.mod" unless approved' });
  project.env.XDG_STATE_HOME = `${project.home}/state`;
  project.write({
    "../knock.py": `import glob, os, socket
peer = socket.socket(socket.AF_UNIX)
os.chdir(os.path.expanduser("~/state/actplane/runs"))
peer.connect(glob.glob("*.sock")[0])
print(peer.makefile().readline())`,
  });
  const run = await project.steps(`
    outside 'python3 -IS $TOP/knock.py >$TOP/person
      XDG_STATE_HOME=$TOP/elsewhere actplane exec --engine $ENGINE -- python3 -IS $TOP/knock.py >$TOP/other'
    denied 'python3 -IS $TOP/knock.py'`);
  expect(JSON.parse(project.read("../person"))).toEqual({ value: null });
  expect(JSON.parse(project.read("../other")).refused).toContain("only a person outside every run");
  expect(run.fired).toEqual(["actplane-self"]);
});

test("a reload keeps unchanged gates and labels, and a broken policy changes nothing", async () => {
  const policy = `source SECRET = file ".env"
rule secrets: block write file "docs/**" if SECRET
rule tests-first: block exec "git" "commit" unless after exec "go" "test" exits 0
`;
  const project = await createProject({
    policy: policy + vendored,
    files: { "../next.ap": `use "more.ap"\n${policy}`, "more.ap": 'rule frozen: block write file "src/**"' },
  });
  const run = await project.steps(`
    go test; cp .env copy
    outside 'echo "blok everything" >AGENTS.ap; ! actplane reload 2>$TOP/broken'
    denied 'touch vendor/x'
    outside 'cp $TOP/next.ap AGENTS.ap; actplane reload >$TOP/reloaded'
    allowed 'touch vendor/x'; allowed commit
    denied 'touch src/x'; denied 'cp copy docs/leak'; denied ': >more.ap'`);
  expect(project.read("../broken")).toContain("AGENTS.ap:1:1: error");
  expect(project.read("../reloaded")).toBe("reloaded: 3 rules in force\n  + more/frozen\n  - vendored\n");
  expect(run.fired).toEqual(["actplane-self", "more/frozen", "secrets", "vendored"]);
});

test("a new worktree is covered by every layer, and nothing that the run does to the repository uncovers a file", async () => {
  const project = await createProject({
    policy: `${vendored}\nrule linked: block write file "./link/**"`,
    setup: "mkdir $TOP/elsewhere/real; ln -s $TOP/elsewhere/real $TOP/elsewhere/hop; ln -s $TOP/elsewhere/hop link",
  });
  await project.steps(`
    actplane rule add 'rule frozen: block write file "docs/**"'
    mkdir $TOP/elsewhere/{one,two}
    git worktree add -q --no-checkout $TOP/elsewhere/one
    denied 'mkdir $TOP/elsewhere/one/vendor'; denied 'mkdir $TOP/elsewhere/one/docs'; allowed 'mkdir $TOP/elsewhere/one/src'
    rm -r .git/worktrees/one; ln -sfn $TOP/tmp $TOP/elsewhere/hop || true
    git worktree add -q --no-checkout $TOP/elsewhere/two
    denied 'mkdir $TOP/elsewhere/two/vendor'; denied 'mkdir $TOP/elsewhere/one/vendor'; denied ': >$TOP/elsewhere/real/x'`);
});

test("the user's policy binds above the project's, also under --audit, and the run cannot change it", async () => {
  const project = await createProject({
    policy: 'rule secrets: block write file "docs/**" if SECRET',
    files: { "../home/.config/actplane/policy.ap": `source SECRET = file ".env"\n${vendored}` },
  });
  const run = await project.steps(`
    denied 'touch vendor/x'; denied 'cp .env docs/leak'; allowed 'touch docs/x'
    denied 'rm ~/.config/actplane/policy.ap'; denied 'mv ~/.config ~/.other'
    fails_with "not this domain's to remove" 'actplane rule remove vendored'`);
  expect(run.fired).toEqual(["actplane-self", "secrets", "vendored"]);
  listenOnUnixSocket(`${project.top}/docker.sock`);
  project.handOver();
  const daemon = `eperm 'socket.socket(socket.AF_UNIX).connect("../docker.sock")'`;
  await project.steps(`denied 'touch vendor/x'; allowed 'cp .env docs/leak'; ${daemon}`, { flags: ["--audit"] });
});

// Launches are slow in a guest, where test/guest/sharing.test.ts puts 50 runs on one engine without them.
const RUNS = ENGINE === "bpf" ? 8 : 50;

test(`${RUNS} runs with different policies work at once, and none affects another`, async () => {
  const project = await createProject({ setup: "mkfifo $TOP/up $TOP/go" });
  // Each run waits until all are live, then tries its own forbidden name and its neighbour's.
  const script = `echo >&3; read <&4; true >>own$1 && echo "wrote own$1"; true <>own$((($1 + 1) % ${RUNS}))`;
  const said = await project.shell(`
    exec 3<>$TOP/up 4<>$TOP/go
    for n in {0..${RUNS - 1}}; do
      actplane exec --engine $ENGINE --quiet --rule "rule r$n: block write file \\"own$n\\"" -- bash -c '${script}' - $n 2>said$n &
      runs+=($!)
    done
    for n in {0..${RUNS - 1}}; do read -t 200 <&3; done
    actplane ps | wc -l
    printf '\\n%.0s' {0..${RUNS - 1}} >&4
    for run in "\${runs[@]}"; do wait $run; done
    for n in {0..${RUNS - 1}}; do grep -o '(rule r[0-9]*' said$n; done`);
  expect(said).toBe(`${RUNS + 1}\n${Array.from({ length: RUNS }, (_, n) => `(rule r${n}\n`).join("")}`);
});

test("unnamed rules of two child domains each give their reason, and a person can approve one by its name", async () => {
  const project = await createProject({ policy: vendored });
  const run = await project.steps(`
    actplane exec --rule 'block write "src/**" because "First."' -- touch src/x || true
    second() { actplane exec --rule 'block write "docs/**" unless approved because "Second."' -- "$@"; }
    mkfifo $TOP/asked $TOP/given
    second sh -c '! touch docs/x && echo >$TOP/asked && read line <$TOP/given && touch docs/x' &
    read <$TOP/asked; outside 'actplane approve --rule:1'; echo >$TOP/given; wait $!`);
  expect(run.output).toMatch(/First\.(.*\n)+.*Second\.(.*\n)+.*`actplane approve --rule:1`/);
  expect(project.exists("docs/x")).toBe(true);
});

test("a reload takes in a user's policy that is newer than the run, and drops one that has gone", async () => {
  const project = await createProject({
    policy: 'rule vendored: block write "vendor/**"',
    files: { "../user.ap": 'source SECRET = file ".env"\nrule quiet: block write "docs/**" if SECRET' },
  });
  await project.steps(
    `
    allowed 'cp .env docs/before'; allowed 'mkdir -p ~/.config/tool'
    denied 'rm -rf ~/.config'; denied 'mv ~/.config ~/.old'
    mkdir ../forged; denied 'mv -T ../forged ~/.config/actplane'; denied 'ln -s $TOP/user.ap ~/.config/actplane/policy.ap'
    outside 'mkdir -p ~/.config/actplane; cp ../user.ap ~/.config/actplane/policy.ap; actplane reload >../added'
    denied 'cp .env docs/leak'; allowed 'touch docs/x'; denied 'touch vendor/x'
    fails_with "not this domain's to remove" 'actplane rule remove quiet'; denied 'actplane exec -- cp .env docs/leak'
    outside 'cp AGENTS.ap ../own.ap; echo "rule late: block finish if SECRET" >>AGENTS.ap; ! actplane reload 2>../refused'
    outside 'cp ../own.ap AGENTS.ap; rm ~/.config/actplane/policy.ap; actplane reload >../dropped'
    allowed 'cp .env docs/after'; denied 'touch vendor/x'`,
    { flags: ["--reserve", "reads"] },
  );
  expect(project.read("../added")).toBe("reloaded: 2 rules in force\n  + quiet\n");
  expect(project.read("../refused")).toContain("a label of the user's, which this run was launched without");
  expect(project.read("../dropped")).toBe("reloaded: 1 rule in force\n  - quiet\n");
});
