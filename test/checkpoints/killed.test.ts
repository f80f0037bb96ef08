import { expect, test } from "bun:test";
import { Random, seeds } from "../model/random.ts";
import { BINARY } from "../support/process.ts";
import { stateOf, succeed, unrestricted } from "./support.ts";

const NAMES = ["a", "b", "c d", "é", "src", "docs", ".env"];
/** The calls by which undo and redo change the project or their own records, and how often each may have been made. */
const MOMENTS = { renameat2: 12, unlinkat: 25, mkdirat: 3, fchmodat: 3, fchmod: 10, symlinkat: 2, pwrite64: 30 };

/** Shell text. A step may well fail, as when a name on its way is a file. */
function damage(random, steps) {
  const path = () => `'${random.some(1, 3, () => random.pick(NAMES)).join("/")}'`;
  const branch = () => random.pick(["one", "two", "one/deep", "main"]);
  const kinds = [
    () => `p=${path()}; mkdir -p "$(dirname "$p")"; echo ${random.below(5)} >>"$p"`,
    () => `p=${path()}; mkdir -p "$(dirname "$p")"; seq ${random.below(3000)} >"$p"`,
    () => `p=${path()}; rm -rf "$p"; mkdir -p "$p"; echo in >"$p/a"`,
    () => `p=${path()}; rm -rf "$p"; echo file >"$p"`,
    () => `rm -rf ${path()}`,
    () => `mv -T ${path()} ${path()}`,
    () => `ln -sfT ${path()} ${path()}`,
    () => `chmod ${random.pick(["755", "700", "555", "+x"])} ${path()}`,
    () => `git add -- ${path()}`,
    () => `git add -A -- . :!AGENTS.ap; git commit -qm ${random.below(100)}`,
    () => `git switch -qC ${branch()}`,
    () => random.pick([`git branch -qD ${branch()}`, "git stash -q", "git stash drop -q", "git switch -qd"]),
    () => random.pick(["git reset -q --hard", "git reflog expire --expire=now --all; git gc -q --prune=now"]),
  ];
  return random.some(steps, steps, () => `(${random.pick(kinds)()}) 2>/dev/null || true`).join("\n");
}

test.each(seeds(5))(
  "undo and redo end byte for byte where they should, wherever they are killed: seed %d",
  async (seed) => {
    const random = new Random(seed);
    const project = await unrestricted({ setup: damage(random, 25) });
    const states = { undo: await stateOf(project), redo: "" };
    await project.steps(damage(random, 25));
    states.redo = await stateOf(project);
    const killedAtRandom = async (command) => {
      const [call, most] = random.pick(Object.entries(MOMENTS));
      const inject = ["-e", `trace=${call}`, "-e", `inject=${call}:signal=KILL:when=${1 + random.below(most)}`];
      const { status } = await project.spawn(["strace", "-o", "/dev/null", ...inject, BINARY, command, "--yes"])
        .finished;
      return status === 137;
    };
    let kills = 0;
    for (const command of ["undo", "redo", "undo", "redo", "undo"]) {
      // The other command may have been begun and cut short as well.
      if (command === "undo" && (await killedAtRandom("undo")) && random.chance(0.5)) await killedAtRandom("redo");
      let attempts = 0;
      while (attempts < 3 && (await killedAtRandom(command))) attempts++;
      if (attempts === 3) await succeed(project, [command, "--yes"]);
      kills += attempts;
      expect(await stateOf(project)).toBe(states[command]);
    }
    expect(kills).toBeGreaterThan(0);
    await project.shell("git fsck --no-dangling --no-reflogs");
  },
);
