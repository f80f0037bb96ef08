import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { IS_ARM64 } from "../../src/system/syscalls.ts";
import { createProject } from "../support/project.ts";

/** Creates the file that its argument names, and exits with the errno. It needs no 32-bit C library. */
const CREATE_32 = `
  .globl _start
  _start: mov $8, %eax; mov 8(%esp), %ebx; mov $0644, %ecx; int $0x80
  xor %ebx, %ebx; test %eax, %eax; jns 1f; sub %eax, %ebx
  1: mov $1, %eax; int $0x80
`;

test.if(!IS_ARM64)("a 32-bit program runs under the rules, and a snap gets a reason", async () => {
  const project = await createProject({
    policy: 'rule vendored: block write "vendor/**"',
    files: { "create.s": CREATE_32 },
    setup: "as --32 create.s -o create.o; ld -m elf_i386 create.o -o create; cp /bin/true snap-confine",
  });
  const run = await project.steps("./create made; exits 1 './create vendor/made'; denied 'setsid -w ./snap-confine'");
  expect([project.exists("made"), project.exists("vendor/made")]).toEqual([true, false]);
  expect(run.violations.map(({ reason }) => reason)).toEqual([
    expect.stringContaining("vendored"),
    expect.stringMatching(/snap-confine.*needs privileges.*not a snap/s),
  ]);
});
