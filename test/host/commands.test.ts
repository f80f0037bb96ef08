import { expect, test } from "bun:test";
import { readdirSync, statSync } from "node:fs";
import { durationMs } from "../../src/cli/arguments.ts";
import { BINARY, IS_ROOT, NOBODY } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const policy = `rule no-tag: block exec "git" "tag" because "Tags are made by CI."
rule tests-first: block exec "git" "commit" unless after exec "go" "test" exits 0`;

test("a launch that cannot be enforced as asked starts nothing, names the cause and exits 125", async () => {
  const project = await createProject({ files: { "bad.ap": "blok exec", "good.ap": policy } });
  const refusals: [string[], string][] = [
    [[], "actplane init"],
    [["--policy", "missing.ap"], "cannot read missing.ap"],
    [["--policy", "bad.ap"], "bad.ap:1:1: error"],
    [["--policy", "good.ap", "--engine", "ptrace"], "there is no engine `ptrace`"],
    [["--policy", "good.ap", "--log", "no/such/folder/log"], "cannot open the log"],
    [["--policy", "good.ap", "--log", "good.ap"], "good.ap is a policy of this run"],
    [["--policy", "007"], "cannot read 007:"],
    [["--policy=1e3"], "cannot read 1e3:"],
    [["--policy", "-"], "cannot read -:"],
    [["--policy", "good.ap", "--rule", ""], "--rule needs a value"],
    [["--policy", "good.ap", "--polcy", "x"], "--polcy"],
    [["--policy", "good.ap", "--policy"], "--policy needs a value"],
    [["--policy", "good.ap", "stray"], "the command goes after `--`"],
  ];
  for (const [flags, cause] of refusals) {
    const { status, stdout, stderr } = await project.actplane(["exec", ...flags, "--", "touch", "started"]);
    expect([status, stdout, stderr]).toEqual([125, "", expect.stringContaining(cause)]);
  }
  expect(project.exists("started")).toBe(false);
});

test("from outside, commands find the project's only run, or ask which, also through a long state path", async () => {
  const project = await createProject({ policy });
  project.env.XDG_STATE_HOME = `${project.top}/${"long".repeat(40)}`;
  const say = async (...args: string[]) => (await project.actplane(args, { cwd: "src" })).output;
  const begin = async (script: string) => {
    const running = project.spawn([BINARY, "exec", "--", "bash", "-c", `${script}; echo up; cat`], { stdin: "pipe" });
    await running.waitFor("up\n");
    return running;
  };
  expect(await say("status")).toContain("no run is live");
  expect(await say("why", "--", "git commit")).toContain("there is no program named `git commit`");
  expect(await say("why", "--", "git", "commit")).toContain("would block `git commit` (rule tests-first");

  const first = await begin("git tag v1; go test");
  const [listed, ...others] = JSON.parse(await say("ps", "--json"));
  expect(others).toEqual([]);
  expect(listed).toMatchObject({
    supervisorPid: first.child.pid,
    root: project.root,
    command: ["bash", "-c", expect.any(String)],
  });
  expect(await say("status")).toMatch(/rule tests-first: block exec.*\n +gate fresh: `go test` passed at/);
  expect(await say("why")).toMatch(/Tags are made by CI\.\n(.*\n)+ {2}exec: git tag v1\n$/);
  expect(await say("why", "--", "git", "commit")).toContain("`git commit` would be allowed");
  expect(await say("rule", "add", 'block exec "ls"')).toContain("the caller is in no run");
  const following = project.spawn([BINARY, "log", "-f"]);
  await following.waitFor("block no-tag: exec git tag v1");

  const second = await begin("true");
  expect(await say("status")).toContain("2 runs are live in this project; choose one with --run ID");
  expect(await say("status", "--run", listed.id)).toContain("gate fresh");
  second.child.kill("SIGKILL");
  first.child.stdin.end();
  await Promise.all([first.finished, second.finished]);
  expect((await following.finished).stdout).toEndWith("end with status 0 after 1 violation\n");
  expect(await say("ps")).toBe("No run is live.\n");
  expect(await say("why", "--run", listed.id)).toContain("Tags are made by CI.");
  expect(await say("reload", "--run", listed.id)).toContain("has ended");
  const records = (await say("log", "--json", "--run", listed.id)).trim().split("\n");
  expect(records.map((line) => JSON.parse(line).type)).toEqual(["start", "violation", "command", "end"]);
});

test("a launch clears what a killed supervisor left, and keeps the latest hundred logs", async () => {
  const project = await createProject({ policy });
  const state = "../home/.local/state/actplane";
  const old = Array.from({ length: 130 }, (_, index) => `r0${1000 + index}`);
  const record = (id: string) => JSON.stringify({ id, supervisorPid: 1, supervisorStart: -1 });
  project.write(
    Object.fromEntries(
      old.flatMap((id) => [
        [`${state}/${id}.jsonl`, ""],
        [`${state}/runs/${id}.json`, record(id)],
      ]),
    ),
  );
  project.write({ [`${state}/runs/r01129.sock`]: "" });
  expect((await project.actplane(["exec", "--", "true"])).status).toBe(0);
  const logs = readdirSync(project.path(state)).filter((name) => name.endsWith(".jsonl"));
  expect([logs.length, logs.sort()[0]]).toEqual([101, "r01030.jsonl"]);
  expect(readdirSync(project.path(`${state}/runs`)).filter((name) => !name.endsWith(".json"))).toEqual([]);
});

test("with no room for the log the rules still hold, and the records are counted", async () => {
  const project = await createProject({ policy });
  const { stderr, status } = await project.actplane(["exec", "--log", "/dev/full", "--", "bash", "-c", "! git tag v1"]);
  expect(status).toBe(0);
  expect(stderr).toContain("cannot write the log, and the rules still hold: the disk is full");
  expect(stderr).toContain("3 records could not be written to /dev/full");
});

test("a policy that came from a pipe is not reloaded as an empty one", async () => {
  const project = await createProject({ setup: "mkfifo $TOP/up $TOP/down" });
  const said = await project.shell(`
    actplane exec --policy <(echo '${policy}') -- sh -c 'echo >$TOP/up; cat $TOP/down; ! git tag v1' &
    cat $TOP/up; ! actplane reload 2>&1; echo >$TOP/down; wait $!`);
  expect(said).toContain("came from a pipe");
});

test.if(IS_ROOT)("under sudo the command runs as the invoking user, and root leaves nothing behind", async () => {
  const project = await createProject({ policy });
  const env = { SUDO_UID: `${NOBODY}`, SUDO_GID: `${NOBODY}`, SUDO_USER: "nobody", XDG_STATE_HOME: project.home };
  const run = await project.exec(["sh", "-c", 'git tag v1; id -u; id -G; echo "$USER$SUDO_USER"'], {
    env,
    ordinaryUser: false,
  });
  expect([run.stdout, run.fired]).toEqual([`${NOBODY}\n${NOBODY}\nnobody\n`, ["no-tag"]]);
  expect(await project.shell(`find $TOP ! -user ${NOBODY}`)).toBe("");
});

test("a length of time needs its unit", () => {
  expect(["90s", "10m", "1h30m", "0.5d"].map(durationMs)).toEqual([90_000, 600_000, 5_400_000, 43_200_000]);
  for (const text of ["10", "m", "0s", "-5m", "5 minutes"]) expect(() => durationMs(text)).toThrow();
});

test("compiled tables are reused only while everything that they depend on is the same", async () => {
  const project = await createProject({
    policy: 'rule linked: block write file "./link/**" unless after exec "go" "test"',
    setup: "mkdir one two; ln -s one link",
  });
  const tables = project.path("../home/.local/state/actplane/tables");
  const script = "touch $1/x 2>/dev/null && echo allowed || echo denied; actplane status | grep -c '^ *gate closed'";
  const attempt = async (folder: string, flags: string[] = [], env = {}) =>
    (await project.actplane(["exec", "--quiet", ...flags, "--", "bash", "-c", script, "-", folder], { env })).output;
  const entries = () => readdirSync(tables).map((name) => statSync(`${tables}/${name}`).ino);

  const compiled = await attempt("one");
  const first = entries();
  expect(compiled).toMatch(/^denied\n1\n.*\n {2}why: `go test` has not run yet/);
  expect([await attempt("one"), entries()]).toEqual([compiled, first]);

  await project.shell(`printf damage | dd of=$(echo ${tables}/*) bs=1 seek=200 conv=notrunc`);
  expect(await attempt("one")).toBe(compiled);
  await project.shell("ln -sfn two link");
  expect(await attempt("two")).toStartWith("denied");
  expect(await attempt("two", ["--audit"])).toStartWith("allowed");
  await project.shell("sed -i s/block/notify/ AGENTS.ap");
  expect(await attempt("two")).toStartWith("allowed");
  expect(await attempt(tables, [], { XDG_STATE_HOME: project.top })).toStartWith("denied");
});

test("the organisation's policy binds with or without a project's, and a broken one stops the launch", async () => {
  const project = await createProject({
    files: { "../organisation/policy.ap": policy, "../broken/policy.ap": "blok" },
  });
  const under = (folder: string, ...args: string[]) => {
    const etc = ["--tmpfs", "/etc", "--bind", `${project.top}/${folder}`, "/etc/actplane"];
    return project.spawn(["bwrap", "--dev-bind", "/", "/", ...etc, BINARY, "exec", ...args]).finished;
  };
  const alone = await under("organisation", "--", "bash", "-c", "! git tag v1 && ! rm /etc/actplane/policy.ap");
  expect(alone.status).toBe(0);
  expect(alone.stderr).toContain("blocked `git tag v1` (rule no-tag, /etc/actplane/policy.ap:1)");
  const audited = await under("organisation", "--audit", "--rule", 'block exec "ls"', "--", "git", "tag", "v1");
  expect(audited.status).toBe(126);
  expect(audited.stderr).toContain("enforcing 2 rules from /etc/actplane/policy.ap and auditing 1 rule from --rule");
  expect((await under("broken", "--rule", 'block exec "ls"', "--", "true")).status).toBe(125);
});

test("SIGPIPE and SIGXFSZ stay ignored where a shell ignored them, and only there", async () => {
  const project = await createProject({ policy: 'block write "vendor/**"' });
  const probe = "grep SigIgn /proc/self/status";
  const both = `${probe}; actplane exec -- ${probe}; true`;
  const [plain, governed, ...ignoring] = (await project.shell(`${both}; trap '' PIPE XFSZ; ${both}`))
    .trim()
    .split("\n");
  expect([governed, ignoring[1]]).toEqual([plain, ignoring[0]]);
  expect(ignoring[0]).not.toBe(plain);
});

test("a project whose rules could not be placed or read is refused, and output that is lost is a failure", async () => {
  const project = await createProject();
  const said = await project.shell(`exec 2>&1; set +e
    (mkdir $'\\xff'; cd $'\\xff'; actplane exec --rule 'block write "a"' -- touch a; echo $? *)
    actplane packs >/dev/full; echo $?
    mkfifo AGENTS.ap; actplane exec -- true; echo $?`);
  expect(said).toMatch(/is not UTF-8\n.*\n125 \*\n.*the disk is full\n1\n.*is a named pipe\n.*\n125\n$/);
});

test("runs that share a log at the same time are told apart, and a log without their ids still opens", async () => {
  const project = await createProject({ policy });
  const exec = "actplane exec --quiet --log ../both.jsonl --";
  await project.shell(`mkfifo ../up ../go
    ${exec} sh -c 'echo >../up; read line <../go; ! git tag v1' & read <../up
    ${exec} sh -c 'echo >../go; until grep -q violation ../both.jsonl; do sleep 0.01; done'; wait $!`);
  const [first, second] = Bun.JSONL.parse(project.read("../both.jsonl")).filter(({ type }) => type === "start");
  const violations = async ({ run }) => (await project.shell(`actplane log --run ${run}`)).includes("no-tag");
  expect([await violations(first), await violations(second)]).toEqual([true, false]);

  const own = Bun.JSONL.parse(project.read("../both.jsonl")).filter(({ run }) => run === first.run);
  const bare = own.map((record) => JSON.stringify(record.type === "start" ? record : { ...record, run: undefined }));
  project.write({ "../both.jsonl": `${bare.join("\n")}\n` });
  expect(await violations(first)).toBe(true);
});

test("check knows the labels of the user's policy, as a launch does", async () => {
  const project = await createProject({
    policy: 'block write "docs/**" if SECRET\ntest "t":\n  read ".env"\n  write "docs/a" => block',
    files: { "../home/.config/actplane/policy.ap": 'source SECRET = file ".env"' },
  });
  expect(await project.shell("actplane check")).toBe("AGENTS.ap: ok: 1 rule, 1 test passed\n");
});
