import { expect, test } from "bun:test";
import { $ } from "bun";
import { findPolicies } from "../../src/project/policy-folders.ts";
import { temporaryFolder } from "../support/cleanup.ts";

async function repository(init, then) {
  const top = temporaryFolder();
  const script = `git init -q ${init}
    for folder in . pkg/web pkg/web/a pkg/wéb-2 gone untracked/deep; do mkdir -p $folder; : >$folder/AGENTS.ap; done
    : >pkg/NOT-AGENTS.ap; : >pkg/${"long".repeat(50)}; git add AGENTS.ap pkg gone; rm -r gone
    ${then}`;
  await $`bash -ec ${script}`.cwd(top).env({ PATH: process.env.PATH, HOME: top });
  return (cwd = "") => {
    const { project, folders } = findPolicies(`${top}/${cwd}`);
    return [project, ...folders].map((path) => path?.slice(top.length + 1, -"/AGENTS.ap".length));
  };
}

const TRACKED = ["", "pkg/web", "pkg/web/a", "pkg/wéb-2"];

test.each([
  ["", "true"],
  ["", "git update-index --index-version 4"],
  ["", "git update-index --skip-worktree pkg/NOT-AGENTS.ap"],
  ["", "git update-index --split-index"],
  ["--object-format=sha256", "true"],
])("the tracked policies are found after `git init %s` and `%s`", async (init, then) => {
  expect((await repository(init, then))()).toEqual(TRACKED);
});

test("an untracked policy is found on the way to the current folder, and a submodule's by its own index", async () => {
  const module = `git init -q lib; : >lib/AGENTS.ap; git -C lib add .; git config -f .gitmodules submodule.lib.path lib`;
  const find = await repository("", module);
  expect(find("untracked/deep")).toEqual(["", "lib", ...TRACKED.slice(1), "untracked/deep"]);
});

test("without a policy at the top, the first on the way is the project's", async () => {
  const find = await repository("", "rm AGENTS.ap");
  expect(find("pkg/web/a")).toEqual(TRACKED.slice(1));
  expect(find()).toEqual([undefined, ...TRACKED.slice(1)]);
});

test("a damaged index is an error", async () => {
  expect(await repository("", "truncate -s 100 .git/index")).toThrow(/cannot read git's index .* damaged/);
});
