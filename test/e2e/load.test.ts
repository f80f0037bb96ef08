/** Small by default. With `LOAD=full`: a million operations, 100,000 processes and 100,000 labelled files. */

import { beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { readFileSync } from "node:fs";
import { ENGINE } from "../support/process.ts";
import { createProject, type RunOutcome } from "../support/project.ts";
import { buildProgram } from "./native.ts";

const FULL = process.env.LOAD === "full";
const SHRINK = FULL ? 1 : ENGINE === "bpf" ? 200 : 50;
const DEADLINE_MS = FULL ? 3_600_000 : 240_000;
const WORKERS = 64;

/** Opening the canary is denied to exactly the processes with the label, and so is reading a labelled file of the pool. */
const POLICY = `source SECRET = file ".env"
rule vendored: block write "vendor/**"
rule canary: block read "./README.md" "pool/**" if SECRET
rule tested: block write "./release" unless after exec "true" exits 0 since write "src/**"`;

/** Each process prints how many operations it tried, how many were denied, and how many verdicts were wrong. */
const PROGRAM = `
static struct { long tried, denied, wrong; } totals;
#define COUNT(field) totals.field++

static void judged(int result, int deny) {
    COUNT(tried);
    if (result < 0 && errno == EPERM) COUNT(denied);
    if (deny ? result >= 0 || errno != EPERM : result < 0) COUNT(wrong);
}
static void opens(const char *path, int flags, int deny) {
    int fd = open(path, flags, 0644);
    judged(fd, deny);
    if (fd >= 0 && flags == O_RDONLY) read(fd, &(char){0}, 1);
    if (fd >= 0 && flags != O_RDONLY) write(fd, "x", 1);
    if (fd >= 0) close(fd);
}
static char *name(const char *folder, long number) {
    static char text[2][64];
    static int turn;
    snprintf(text[turn ^= 1], 64, "%s/%ld", folder, number);
    return text[turn];
}
static int spawned(void) {
    int pid = fork();
    if (pid < 0) COUNT(wrong);
    if (pid == 0) memset(&totals, 0, sizeof totals);
    return pid == 0;
}
static void waits(void) {
    for (int status; wait(&status) > 0;) if (status) COUNT(wrong);
}
static void report(void) {
    waits();
    dprintf(1, "%ld %ld %ld\\n", totals.tried, totals.denied, totals.wrong);
}
#define CHILD(...) if (spawned()) { __VA_ARGS__; report(); _exit(0); }
#define LABEL() opens(".env", O_RDONLY, 0)
#define CREATE (O_WRONLY | O_CREAT)

static void mixed(long worker, long count) {
    if (worker % 2) LABEL();
    for (long n = 0; n < count; n += 8) {
        opens("README.md", O_RDONLY, worker % 2);
        opens("vendor/lib/lib.go", O_RDONLY, 0);
        opens("vendor/lib/lib.go", O_WRONLY, 1);
        opens(name("work", worker), CREATE, 0);
        judged(rename(name("work", worker), name("docs", worker)), 0);
        judged(rename(name("docs", worker), name("vendor", worker)), 1);
        opens(name("docs", worker), O_RDONLY, 0);
        judged(unlink(name("docs", worker)), 0);
    }
}
static void storm(long worker, long count) {
    if (worker % 2) LABEL();
    for (long n = 0; n < count; n += 2) {
        int gone[2];
        pipe(gone);
        // The grandchild outlives its parent, and is waited for through the pipe.
        CHILD(if (!spawned()) _exit(0); opens("README.md", O_RDONLY, worker % 2));
        close(gone[1]);
        read(gone[0], &(char){0}, 1);
        close(gone[0]);
        waits();
    }
}
static void pool(long count) {
    CHILD(LABEL(); for (long n = 0; n < count; n++) opens(name("pool", n), CREATE, 0));
    for (long n = 0; n < count; n += 10) opens(name("pool", -1 - n), CREATE, 0);
    waits();
    for (long n = 0; n < count; n++) opens(name("pool", n), O_RDONLY, 1);
    for (long n = 0; n < count; n += 10) opens(name("pool", -1 - n), O_RDONLY, 0);
}
static void churn(long count) {
    for (long n = 0; n < count; n++) {
        CHILD(LABEL(); opens(name("work", n), CREATE, 0); opens(name("vendor", n), CREATE, 1); report(); execl("/bin/true", "true", NULL));
        waits();
        judged(unlink(name("work", n)), 0);
    }
}
int main(int argc, char **argv) {
    long count = atol(argv[2]);
    for (long worker = 0; worker < ${WORKERS}; worker++) {
        if (!strcmp(argv[1], "mixed")) CHILD(mixed(worker, count / ${WORKERS}));
        if (!strcmp(argv[1], "storm")) CHILD(storm(worker, count / ${WORKERS}));
    }
    if (!strcmp(argv[1], "pool")) pool(count);
    if (!strcmp(argv[1], "churn")) churn(count);
    report();
}`;

setDefaultTimeout(DEADLINE_MS);

let load: string;

beforeAll(async () => {
  load = await buildProgram("load", PROGRAM);
});

const makeProject = () => createProject({ policy: POLICY, setup: "mkdir work pool" });

/** No verdict was wrong, and every denial was either reported or counted as lost. */
function audit(run: RunOutcome): { tried: number; denied: number; lost: number } {
  const rows = (run.stdout.match(/^\d+ \d+ \d+$/gm) ?? []).map((line) => line.split(" ").map(Number));
  const [tried, denied, wrong] = [0, 1, 2].map((column) => rows.reduce((sum, row) => sum + row[column], 0));
  const { violations, lost } = run.log.at(-1) as { violations: number; lost: number };
  expect({ status: run.status, wrong, accounted: violations + lost }, run.stderr.slice(-2000)).toEqual({
    status: 0,
    wrong: 0,
    accounted: denied,
  });
  expect(denied).toBeGreaterThan(0);
  return { tried, denied, lost };
}

test.each([
  ["operations from 64 processes at once", "mixed", 1_000_000, 1],
  ["processes, half of them orphaned at birth", "storm", 100_000, 0.5],
  ["labelled files, among clean ones", "pool", 100_000, 2],
])("many %s", async (what, workload, fullSize, operationsEach) => {
  const project = await makeProject();
  const count = Math.ceil(fullSize / SHRINK / WORKERS) * WORKERS;
  const startMs = performance.now();
  const figures = audit(
    await project.exec([load, workload, `${count}`], { flags: ["--quiet"], deadlineMs: DEADLINE_MS }),
  );
  expect(figures.tried).toBeGreaterThanOrEqual(count * operationsEach);
  expect(await project.shell("ls vendor; cat vendor/lib/lib.go")).toBe("lib\npackage lib\n");
  if (FULL) console.log(`${count} ${what}:`, figures, `${Math.round((performance.now() - startMs) / 1000)} s`);
});

test("the supervisor's memory stays flat when the run is ten times longer", async () => {
  const project = await makeProject();
  const count = FULL ? 1000 : Math.ceil(2000 / SHRINK);
  const script = `${load} churn ${count}; echo short; read line; ${load} churn ${9 * count}; echo long; read line`;
  const { running, finished } = project.start(["sh", "-ec", script], {
    stdin: "pipe",
    flags: ["--quiet"],
    deadlineMs: DEADLINE_MS,
  });
  const megabytes: number[] = [];
  for (const mark of ["short", "long"]) {
    await running.waitFor(`${mark}\n`);
    const [{ supervisorPid }] = JSON.parse((await project.actplane(["ps", "--json"])).stdout);
    megabytes.push(Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${supervisorPid}/status`, "utf8"))?.[1]) >> 10);
    running.child.stdin.write("\n");
    await running.child.stdin.flush();
  }
  audit(await finished);
  if (FULL) console.log(`memory after ${count} and ${10 * count} commands: ${megabytes.join(" and ")} MB`);
  // The allowance is for the JIT and for garbage that has yet to be collected.
  expect(megabytes[1] - megabytes[0]).toBeLessThan(32);
});
