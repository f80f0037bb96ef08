// What src/system loads from the build, and how it avoids Bun's own way to load it.

import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { $ } from "bun";
import { ERRNO } from "../../src/system/libc.ts";
import { openPipe } from "../../src/system/pipe.ts";
import { SyscallProcess } from "../../src/system/syscall-process.ts";
import { NR } from "../../src/system/syscalls.ts";

const mappingsOf = (name) => readFileSync("/proc/self/maps", "utf8").match(new RegExp(`^.*${name}.*$`, "gm")) ?? [];

test("a SyscallProcess makes its steps in order until one fails, from code that was never writable", () => {
  expect(new SyscallProcess([[NR.umask, 0o123]], [NR.umask, 0]).finish()).toBe(0o123);
  expect(new SyscallProcess([[NR.close, -1]], [NR.getpid]).finish()).toBe(-ERRNO.EBADF);
  expect(mappingsOf("memfd:syscall-process").map((line) => line.split(" ")[1])).toEqual(["r-xp"]);
});

test("a SyscallProcess that waits can be cancelled", () => {
  const { read } = openPipe();
  expect(new SyscallProcess([], [NR.read, read, 0, 1], true).cancel()).toBe(-ERRNO.EINTR);
});

test.each([
  ["x64", "x86_64-linux-gnu"],
  ["arm64", "aarch64-linux-gnu"],
])("the program for %s assembles, and has every label", async (arch, target) => {
  const source = join(import.meta.dir, `../../src/system/syscall-process.${arch}.S`);
  const object = await $`clang-19 --target=${target} -c ${source} -o -`.arrayBuffer();
  const labels = await $`llvm-nm-19 --format=just-symbols - <${object}`.text();
  expect(labels.trim().split("\n")).toEqual(["ignore_signal", "restore_after_signal", "run_steps"]);
});

test("libbpf is loaded from memory, and from no file that another user could replace", async () => {
  await import("../../src/system/libbpf.ts");
  expect(mappingsOf("memfd:library")).not.toBeEmpty();
  expect(mappingsOf("libbpf")).toBeEmpty();
});
