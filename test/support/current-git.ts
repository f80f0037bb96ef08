import { temporaryFolder } from "./cleanup.ts";
import { SYSTEM_PATH } from "./fixture.ts";
import { mustRun } from "./process.ts";

const FIRST_WITH_REFTABLES = ">=2.45";

async function find(): Promise<string> {
  const [, , version = ""] = (await mustRun(["git", "--version"], { env: { PATH: SYSTEM_PATH } })).stdout.split(/\s/);
  if (Bun.semver.satisfies(version, FIRST_WITH_REFTABLES) && Bun.which("git-lfs", { PATH: SYSTEM_PATH }))
    return SYSTEM_PATH;
  const micromamba = Bun.which("micromamba");
  if (!micromamba) throw new Error("this test needs git 2.45 with git-lfs, or micromamba to install them");
  const prefix = `${temporaryFolder()}/git`;
  const packages = [`git${FIRST_WITH_REFTABLES}`, "git-lfs"];
  await mustRun([micromamba, "create", "-yq", "-p", prefix, "-c", "conda-forge", ...packages], { env: process.env });
  return `${prefix}/bin:${SYSTEM_PATH}`;
}

let path: Promise<string> | undefined;

/** A PATH whose git has reftables and LFS: the system's, or else one from conda-forge. */
export function pathWithCurrentGit(): Promise<string> {
  path ??= find();
  return path;
}
