import { expect } from "bun:test";
import type { RunOutcome } from "../support/project.ts";

export const WORKERS = 64;

/** Opening the canary is denied to exactly the processes with the label, and so is reading a labelled file of the pool. */
export const POLICY = `source SECRET = file ".env"
rule vendored: block write "vendor/**"
rule canary: block read "./README.md" "pool/**" if SECRET
rule tested: block write "./release" unless after exec "true" exits 0 since write "src/**"`;

/** Each process prints how many operations it tried, how many were denied, and how many verdicts were wrong. */
export const PROGRAM = `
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
// A binary tree of processes, in which one branch gains the label on the way down.
static void tree(int depth, int labelled) {
    if (depth == 0) return opens("README.md", O_RDONLY, labelled);
    for (int side = 0; side < 2; side++) {
        int gains = depth == 3 && side;
        CHILD(if (gains) LABEL(); tree(depth - 1, labelled || gains));
    }
}
static void pool(long count) {
    CHILD(LABEL(); for (long n = 0; n < count; n++) opens(name("pool", n), CREATE, 0));
    for (long n = 0; n < count; n += 10) opens(name("pool", -1 - n), CREATE, 0);
    waits();
    for (long n = 0; n < count; n++) opens(name("pool", n), O_RDONLY, 1);
    for (long n = 0; n < count; n += 10) opens(name("pool", -1 - n), O_RDONLY, 0);
}
// Each command leaves behind a labelled process, pipe, socket pair and file, a denial and a gate's verdict.
static void churn(long count) {
    int log = open("src/log", CREATE, 0644);
    for (long n = 0; n < count; n++) {
        int ends[4];
        CHILD(close(log); pipe(ends); socketpair(AF_UNIX, SOCK_STREAM, 0, ends + 2); LABEL();
              opens(name("work", n), CREATE, 0); opens(name("vendor", n), CREATE, 1);
              report(); execl("/bin/true", "true", NULL));
        if (n % 4 == 0) CHILD(opens("src/log", O_WRONLY, 0));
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
    for (long n = 0; !strcmp(argv[1], "trees") && n < count; n += 32) {
        tree(5, 0);
        waits();
    }
    if (!strcmp(argv[1], "pool")) pool(count);
    if (!strcmp(argv[1], "churn")) churn(count);
    report();
}`;

/** No verdict was wrong, and every denial was either reported or counted as lost. */
export function audit(run: RunOutcome): { tried: number; denied: number; lost: number } {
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
