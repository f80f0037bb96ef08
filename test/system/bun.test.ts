// Each test is about something that src/system relies on in Bun, or works around. Where it can, it also shows the
// behaviour without the workaround, so that it fails once a new Bun makes that needless.

import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { adoptSocket } from "../../src/system/adopted-socket.ts";
import { readSome, writeAll } from "../../src/system/descriptors.ts";
import { close, Memory, syscall } from "../../src/system/libc.ts";
import { pollOne } from "../../src/system/pidfd.ts";
import { spawnBare, WAIT, waitChild } from "../../src/system/process.ts";
import { NR } from "../../src/system/syscalls.ts";
import { socketPair } from "../../src/system/unix.ts";

const SYSTEM = join(import.meta.dir, "../../src/system");
const folder = mkdtempSync(join(tmpdir(), "actplane-bun-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** Saves a script, in which `system/` stands for that folder of the source. */
function script(name, text) {
  writeFileSync(join(folder, name), text.replaceAll('"system/', `"${SYSTEM}/`));
  return join(folder, name);
}

function run(file, ...args) {
  const { stdout, stderr } = Bun.spawnSync([process.execPath, file, ...args]);
  return `${stdout}${stderr}`.trim();
}

test("a Memory keeps its address through a collection", () => {
  const [ours, theirs] = socketPair();
  const memory = new Memory(8);
  Bun.gc(true);
  writeAll(ours, Buffer.from("kept"));
  expect(syscall(NR.read, theirs, memory.address, 8)).toBe(4);
  expect(memory.bytes.toString("latin1", 0, 4)).toBe("kept");
  for (const fd of [ours, theirs]) close(fd);
});

test("a thread has its own errno and umask, leaves signals to the main one, and can still be collected", () => {
  const thread = script(
    "thread.ts",
    `import { attempt } from "system/libc.ts";
    import { procField, readProcFile } from "system/proc.ts";
    import { blockSignals, separateUmask } from "system/thread.ts";
    blockSignals();
    separateUmask();
    attempt("umask", 0o077);
    for (let round = 0, kept = []; round < 200_000; round++) kept[round % 50_000] = { round };
    Bun.gc(true);
    const blocked = BigInt("0x" + procField(readProcFile("/proc/thread-self/status"), "SigBlk"));
    postMessage({ errno: attempt("close", -1), blocksTerm: (blocked & (1n << 14n)) !== 0n, ownUmask: attempt("unshare", 0) === 0 });`,
  );
  const main = script(
    "main.ts",
    `import { attempt, errno } from "system/libc.ts";
    process.umask(0o022);
    new Worker(${JSON.stringify(thread)}).onmessage = ({ data }) => {
      const stray = errno() === 9;
      console.log(JSON.stringify({ ...data, stray, umask: process.umask() }));
      process.exit(0);
    };`,
  );
  const { ownUmask, ...seen } = JSON.parse(run(main));
  // A container's profile may forbid `unshare`.
  expect(seen).toEqual({ errno: -9, blocksTerm: true, stray: false, umask: ownUmask ? 0o022 : 0o077 });
});

test("a socket that Bun adopts delivers more than its buffer holds, in order, and receives", async () => {
  const [ours, theirs] = socketPair();
  const received = Promise.withResolvers();
  const socket = await adoptSocket(ours, (chunk) => received.resolve(`${chunk}`));
  const pieces = [1, 2, 3].map((byte) => Buffer.alloc(1 << 20, byte));
  for (const piece of pieces) socket.send(piece);
  const arrived = Buffer.alloc(3 << 20);
  for (let at = 0; at < arrived.length; await new Promise(setImmediate)) {
    if (pollOne(theirs, 1)) at += readSome(theirs, arrived.subarray(at));
  }
  expect(arrived.equals(Buffer.concat(pieces))).toBeTrue();
  writeAll(theirs, Buffer.from("back"));
  expect(await received.promise).toBe("back");
  socket.close();
  expect(readSome(theirs, arrived)).toBe(0);
  close(theirs);
});

test("the caller of spawnBare sees its child stop, and gets its status", () => {
  const pid = spawnBare("/bin/sh", ["sh", "-c", "kill -STOP $$; exit 7"], [], false);
  expect(waitChild(pid, WAIT.STOPPED)).toMatchObject({ kind: "stopped" });
  process.kill(pid, "SIGCONT");
  expect(waitChild(pid, WAIT.EXITED)).toMatchObject({ kind: "exited", value: 7 });
});

test("exitNow leaves the terminal's modes as the command set them, which process.exit does not", async () => {
  const leave = script(
    "leave.ts",
    `import { exitNow } from "system/process.ts";
    Bun.spawnSync(["stty", "-echo"], { stdin: "inherit" });
    (process.argv[2] === "now" ? exitNow : process.exit)(0);`,
  );
  let output = "";
  const closed = Promise.withResolvers();
  const show = (how) =>
    `stty echo; ${process.execPath} ${leave} ${how}; echo ${how}: $(stty -a | grep -owE -- '-?echo')`;
  const data = (_, bytes) => {
    output += Buffer.from(bytes);
    if (/usual:.*\r\n/.test(output)) closed.resolve();
  };
  const shell = Bun.spawn(["sh", "-c", `${show("now")}; ${show("usual")}`], { terminal: { data } });
  await Promise.all([closed.promise, shell.exited]);
  shell.terminal.close();
  expect(output.trim().split("\r\n")).toEqual(["now: -echo", "usual: echo"]);
});

test("a process from spawnSelf opens no file as it allocates, which any other Bun process does", () => {
  const allocate = script(
    "allocate.ts",
    `import { assemble, OP } from "system/classic-bpf.ts";
    import { attempt } from "system/libc.ts";
    import { exitNow, WAIT, waitChild } from "system/process.ts";
    import { forbidNewPrivileges } from "system/process-control.ts";
    import { spawnSelf } from "system/self.ts";
    import { NR } from "system/syscalls.ts";
    import { ptr } from "bun:ffi";
    if (process.argv[2] === "parent") {
      const plain = Bun.spawnSync([process.execPath, Bun.main]).signalCode;
      console.log(waitChild(spawnSelf([], false), WAIT.EXITED).kind, plain);
    } else {
      const [KILL_PROCESS, ALLOW] = [0x80000000, 0x7fff0000];
      const filter = assemble([[OP.load, 0, 0, 0], [OP.equal, 0, 1, NR.openat], [OP.return, 0, 0, KILL_PROCESS], [OP.return, 0, 0, ALLOW]]);
      attempt("prlimit64", 0, 4, new BigUint64Array(2), 0);
      forbidNewPrivileges();
      attempt("seccomp", 1, 0, BigUint64Array.of(4n, BigInt(ptr(filter))));
      for (let round = 0, kept = []; round < 1000; round++) kept[round % 2] = new Array(10_000).fill(round);
      exitNow(0);
    }`,
  );
  expect(run(allocate, "parent")).toBe("exited SIGSYS");
});
