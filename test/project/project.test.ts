import { describe, expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { $ } from "bun";
import { findPolicy, loadPolicy } from "../../src/project/load.ts";
import { findSite } from "../../src/project/site.ts";
import { folderWith } from "./tree.ts";

describe("loading", () => {
  test("the nearest AGENTS.ap is found, even if it is a broken link", () => {
    const top = folderWith({ "AGENTS.ap": "", "a/b/x": "", "c/x": "" });
    symlinkSync("gone", `${top}/c/AGENTS.ap`);
    expect(findPolicy(`${top}/a/b`)).toBe(`${top}/AGENTS.ap`);
    expect(() => loadPolicy({ files: [findPolicy(`${top}/c`)] })).toThrow("there is no such file");
  });

  test("used files are found from their user, read once and all recorded", () => {
    const top = folderWith({
      "real.ap": 'use "rules/a.ap" use "rules/b.ap" block finish',
      "rules/a.ap": 'use "b.ap"',
      "rules/b.ap": "rule r: block finish",
      "src/x": "",
    });
    symlinkSync("real.ap", `${top}/AGENTS.ap`);
    const policy = loadPolicy({ files: ["../AGENTS.ap", "../AGENTS.ap"], rules: ["kill finish"], cwd: `${top}/src` });
    expect(policy.rules.map(({ name }) => name)).toEqual(["b/r", "AGENTS.ap:1", "--rule:1"]);
    expect(policy.files).toEqual(["AGENTS.ap", "real.ap", "rules/a.ap", "rules/b.ap"].map((name) => `${top}/${name}`));
  });

  test.each([
    ["utf16.ap", "UTF-16"],
    ["bare16.ap", "UTF-16"],
    ["latin1.ap", "not UTF-8"],
    ["folder", "it is a folder"],
    ["uses.ap", "cannot read gone.ap"],
    ["/dev/zero", "too large"],
  ])("%s is refused: %s", (file, cause) => {
    const cwd = folderWith({
      "utf16.ap": Buffer.from("\uFEFFblock finish", "utf16le"),
      "bare16.ap": Buffer.from("# a\nblock finish", "utf16le"),
      "latin1.ap": Buffer.from('block write "café"', "latin1"),
      "folder/x": "",
      "uses.ap": 'use "gone.ap"',
    });
    expect(() => loadPolicy({ files: [file], cwd })).toThrow(cause);
  });
});

describe("the site", () => {
  const git = (cwd, args) => $`git -c user.name=t -c user.email=t@example.com ${args.split(" ")}`.cwd(cwd).quiet();

  test("the root is the policy's folder, else the git top level, else the current folder", async () => {
    const top = folderWith({ "repo/pkg/src/x": "", "repo/docs/.git/not-a-repository": "", "plain/x": "" });
    await git(`${top}/repo`, "init");
    const rootOf = (cwd, file) => findSite({ cwd: `${top}/${cwd}`, files: [file] }).root.slice(top.length + 1);
    expect(rootOf("repo/pkg/src", "../AGENTS.ap")).toBe("repo/pkg");
    expect(rootOf("repo/pkg/src", "../other.ap")).toBe("repo");
    expect(rootOf("repo/docs", "../pkg/AGENTS.ap")).toBe("repo");
    expect(rootOf("plain", "../repo/AGENTS.ap")).toBe("plain");
  });

  test("the other worktrees are seen from each of them, at the root's own subfolder", async () => {
    const top = folderWith({ "main/pkg/x": "" });
    for (const args of ["init", "add .", "commit -m x", "worktree add ../one"]) await git(`${top}/main`, args);
    const others = (cwd, files) =>
      findSite({ cwd: `${top}/${cwd}`, files }).worktrees.map((path) => path.slice(top.length));
    expect(others("main")).toEqual(["/one"]);
    await git(`${top}/one`, "worktree add ../two");
    expect(others("one/pkg")).toEqual(["/main", "/two"]);
    expect(others("two/pkg", ["AGENTS.ap"])).toEqual(["/main/pkg", "/one/pkg"]);

    await git(top, "clone --bare main bare/.git");
    for (const name of ["a", "b"]) await git(`${top}/bare/.git`, `worktree add ../${name}`);
    await $`mkdir ${top}/bare/.git/worktrees/fifo && mkfifo ${top}/bare/.git/worktrees/fifo/gitdir`;
    expect(others("bare/a")).toEqual(["/bare/b"]);
  });

  test("links are followed as far as they lead", () => {
    const top = folderWith({ "real/x": "" });
    for (const [name, target] of Object.entries({ link: "real", dangling: "link/new", loop: "loop/loop" })) {
      symlinkSync(target, `${top}/${name}`);
    }
    const { resolve, home } = findSite({ cwd: top, environment: { HOME: `${top}/link/` } });
    expect([home, resolve(`${top}/link/a/b`), resolve(`${top}/dangling`)]).toEqual(
      ["real", "real/a/b", "real/new"].map((name) => `${top}/${name}`),
    );
    expect(resolve(`${top}/loop`)).toStartWith(`${top}/loop`);
  });
});
