import { createProject } from "../support/project.ts";

/** Prints every name, mode, link and byte of a project, with what git has staged and where its refs point. */
const STATE = String.raw`
  find . -mindepth 1 -path ./.git -prune -o -printf '%p %y %m %l\n' -type f -exec sha1sum {} + | LC_ALL=C sort
  [ -d .git ] || exit 0
  git symbolic-ref -q HEAD || git rev-parse HEAD
  git for-each-ref refs/heads refs/tags; git stash list --format=%H; git ls-files --stage; cat .git/config`;

export const stateOf = (project) => project.shell(STATE);

export const unrestricted = (options = {}) => createProject({ policy: 'block open "none"', ...options });

/** Runs the binary, and throws unless it ends with `status`. Returns what it printed. */
export async function succeed(project, args, status = 0) {
  const outcome = await project.actplane(args);
  if (outcome.status !== status) throw new Error(`${args.join(" ")} ended with ${outcome.status}:\n${outcome.output}`);
  return outcome.output;
}
