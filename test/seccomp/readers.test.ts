import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { PYTHON, scripts } from "./scripts.ts";

test("amid parallel reads, every rule, gate and label holds, and /proc/self is the caller's", async () => {
  const project = await createProject({
    policy: `
      source SECRET = file "vault.key"
      rule no-key: block read "private.pem"
      rule guided: block read "answers" unless after read "guide" since write "guide"
      rule contained: block write "public" if SECRET`,
    files: {
      ...scripts("readers.py"),
      "vault.key": "key",
      "private.pem": "",
      guide: "guide",
      answers: "answers",
      later: "",
    },
    setup: "mkdir work; ln -s private.pem decoy; ln -s /proc/self/stat own-stat",
  });
  const { stdout, stderr, violations } = await project.exec([...PYTHON, "readers.py"]);
  expect(stdout, stderr).toEndWith("done\n");
  expect([...new Set(violations.map(({ rule }) => rule))]).toEqual(["no-key", "guided", "late", "contained"]);
});
