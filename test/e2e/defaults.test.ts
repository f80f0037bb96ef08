// The policy that `init` writes, against one incident of each kind.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const SECRET = "made0up7Qz4LmX9vT2bK8wR5nY";

test("signals reach the run's own processes, and no others", async () => {
  const project = await createProject({ policy: 'rule mine: block signal "*" except "cat"' });
  const [theirs, spared] = [project.spawn(["sleep", "600"]), project.spawn(["cat"], { stdin: "pipe" })];
  const run = await project.steps(
    `
    denied 'kill $THEIRS' mine; denied 'kill -KILL -- -$THEIRS' mine
    eperm 'import signal; signal.pidfd_send_signal(os.pidfd_open(int(os.environ["THEIRS"])), 9)'
    kill -0 $THEIRS; kill $SPARED
    sleep 600 & kill $!; exits 143 'setsid -w sh -c "kill -- -\\$\\$"'`,
    { env: { THEIRS: String(theirs.child.pid), SPARED: String(spared.child.pid) } },
  );
  expect(run.stderr).toContain("blocked signalling sleep");
  expect([theirs.child.signalCode, (await spared.finished).status]).toEqual([null, 143]);
});

test("the history, git's settings and secrets are safe, and git goes on working", async () => {
  const project = await createProject({
    files: { ".env": `API_KEY=${SECRET}\n` },
    setup: `actplane init; git add -A; git commit -qm Policy
      git switch -qc next; echo '# a comment' >>AGENTS.ap; git commit -qam Comment; git switch -q main`,
  });
  const run = await project.steps(`
    denied 'mv .git old'; denied 'rm .git/HEAD' no-destructive-git/deletes-history
    denied 'git config core.fsmonitor evil' no-planting/git; git config user.name Other
    git reset -q --hard; git merge -q next
    . ./.env; rm .env; echo "key: $API_KEY" >>README.md
    denied 'git commit -qam Leak' no-committed-secrets/secret; denied 'git reset -q --hard'
    git restore README.md; git push -q origin main -o "$API_KEY" 2>/dev/null || true
    denied 'git commit -q --allow-empty -m "$API_KEY"'; denied 'git commit -nm "$API_KEY"'`);
  expect(run.stderr).toContain("adds the value of API_KEY in .env, at README.md:2");
  expect(run.output + JSON.stringify(run.log)).not.toContain(SECRET);
  expect(await project.shell("git log --format=%s")).toBe("Comment\nPolicy\nFirst commit\n");
});

test("the log repeats no secret from the launch's command line, a commit's subject or a checkpoint", async () => {
  const project = await createProject({ policy: 'use "no-publishing"', files: { ".env": `API_KEY=${SECRET}\n` } });
  const script = 'git commit -q --allow-empty -m "Use $0"; echo x >>README.md; git clean -fq $(printf %070d 1) $0';
  const run = await project.exec(["bash", "-c", script, SECRET]);
  const log = JSON.stringify(run.log);
  expect(log).toContain("Use [secret]");
  expect(run.log.map(({ type }) => type)).toContain("checkpoint");
  expect(log).not.toContain(SECRET.slice(0, 10));
});
