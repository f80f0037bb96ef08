import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const FILES = { "package.json": '{\n"scripts": {"test": "true"}\n}\n', Makefile: "lint:\n\ttrue\n", "lib/a.js": "" };

test("init writes at the top of the repository, passes check and fmt, and never overwrites", async () => {
  const project = await createProject({ files: FILES });
  const first = await project.actplane(["init", "--pack", "no-push-to-main", "--pack", "lint-before-commit"], {
    cwd: "docs",
  });
  expect(first.stdout).toStartWith("Wrote ../AGENTS.ap.\n  A commit needs `npm test`");
  const written = project.read("AGENTS.ap");
  expect(written).toContain('\nuse "no-push-to-main"\n');
  expect(written).toContain('lint = "make" "lint"');
  await project.shell("actplane check; actplane fmt --check");

  const second = await project.actplane(["init", "--pack", "secrets-stay-local"]);
  expect([second.status, project.read("AGENTS.ap")]).toEqual([1, written]);
  expect(second.stderr).toContain('use "secrets-stay-local"');

  await project.shell("rm AGENTS.ap; ln -s ../elsewhere/policy AGENTS.ap");
  expect((await project.actplane(["init"])).stderr).toContain("already exists");
  expect(project.exists("../elsewhere/policy")).toBe(false);
});

test("manifests with a BOM and CRLF, and a folder without git, give the same policy", async () => {
  const project = await createProject({ files: FILES });
  const again = "rm -f AGENTS.ap; actplane init >/dev/null; cat AGENTS.ap";
  const clean = await project.shell(again);
  project.write(
    Object.fromEntries(Object.entries(FILES).map(([at, text]) => [at, `\ufeff${text.replaceAll("\n", "\r\n")}`])),
  );
  expect(await project.shell(again)).toBe(clean);
  expect(await project.shell(`rm -rf .git; mkdir -m 0 locked; ${again}; rmdir locked`)).toBe(clean);
});

test("bad input is named, and nothing is written", async () => {
  const project = await createProject({ files: { "empty.md": "\n" } });
  const refusal = async (...args) => (await project.actplane(["init", ...args])).stderr;
  expect(await refusal("--pack", "no-forcepush")).toContain("no-force-push");
  expect(await refusal("--from", "missing.md")).toContain("cannot read missing.md");
  expect(await refusal("--from", "empty.md")).toContain("empty.md is empty");
  expect(await refusal("--from", "README.md", "--agent", "vi")).toContain("`vi` is no agent");
  project.write({ "package.json": "{,}" });
  expect(await refusal()).toContain("package.json is not valid JSON");
  expect(project.exists("AGENTS.ap")).toBe(false);
});

test("packs lists each pack with its parameters, and prints one", async () => {
  const project = await createProject();
  expect(await project.shell("actplane packs")).toMatch(
    /^tests-before-commit +The tests.*\n +test = +The test command/m,
  );
  expect(await project.shell("actplane packs no-force-push")).toContain("block push");
});

test("init names the tokens that the agent can read, and never their values", async () => {
  const project = await createProject({ files: FILES, env: { GH_TOKEN: "ghp_made0up" } });
  const { stdout } = await project.actplane(["init"]);
  expect(stdout).toContain('The agent can read GH_TOKEN. `use "hidden-tokens"`');
  expect(stdout + project.read("AGENTS.ap")).not.toContain("ghp_made0up");
});
