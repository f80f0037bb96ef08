import { join } from "node:path";
import { Git } from "../../src/git/git.ts";
import { findRepository } from "../../src/project/git.ts";
import { temporaryFolder } from "../support/cleanup.ts";

/** A repository whose first commit holds `a.txt` and `src/b.txt`, and a shell in it. */
export function repositoryWith(script = "", { init = "", path = process.env.PATH } = {}) {
  const home = temporaryFolder();
  const top = join(home, "project");
  const identity = ["AUTHOR", "COMMITTER"].flatMap((role) => [
    [`GIT_${role}_NAME`, "Test"],
    [`GIT_${role}_EMAIL`, "test@example.com"],
  ]);
  const env = { PATH: path, HOME: home, GIT_EDITOR: "true", ...Object.fromEntries(identity) };
  const sh = (text, cwd = top) => {
    const { stdout, stderr, success } = Bun.spawnSync(["bash", "-ec", text], { cwd, env });
    if (!success) throw new Error(`${text}\n${stderr}`);
    return stdout.toString().trimEnd();
  };
  const first = "mkdir src; echo a >a.txt; echo b >src/b.txt; git add -A; git commit -qm first";
  sh(`git init -q -b main ${init} project; cd project; ${first}; ${script}`, home);
  const repository = findRepository(top);
  return { home, top, sh, repository, git: new Git(repository.common, join(home, "borrowing")) };
}
