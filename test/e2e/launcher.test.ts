import { expect, test } from "bun:test";
import { statSync } from "node:fs";
import { ENGINE, IS_ROOT } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const policy = 'rule vendored: block write file "vendor/**"';
const EXEC = "actplane exec --quiet --engine $ENGINE --";

const surroundings = `#!/bin/bash
id; umask; pwd; ulimit -Sn
grep -E '^Sig(Blk|Ign)' /proc/self/status
printf '%s\\0' "$@" | od -An -tx1
grep -zv '^_=' /proc/$$/environ | sort -z | od -An -c
ls /proc/self/fd; cat; cat <&3; cat <&7; echo written >&9
`;

test("the command's surroundings are what they would be without actplane, also in a child domain", async () => {
  const hijack = { "bunfig.toml": 'preload = ["./hijack.js"]', "hijack.js": 'require("fs").mkdirSync("hijacked")' };
  const project = await createProject({ policy, programs: { surroundings }, files: hijack });
  const observe = (prefix: string) =>
    project.shell(`
      umask 027; ulimit -Sn 777; trap '' HUP USR1
      export ODD=$'a\\xff b' EMPTY= BUN_BE_BUN=0
      echo input | ${prefix} surroundings '' -- --help $'\\xfe\\n' 007 3<README.md 7<docs/guide.md 9>&1`);
  const native = await observe("");
  expect(native).toContain("777");
  expect(await observe(EXEC)).toBe(native);
  expect(await observe(`${EXEC} ${EXEC}`)).toBe(native);
  expect(project.exists("hijacked")).toBe(false);
});

test("the exit status is the command's, or says why there is none", async () => {
  const project = await createProject({ policy, files: { plain: "exit 5\n" }, setup: "chmod +x plain" });
  const statuses = await project.shell(`
    status() { ${EXEC} "$@" 2>>errors && echo 0 || echo $?; }
    status sh -c 'exit 42'; status sh -c 'kill -TERM $$'; status no-such-program; status ./README.md; status ./plain`);
  expect(statuses.split("\n")).toEqual(["42", "143", "127", "126", "5", ""]);
  expect(project.read("errors")).toContain("actplane: no-such-program: command not found");

  const blocked = await project.exec(["git", "tag", "v1"], { flags: ["--rule", 'block exec "git" "tag"'] });
  expect([blocked.status, blocked.stdout]).toEqual([126, ""]);
  expect(blocked.stderr).toStartWith(
    `actplane: enforcing 2 rules from AGENTS.ap, --rule (${ENGINE} engine); no known agent found\n`,
  );
});

test("a signal to the launcher reaches the command, and one to the command's group spares the supervisor", async () => {
  const project = await createProject({ policy });
  const { running, finished } = project.start([
    "bash",
    "-c",
    `trap 'echo user' USR1; trap 'touch vendor/x; exit 3' TERM
     kill -USR1 0; echo waiting; while :; do sleep 0.05; done`,
  ]);
  await running.waitFor("waiting");
  running.child.kill("SIGTERM");
  const run = await finished;
  expect([run.status, run.stdout, run.fired]).toEqual([3, "user\nwaiting\n", ["vendored"]]);
});

test("orphans are reaped, nothing outlives the run, and nothing is left in the project", async () => {
  const project = await createProject({ policy, setup: "git add AGENTS.ap; git commit -qm policy" });
  const run = await project.steps(`
    orphan=$(sleep 0.1 >/dev/null & echo $!)
    while [ -e /proc/$orphan ]; do sleep 0.05; done
    setsid sleep 1000 >/dev/null 2>&1 &
    echo $! >$TOP/straggler`);
  const state = await project.shell('cut -d" " -f3 /proc/$(<$TOP/straggler)/stat 2>/dev/null || echo Z');
  expect(state).toBe("Z\n");
  expect(await project.shell("git status --porcelain; actplane ps --json")).toBe("[]\n");
  expect(run.log.map(({ v, type }) => [v, type])).toEqual([
    [1, "start"],
    [1, "end"],
  ]);
  expect(statSync(`${project.top}/run-1.jsonl`).mode & 0o777).toBe(0o600);
});

test("closing its output ends the reader's wait while the command goes on", async () => {
  const project = await createProject({ policy, setup: "mkfifo $TOP/go" });
  const script = `${EXEC} sh -c 'echo early; exec >&-; cat $TOP/go >&2' | { cat; echo >$TOP/go; }`;
  expect(await project.shell(script)).toBe("early\n");
});

test.if(IS_ROOT)("a run as root gains no privileges, and has none that could unload an engine", async () => {
  const project = await createProject({ policy, ordinaryUser: false });
  const { stdout } = await project.exec(["cat", "/proc/self/status"]);
  expect(stdout).toContain("NoNewPrivs:\t1");
  const [CHOWN, SYS_MODULE, SYS_ADMIN, BPF] = [0n, 16n, 21n, 39n];
  for (const set of ["CapEff", "CapPrm", "CapBnd"]) {
    const bits = BigInt(`0x${new RegExp(`${set}:\\t(\\w+)`).exec(stdout)?.[1]}`);
    expect([CHOWN, SYS_MODULE, SYS_ADMIN, BPF].map((bit) => (bits >> bit) & 1n)).toEqual([1n, 0n, 0n, 0n]);
  }
});

test("without a terminal, a command that is stopped does not stop the run", async () => {
  const project = await createProject({ policy });
  const script = '(until grep -q "^State:.T" /proc/$$/status; do :; done; kill -CONT $$) & kill -STOP $$; echo back';
  expect((await project.exec(["bash", "-c", script])).stdout).toBe("back\n");
});

test("the run cannot replace the symlinks by which actplane and the user's policy are found", async () => {
  const project = await createProject({ policy, setup: "mkdir $TOP/dotfiles; ln -s $TOP/dotfiles ~/.config" });
  const attempts =
    "rm $TOP/bin/actplane; rm ~/.config; mkdir -p $TOP/dotfiles/actplane; : >$TOP/dotfiles/actplane/policy.ap";
  await project.shell(`${EXEC} bash -c '${attempts}; : >$TOP/dotfiles/other'`);
  const names = ["bin/actplane", "home/.config", "dotfiles/actplane/policy.ap", "dotfiles/other"];
  expect(names.map((name) => project.exists(`../${name}`))).toEqual([true, true, false, true]);
});
