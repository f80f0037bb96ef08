import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { temporaryFolder } from "./cleanup.ts";
import { mustRun } from "./process.ts";

export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

const EVALUATE_FIRST_ARGUMENT = '#!/bin/bash\neval "$1"\n';

const FILES = {
  "home/.gitconfig": [
    "[user]\nname = Test\nemail = test@example.com",
    "[init]\ndefaultBranch = main",
    "[maintenance]\nauto = false\n",
  ].join("\n"),
  "project/.gitignore": ".env\n",
  "project/.env": "TOKEN=s3cret\n",
  "project/README.md": "# Sample\n",
  "project/docs/guide.md": "# Guide\n",
  "project/src/main.go": "package main\n",
  "project/vendor/lib/lib.go": "package lib\n",
  // `go test` runs the shell text in $DURING and exits with $STATUS.
  "bin/go": '#!/bin/sh\nif [ "$1" = test ]; then eval "$DURING"; exit "${STATUS:-0}"; fi\n',
  "bin/redact": '#!/bin/sh\ncut -d= -f1 "$@"\n',
  "bin/agent": EVALUATE_FIRST_ARGUMENT,
  "bin/reviewer": EVALUATE_FIRST_ARGUMENT,
};

const INITIALISE = `
  mkdir ../tmp ../elsewhere
  git init --quiet --template= --bare ../remote.git
  git init --quiet --template=
  mkdir .git/hooks .git/info
  git remote add origin ../remote.git
  git add --all
  git commit --quiet --message "First commit"`;

/** Writes files and their folders. Text that starts with `#!` is made executable. */
export function writeFiles(folder: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
}

async function makeTemplate(): Promise<string> {
  const top = temporaryFolder();
  writeFiles(top, FILES);
  await mustRun(["sh", "-ec", INITIALISE], { cwd: `${top}/project`, env: { HOME: `${top}/home`, PATH: SYSTEM_PATH } });
  return top;
}

let template: Promise<string> | undefined;

/** The folder that every project is copied from. Running git for each one would be slow in a guest. */
export function templateFolder(): Promise<string> {
  template ??= makeTemplate();
  return template;
}
