import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { Caller } from "../../src/engine/bpf/helper/caller.ts";
import { Run } from "../../src/engine/bpf/helper/run.ts";
import { Slot } from "../../src/engine/bpf/helper/slots.ts";
import { createProject } from "../support/project.ts";
import { PINS } from "./direct.ts";

test("with the bpf security module off, the command does not start, and `auto` takes seccomp", async () => {
  const project = await createProject({ policy: 'block write "vendor/**"' });
  const refused = await project.exec(["touch", "ran"]);
  expect([refused.status, project.exists("ran")]).toEqual([125, false]);
  expect(refused.stderr).toMatch(/lsm=[a-z,]+,bpf/);
  const { status, stderr } = await project.actplane(["exec", "--", "touch", "vendor/x"]);
  expect([status, project.exists("vendor/x")]).toEqual([1, false]);
  expect(stderr).toContain("seccomp engine");
});

test("hooks that attach and never fire fail the probe", () => {
  const slot = Slot.take(PINS, 0);
  expect(() => new Run(slot, new Caller(process.pid))).toThrow("let a probe through");
  slot.clear();
});
