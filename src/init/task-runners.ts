/** Recognises a project's task runners: its justfile, its Makefile and its test script. */

import type { ScannedProject } from "./repository.ts";
import { type Tasks, task, tasksAmong } from "./task.ts";
import { findToolchains } from "./toolchains.ts";

export interface TaskRunner {
  file: string;
  program: string;
  targets: string[];
  tasks: Tasks;
}

const RUNNERS = [
  { program: "just", files: ["justfile", "Justfile", ".justfile"], target: /^@?([\w-]+)(?:[ \t][^:\n]*)?:(?!=)/gm },
  { program: "make", files: ["GNUmakefile", "makefile", "Makefile"], target: /^([\w-][^:=#\n]*)::?(?!:*=)/gm },
];
const TEST_SCRIPTS = ["script/test", "scripts/test", "scripts/test.sh", "bin/test"];

/** The justfile, the Makefile and the test script. Those that can run the tests come first. */
export function findRunners(project: ScannedProject): TaskRunner[] {
  const runners = RUNNERS.flatMap(({ program, files, target }): TaskRunner[] => {
    const file = files.find((name) => project.read(name) !== undefined);
    if (!file) return [];
    const targets = [...(project.read(file) ?? "").matchAll(target)].flatMap((match) => match[1]?.split(/\s+/) ?? []);
    const tasks = tasksAmong(targets, (name) => `${program} ${name}`);
    // In GNU's conventions `check` runs the tests. Beside a language's own tools it more often means lint.
    if (targets.includes("check") && findToolchains(project).length === 0) tasks.test ??= task(`${program} check`);
    return [{ file, program, targets, tasks }];
  });
  const script = TEST_SCRIPTS.find((file) => project.files.includes(file));
  if (script) runners.push({ file: script, program: script, targets: [], tasks: { test: task(script) } });
  return runners.sort((a, b) => Number(!a.tasks.test) - Number(!b.tasks.test));
}
