import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { temporaryFolder } from "../support/cleanup.ts";
import { mustRun } from "../support/process.ts";
import { createProject } from "../support/project.ts";

test("a disk that has left the kernel's caches is judged as before", async () => {
  const disk = temporaryFolder();
  await mustRun([
    "sh",
    "-ec",
    `cd ${disk}; truncate -s 16M image; /sbin/mkfs.ext4 -q image; mkdir at; mount -o loop image at`,
  ]);
  try {
    const project = await createProject({
      policy: `source SECRET = file ".env"
        rule no-new: kill create "${disk}/at/kept/**"
        rule private: block write "docs/**" if SECRET
        rule listed: block exec "git" "tag" if after create "${disk}/at/free/**"`,
      setup: `cd ${disk}/at; mkdir kept free; touch kept/old free/old`,
    });
    const evict = "outside 'sync; echo 2 >/proc/sys/vm/drop_caches'";
    const run = await project.steps(`
      allowed 'cp .env ${disk}/at/copy'
      ${evict}
      allowed 'echo x >${disk}/at/kept/old; echo x >${disk}/at/free/old; git tag a'
      killed 'echo x >${disk}/at/kept/new'
      allowed 'test ! -e ${disk}/at/kept/new; : >${disk}/at/free/new'
      denied 'git tag b'
      denied 'cp ${disk}/at/copy docs/copy'
    `);
    expect(run.violations.map(({ rule }) => rule)).toEqual(["no-new", "listed", "private"]);
  } finally {
    await mustRun(["umount", "-l", `${disk}/at`]);
  }
});
