/** `pytest tests/` checks as much as `pytest` does, if that folder has every test. */

import { join, relative, resolve } from "node:path";
import type { TestFiles } from "../../compile/programs/runners.ts";
import { toBytes } from "../../evaluate/operation.ts";
import { readBytes, splitAtNul } from "../../git/files.ts";
import type { Git } from "../../git/git.ts";
import { followLinks } from "../../project/files.ts";
import type { Checkout } from "./watched-project.ts";

/** Whether `operand` is a folder with all the tests that a runner would find by itself from `cwd`. */
export async function holdsAllTests(
  git: Git,
  { top, index }: Checkout,
  cwd: string,
  operand: string,
  { named, settings, widening }: TestFiles,
): Promise<boolean> {
  if (settings.some((name) => widening.test(readBytes(join(cwd, name))))) return false;
  const prefixOf = (folder: string) => toBytes(join(relative(top, folder), "/")).replace(/^\//, "");
  const [searched, chosen] = [prefixOf(cwd), prefixOf(followLinks(resolve(cwd, operand)))];
  const listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  const files = splitAtNul(await git.run(listing, { top, index: await index() }));
  const tests = files.filter((path) => path.startsWith(searched) && named.test(path));
  return tests.length > 0 && tests.every((path) => path.startsWith(chosen));
}
