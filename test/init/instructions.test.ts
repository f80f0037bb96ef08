import { expect, test } from "bun:test";
import { surveyRepository } from "../../src/init/survey.ts";

const FILES = {
  "package.json": JSON.stringify({ scripts: { test: "vitest", "test:unit": "vitest run", "test:e2e": "playwright" } }),
  "src/a.ts": "",
  "tools/run-tests.sh": "",
  Makefile: "build:\nunit-tests:\n",
};

function demanded(prose, files = FILES, name = "AGENTS.md") {
  const all = { ...files, [name]: prose };
  const { suites } = surveyRepository({ root: "/project", files: Object.keys(all).sort(), read: (path) => all[path] });
  return suites.flatMap(({ commands }) => commands.map(({ typed }) => typed)).join(" or ");
}

test.each([
  ["Be brief.", "npm test"],
  ["Run `npm run test:unit` before you commit.", "npm run test:unit"],
  ["## Commands\r\n\r\n```sh\r\nnpm run build\r\nnpm run test:unit  # the tests\r\n```\r\n", "npm run test:unit"],
  ["| Tests | `npm run lint && npm run test:unit` |", "npm run test:unit"],
  ["Never run `npm test`; use `npm run test:unit`.", "npm run test:unit"],
  ["Don't run `npm run test`, always use `make unit-tests`.", "make unit-tests"],
  ["Use `./tools/run-tests.sh` (not `npm test`).", "./tools/run-tests.sh"],
  ["Use `make unit-tests` instead of\n`npm test`.", "make unit-tests"],
  ["Run `make unit-tests`.", "make unit-tests or npm test"],
  ["- **NEVER** run `npm test`: it takes an hour.", ""],
  ["`npm test` must not be run here.", ""],
  ["Never run these:\n\n- `npm run dev`\n- `npm test`", ""],
  ["## Don't\n\n- run `npm test`\n\n## Do\n\n- run `npm run test:unit`", "npm run test:unit"],
  ["Do not run the tests yourself.", ""],
  ["Never commit without running `npm test`.", "npm test"],
  ["Don't forget `npm run test:unit`.", "npm run test:unit"],
  ["Do not run `npm test -- --watch`.", "npm test"],
  ["For a single file: `npm run test:unit -- src/a.test.ts`", "npm test"],
  ["Run `npm run test:all` or `make test`, which are long gone.", "npm test"],
  ["Run `cd web && npm run test:unit`.", "npm test"],
])("%j", (prose, command) => {
  expect(demanded(prose)).toBe(command);
});

test("CLAUDE.md counts too, and each language keeps its own command", () => {
  const files = { ...FILES, "Cargo.toml": "", "core/a.rs": "" };
  expect(demanded("Run `cargo test --all-features`.", files, "CLAUDE.md")).toBe(
    "npm test or cargo test --all-features",
  );
});
