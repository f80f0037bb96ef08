import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { CHECK_PACKS } from "../../policies/checks.ts";
import { findPack, PACK_NAMES } from "../../src/init/catalogue.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { readTree } from "../../src/policy/read-tree.ts";
import { CHECKOUT } from "../support/process.ts";
import { checked } from "./checked.ts";

test("every file in policies/ is a pack, and is in the manual", async () => {
  const files = readdirSync(`${CHECKOUT}/policies`).filter((file) => file.endsWith(".ap"));
  const fromFiles = PACK_NAMES.filter((name) => !(name in CHECK_PACKS));
  expect(fromFiles.map((name) => `${name}.ap`).sort()).toEqual(files.sort());
  const manual = await Bun.file(`${CHECKOUT}/docs/packs.md`).text();
  expect(PACK_NAMES.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});

test.each(PACK_NAMES)("%s passes its own tests, explains its rules and documents its parameters", (name) => {
  const { text, parameters } = findPack(name);
  const { complaints, tests } = checked(text);
  expect(complaints).toEqual([]);
  const { rules } = parsePolicy(text, name);
  // A test has no step for what `hide` does, so a pack without rules has none.
  expect(tests > 0).toBe(rules.length > 0);
  expect(rules.filter(({ because }) => !because)).toEqual([]);
  const lets = readTree(text, name).declarations.filter((declaration) => declaration.type === "let");
  expect(parameters.map((parameter) => parameter.name)).toEqual(lets.map((each) => each.name.value));
});

test("all the packs fit in one policy", () => {
  const uses = PACK_NAMES.map((name) => `use "${name}"\n`).join("");
  expect(
    checked(`${uses}test "together":\n  read "README.md" => allow\n  exec "git" "push" => block`).complaints,
  ).toEqual([]);
});

test("a parameter replaces the default", () => {
  const policy = `use "tests-before-commit" test = "go" "test" code = "*.go"
use "no-force-push" flags = "--{force,force-with-lease,mirror}"
use "node-package-manager" manager = "pnpm"
test "overridden":
  exec "npm" "test" exits 0
  exec "git" "commit" => block
  exec "go" "test" "./..." exits 0
  write "app.ts"
  exec "git" "commit" exits 0 => allow
  exec "git" "push" "--force-with-lease" => block
  exec "npm" "install" => block
  exec "pnpm" "install" => allow`;
  expect(checked(policy).complaints).toEqual([]);
});
