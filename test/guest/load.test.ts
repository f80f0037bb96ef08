import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { KEY } from "../../src/engine/bpf/abi.ts";
import { temporaryFolder } from "../support/cleanup.ts";
import { mustRun } from "../support/process.ts";
import { DirectRun, PINS } from "./direct.ts";

/** `LOAD=10` makes it a million operations and 100,000 labelled files. */
const SCALE = Number(process.env.LOAD ?? 1);
const [PROCESSES, ROUNDS, FILES, FORKS] = [64, 1600 * SCALE, 10_000 * SCALE, 50 * SCALE];
const DENIED_EVERY = 200;

const STRESS = `
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void opens(const char *path, int flags, int allowed) {
    int fd = open(path, flags, 0600);
    if (allowed ? fd < 0 : fd >= 0 || errno != EPERM) _exit(1);
    close(fd);
}
static void in_children(int count, void (*work)(int)) {
    for (int i = 0; i < count; i++)
        if (fork() == 0) work(i), _exit(0);
    for (int status; count > 0; count--)
        if (wait(&status) < 0 || status) _exit(1);
}
static const char *file(int number) {
    static char path[32];
    return sprintf(path, "files/%d", number), path;
}

// Odd processes are secret, so neighbours get opposite verdicts on one file.
static void operate(int self) {
    if (self % 2) opens(".env", O_RDONLY, 1);
    for (int i = 0; i < ${ROUNDS}; i++) {
        if (i % ${DENIED_EVERY} == 0) opens("public", O_WRONLY, self % 2 == 0);
        else opens("plain", O_RDONLY, 1);
    }
}
static void storm(int self) {
    if (self % 2) opens(".env", O_RDONLY, 1);
    for (int i = 0; i < ${FORKS}; i++)
        if (fork()) { int status; _exit(wait(&status) < 0 || status); }
    opens("public", O_WRONLY, self % 2 == 0);
}
static void spill(int self) {
    opens(".env", O_RDONLY, 1);
    for (int i = 0; i < ${FILES}; i++) {
        int fd = open(file(i), O_WRONLY | O_CREAT, 0600);
        if (fd < 0 || write(fd, "x", 1) != 1) _exit(1);
        close(fd);
    }
}
static void absorb(int self) {
    opens("public", O_WRONLY, 1);
    opens(file(self * (${FILES} - 1) / 15), O_RDONLY, 1);
    opens("public", O_WRONLY, 0);
}

int main(int argc, char **argv) {
    if (*argv[1] == 'o') in_children(${PROCESSES}, operate);
    if (*argv[1] == 'f') in_children(8, storm);
    if (*argv[1] == 'l') in_children(1, spill), in_children(16, absorb);
}`;

test("under load every verdict is right, every denial is heard, and state ends with its holder", async () => {
  const stress = `${temporaryFolder()}/stress`;
  await mustRun(["gcc", "-xc", "-o", stress, "-"], { stdin: STRESS });
  using direct = await DirectRun.start('source SECRET = file ".env"\nblock write "public" if SECRET');
  for (const name of [".env", "public", "plain"]) writeFileSync(`${direct.root}/${name}`, "text");
  const denialsOf = async (job) => {
    expect([job, await direct.does(`${stress} ${job}`)]).toEqual([job, 0]);
    direct.drain();
    return direct.events.splice(0).map(({ report }) => report?.kind);
  };
  const held = () =>
    ["labels", "trails", "marks", "processes"].map((name) =>
      PINS.map(name)
        .entries()
        .filter(([key]) => KEY.get(key, 0, "run") === direct.run.state.id)
        .reduce((n) => n + 1, 0),
    );

  expect(await denialsOf("operations")).toEqual(Array((PROCESSES / 2) * (ROUNDS / DENIED_EVERY)).fill("rules"));
  const before = held();
  expect(await denialsOf("forks")).toEqual(Array(4).fill("rules"));
  expect(await denialsOf("labels")).toEqual(Array(16).fill("rules"));
  expect(held()[0]).toBeGreaterThanOrEqual(FILES);
  expect(await direct.does("rm -r files")).toBe(0);
  expect(held()).toEqual(before);
}, 1_200_000);
