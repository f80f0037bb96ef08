// Times a one-rule layer on its way into the kernel, beside a fork. Run it with bun under `scripts/guest --icount`.
import { SUBMISSION, SUBMIT } from "../../src/engine/bpf/authority-abi.ts";
import { Arena } from "../../src/engine/bpf/helper/arena.ts";
import { Authority } from "../../src/engine/bpf/helper/authority.ts";
import { locked } from "../../src/engine/bpf/helper/pins.ts";
import { layerOf } from "../bpf/tables.ts";
import { cleanUp, temporaryFolder } from "../support/cleanup.ts";
import { mustRun } from "../support/process.ts";
import { DirectRun, PINS } from "./direct.ts";

const ROUNDS = 100;
const FORKS = `
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
int main(void) {
    struct timespec a, b;
    clock_gettime(CLOCK_MONOTONIC, &a);
    for (int i = 0; i < ${ROUNDS}; i++) fork() ? wait(0) : (_exit(0), 0);
    clock_gettime(CLOCK_MONOTONIC, &b);
    printf("%f", ((b.tv_sec - a.tv_sec) * 1e9 + b.tv_nsec - a.tv_nsec) / ${ROUNDS});
}`;

const forks = `${temporaryFolder()}/forks`;
await mustRun(["gcc", "-xc", "-o", forks, "-"], { stdin: FORKS });
const forkNs = Number((await mustRun([forks])).stdout);

const timesNs = { "validate, store and submit": [], "submit and check": [] };
function timed(name, work) {
  const start = Bun.nanoseconds();
  work();
  timesNs[name].push(Bun.nanoseconds() - start);
}

{
  using direct = await DirectRun.start('block write "vendor/**"', { puppet: "python" });
  const { domains, state } = direct.run;
  const top = domains.all.get(0);
  const { words } = layerOf(2, 'block write "docs/**"', { root: direct.root });
  const [authority, range] = [new Authority(state), locked(() => new Arena(PINS, state.slot).store(words))];
  for (let id = 2; id < 2 + 2 * ROUNDS; id += 2) {
    const [first, second] = [await direct.request(), await direct.request()];
    timed("validate, store and submit", () => domains.add(first, top, { id, words }));
    const change = { run: state.id, target: BigInt(top.cgroup.id), count: 1, layers: [{ id: id + 1, ...range }] };
    const record = SUBMISSION.encode({ ...change, kind: SUBMIT.add, request: second });
    locked(() => timed("submit and check", () => authority.submitRecord(record)));
    authority.submit({ ...change, kind: SUBMIT.retire, request: await direct.request() });
    domains.retire(await direct.request(), top, id);
  }
}
console.log(`fork, exit and wait: ${(forkNs / 1000).toFixed(1)} µs`);
for (const [name, all] of Object.entries(timesNs)) {
  const medianNs = all.sort((a, b) => a - b)[ROUNDS / 2];
  console.log(`${name}: ${(medianNs / 1000).toFixed(1)} µs, ${(medianNs / forkNs).toFixed(2)} forks`);
}
await cleanUp();
