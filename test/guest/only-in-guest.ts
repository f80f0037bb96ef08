import { readFileSync } from "node:fs";

// Every test in this folder imports this file first. They load BPF programs, write a sudoers rule and change the boot
// line, so they must never start on a real machine. scripts/guest puts this word on its kernel's command line.
if (!readFileSync("/proc/cmdline", "utf8").split(/\s/).includes("actplane.guest")) {
  throw new Error("the tests in test/guest change the system, so they run only in a guest: scripts/test --on 6.1 FILE");
}
