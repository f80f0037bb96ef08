import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";

test("every test in test/guest first imports the file that stops it outside a guest", () => {
  const files = [...new Bun.Glob("*.test.ts").scanSync({ cwd: `${import.meta.dir}/../guest`, absolute: true })];
  const firstImportOf = (file) => /^import .*/m.exec(readFileSync(file, "utf8"))?.[0];
  expect(files.length).toBeGreaterThan(0);
  expect(files.filter((file) => firstImportOf(file) !== 'import "./only-in-guest.ts";')).toEqual([]);
});
