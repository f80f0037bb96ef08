/** Times a judged commit and a recorded pass on a large repository. Run by `scripts/bench changes`. */
import { cleanUp } from "../support/cleanup.ts";
import { LARGE_FILES, largeProject } from "./large-project.ts";

const ROUNDS = 7;
const STEPS = { status: "git status", pass: "make -s test", commit: "git commit -qm step" };

const project = await largeProject(`use "tests-before-commit" test = "make" "test"
block commit if adds /BROKEN/`);
// A pass is recorded after its command has ended, and it is the next judged operation that waits.
project.write({
  Makefile: "test:\n\t@true\n",
  "../rounds.sh": `set -e; TIMEFORMAT=%R
    for n in $(seq ${ROUNDS}); do
      echo "// $n" >>tree/0/0/0.ts; git add tree/0/0/0.ts
      ${Object.entries(STEPS)
        .map(([name, command]) => `printf '${name} '; { time { ${command} >/dev/null; : >../waited; }; } 2>&1`)
        .join("\n")}
    done`,
});

/** The least elapsed time of each step, in milliseconds. */
async function best(launch: string): Promise<Record<string, number>> {
  const output = await project.shell(`${launch} bash ../rounds.sh`, { deadlineMs: 600_000 });
  const samples = (name: string) =>
    [...output.matchAll(new RegExp(`^${name} (.+)`, "gm"))].map(([, text]) => Number(text));
  return Object.fromEntries(Object.keys(STEPS).map((name) => [name, Math.round(Math.min(...samples(name)) * 1000)]));
}

try {
  await project.shell("echo 'block write \"/nowhere\"' >../other.ap");
  const launch = "actplane exec --quiet --engine seccomp";
  const columns = [await best(""), await best(`${launch} --policy ../other.ap --`), await best(`${launch} --`)];
  console.log(`| ${LARGE_FILES} files, ms | native | another rule | judged |\n| --- | ---: | ---: | ---: |`);
  for (const [name, command] of Object.entries(STEPS)) {
    console.log(`| \`${command}\` | ${columns.map((column) => column[name]).join(" | ")} |`);
  }
} finally {
  await cleanUp();
}
