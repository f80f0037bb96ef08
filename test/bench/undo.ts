/** Times checkpoints, `diff`, `undo` and `report` on a large repository. Run by `scripts/bench undo`. */
import { cleanUp } from "../support/cleanup.ts";
import { LARGE_FILES as FILES, largeProject } from "./large-project.ts";

const DENIALS = 1_000_000;
const LAUNCH = "actplane exec --quiet --engine seccomp --";

const project = await largeProject('rule vendored: block write "vendor/**"');

/** The best of `rounds`, in elapsed and in processor time. */
async function time(name: string, command: string, rounds = 1, folder = "."): Promise<void> {
  const script = `TIMEFORMAT='%R %U %S'; for n in $(seq ${rounds}); do time { ${command} >/dev/null 2>&1; }; done 2>&1`;
  const output = await project.shell(script, { cwd: folder, deadlineMs: 3_600_000 });
  const samples = output
    .trim()
    .split("\n")
    .map((line) => line.split(" ").map(Number));
  const best = (pick: (sample: number[]) => number): number => Math.round(Math.min(...samples.map(pick)) * 1000);
  console.log(`| ${name} | ${best(([elapsed]) => elapsed)} | ${best(([, user, system]) => user + system)} |`);
}

try {
  console.log(`| ${FILES} files | elapsed, ms | processor, ms |\n| --- | ---: | ---: |`);
  await time("`git status`", "git status", 5);
  await project.shell("cp AGENTS.ap ../elsewhere");
  await time("`exec -- true` in an empty folder", `${LAUNCH} true`, 5, "../elsewhere");
  await time("the first `exec -- true`", `${LAUNCH} true`);
  await time("`exec -- true`, with its checkpoint", `${LAUNCH} true`, 5);
  for (const [count, change] of [
    [100, "sed -i 1d tree/0/[0-4]/*"],
    [FILES, "rm -r tree"],
  ]) {
    await project.shell(`${LAUNCH} sh -c '${change}'`);
    await time(`\`diff\` of ${count} files`, "actplane diff", 2);
    await time(`\`report\` of ${count} files`, "actplane report", 2);
    await time(`\`undo\` of ${count} files`, "actplane undo --yes");
    await project.shell("git diff --quiet");
  }
  // One tool call's denials, whose records are repeated as if there had been a hundred calls.
  await project.shell(`${LAUNCH} bash -c 'for n in {1..${DENIALS / 100}}; do true >vendor/$((n % 500)); done; true' 2>/dev/null
    log=$(ls ~/.local/state/actplane/*.jsonl | tail -1); mv $log ../log
    { head -1 ../log; for n in {1..100}; do sed '1d;$d' ../log; done; tail -1 ../log; } >$log`);
  await time(`\`report\` of ${DENIALS} denials`, "actplane report");
} finally {
  await cleanUp();
}
