import { chmodSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const pending: (() => unknown)[] = [];

/** Runs `action` after the last test, latest registered first. */
export function atEnd(action: () => unknown): void {
  pending.push(action);
}

export async function cleanUp(): Promise<void> {
  for (const action of pending.splice(0).reverse()) await action();
}

/** An empty folder, under a path without symlinks, that is removed after the last test. */
export function temporaryFolder(parent = tmpdir()): string {
  const folder = realpathSync(mkdtempSync(join(parent, "actplane-test-")));
  chmodSync(folder, 0o755);
  // Unlike rmSync, rm copes with trees deeper than PATH_MAX.
  atEnd(() => Bun.spawnSync(["rm", "-rf", folder]));
  return folder;
}
