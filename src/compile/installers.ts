/** Marks the processes whose files count as installed and not as the run's own work, and notices new worktrees. */

import { builtInCommand, type Use } from "./commands.ts";
import type { Events } from "./events.ts";
import { bit } from "./formula.ts";
import { ACTION, DETAIL, MARK, PROCESS, RESERVED, TEST } from "./layout.ts";
import { INSTALLERS, INSTALLING, PROGRAMS, RUNNING, wordsOf } from "./programs/known.ts";
import { builtInPattern } from "./table-globs.ts";

const TRUSTED: Use = { polarity: "relaxes", maker: "installer", internal: true };
const either = (list: string): string => (wordsOf(list).length > 1 ? `{${wordsOf(list).join()}}` : list);

export function watchInstallers({ tables, commands }: Events): void {
  const installs = tables.trigger(true, ACTION.flag, PROCESS.installer, DETAIL.relaxes);
  commands.on(builtInCommand(either(INSTALLERS)), TRUSTED, installs);
  for (const [name, { installs: list, synonyms = [], runs }] of Object.entries(PROGRAMS)) {
    if (!list) continue;
    const words = wordsOf(list);
    const others = synonyms.map((line) => line.split(/, */)).filter(([first = ""]) => words.includes(first));
    const command = builtInCommand(name, ...(list === "*" ? [] : [either([...words, ...others.flat()].join(" "))]));
    // A package manager installs whatever it is told to, so a rough match gives nothing away. Git and bun do more.
    commands.on(command, { ...TRUSTED, roughly: name !== "git" && !runs }, installs);
  }
  // The build scripts and helpers that an installation starts are installers too.
  const managers = Object.keys(PROGRAMS).filter((name) => name !== "git" && PROGRAMS[name]?.installs);
  const installing = builtInCommand(either(`${managers.join(" ")} ${INSTALLERS}`), either(INSTALLING));
  const installLineage = tables.trigger(true, ACTION.mark, MARK.lineage * 32 + RESERVED.installLineage, DETAIL.relaxes);
  commands.on(
    { ...installing, without: [builtInPattern(either(RUNNING))] },
    { ...TRUSTED, roughly: true },
    installLineage,
  );
  // `ensurepip` starts a second Python to put pip into a new venv.
  commands.on(builtInCommand("ensurepip"), TRUSTED, installLineage);
  const inheritsInstaller = tables.trigger(
    bit(TEST.marks, MARK.lineage, RESERVED.installLineage),
    ACTION.flag,
    PROCESS.installer,
  );
  tables.programs.add(["/"], { fact: inheritsInstaller });

  commands.on(
    builtInCommand("git", "{worktree,clone,submodule}"),
    TRUSTED,
    tables.trigger(true, ACTION.mark, MARK.lineage * 32 + RESERVED.worktreeLineage),
  );
  commands.on(
    builtInCommand("git", "{worktree,clone,submodule}"),
    { polarity: "restricts", internal: true },
    tables.trigger(true, ACTION.sync, 0, DETAIL.atExit),
  );
}
