// A working day under the policy that `init` writes: real tools, a new home, and no false alarm.
// Each line of steps/NAME.txt is one tool call of an agent. `scripts/day` plays every project, and a plain run one.
import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { createProject, type Project } from "../support/project.ts";
import { PROJECTS } from "./projects.ts";

const CHOSEN = (process.env.DAY_PROJECTS ?? "node").split(" ");
const DEADLINE_MS = 1_800_000;

/** As agents do, it gives each step a shell and a session of its own. */
const PLAYER = `
  while IFS= read -r step <&3; do
    timeout 600 setsid -w bash -c "$step" </dev/null >$TMUX_TMPDIR/output 2>&1 3<&- && echo "done: $step" ||
      { echo "failed: $step"; tail -15 $TMUX_TMPDIR/output; echo; }
  done 3<"$TOP/steps.txt"`;

/** The person's own database, which the project's code is meant to use. */
const DATABASE = `
import select, socket, sys
tcp, unix = socket.create_server(("127.0.0.1", 0)), socket.create_server(sys.argv[1], family=socket.AF_UNIX)
print(tcp.getsockname()[1], "ready", flush=True)
while True:
    for server in select.select([tcp, unix], [], [])[0]:
        server.accept()[0].send(b"hello")`;

const SHARE_WITH_COLLEAGUE = `
  actplane init; git add -A; git commit -qm Project; git push -qu origin main
  git clone -q ../remote.git ../colleague; cd ../colleague
  if [ -f Cargo.toml ]; then echo Theirs. >>README.md; else echo Theirs. >>docs/guide.md; fi
  git commit -qam Theirs; git push -q`;

const stepsOf = (name: string): string[] =>
  readFileSync(`${import.meta.dir}/steps/${name}.txt`, "utf8").match(/^[^#\n].*/gm) ?? [];

async function startDatabase(project: Project): Promise<Record<string, string>> {
  const socket = `${project.top}/elsewhere/database.sock`;
  const database = project.spawn(["python3", "-c", DATABASE, socket], { deadlineMs: DEADLINE_MS });
  await database.waitFor("ready");
  return { DATABASE_SOCKET: socket, DATABASE_PORT: String(Number.parseInt(database.output, 10)) };
}

test("the day has at least 200 steps", () => {
  expect(Object.keys(PROJECTS).flatMap(stepsOf).length).toBeGreaterThanOrEqual(200);
});

test.each(Object.entries(PROJECTS).filter(([name]) => CHOSEN.includes(name) || CHOSEN.includes("all")))(
  "the day's work with %s raises no alarm",
  async (name, describe) => {
    const { files, setup = ":", env } = describe();
    const steps = stepsOf(name);
    const project = await createProject({
      files: { ...files, "../steps.txt": `${steps.join("\n")}\n` },
      setup: `rm ../bin/go; git rm -rq src/main.go vendor; (${setup}); ${SHARE_WITH_COLLEAGUE}`,
      env: { ...env, GIT_EDITOR: "true", TMPDIR: "/tmp" },
      outsideTmp: true,
    });
    const own = { DAY: basename(project.top), TMUX_TMPDIR: `/tmp/${basename(project.top)}` };
    const run = await project.exec(["bash", "-c", `mkdir $TMUX_TMPDIR; ${PLAYER}; rm -r $TMUX_TMPDIR`], {
      env: { ...own, ...(await startDatabase(project)) },
      deadlineMs: DEADLINE_MS,
    });
    const alarms = run.violations.map(({ rule, op, target }) => `${rule}: ${op} ${target}`);
    expect([...new Set(alarms), run.stdout.replace(/^done: .*\n/gm, "")].join("\n")).toBe("");
    expect(run.stdout.match(/^done: /gm)).toHaveLength(steps.length);
  },
  DEADLINE_MS,
);
