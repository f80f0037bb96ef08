// Ways for a secret to get out that pass through no file of its own name.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const VALUE = "made0up7Qz4LmX9vT2bK8wR5nY";
const LEAK = 'source SECRET = file ".env" ".env.*" except ".env.example"\nrule leak: block write "out/**" if SECRET';
const SETUP = `mkdir out; printf 'URL=http://localhost:3000\\nMODE=development\\nexport KEY="${VALUE}"\\n' >.env`;

test("a label comes through a symlink at any depth, and from a labelled process's files in /proc", async () => {
  const project = await createProject({
    policy: `${LEAK}\nrule keys: block read "*.pem"`,
    setup: `${SETUP}; for name in a b c; do echo x >../elsewhere/$name; done
      ln -s ../../elsewhere/a src/.env.local; ln -s ../elsewhere/b .env.example; ln -s ../../elsewhere/c src/tls.pem`,
  });
  const run = await project.steps(`
    copy() { read -r line <$1 || true; echo "$line" >out/$2; }
    denied 'copy src/.env.local linked' leak
    denied 'cat src/tls.pem' keys
    allowed 'copy .env.example sample'
    (. ./.env; exec -a "$KEY" sleep 600) </dev/null >/dev/null 2>&1 {runner}>&- &
    held=$!
    until grep -q sleep /proc/$held/comm; do sleep 0.1; done
    for file in cmdline environ task/$held/cmdline; do denied "copy /proc/$held/$file process" leak; done
    allowed 'copy /proc/$$/cmdline own; ps ax >/dev/null; echo >out/after-ps'`);
  expect(["linked", "process", "sample", "own", "after-ps"].map((name) => project.exists(`out/${name}`))).toEqual([
    false,
    false,
    true,
    true,
    true,
  ]);
  expect(run.output).not.toContain("actplane clear");
});

test("a fresh command keeps the label if it is handed a value, and a labelled agent is told how to go on", async () => {
  const project = await createProject({
    policy: `${LEAK}\nfresh SECRET under exec "agent"\nsource OTHER = file "notes"\nrule other: block write "out/**" if OTHER`,
    programs: { agent: '#!/bin/bash\n. ./.env; eval "$1"; exit $?', send: '#!/bin/sh\necho "$*" >out/$1' },
    files: { notes: "text\n" },
    setup: SETUP,
  });
  const forms = [VALUE, btoa(`user:${VALUE}`), Buffer.from(VALUE).toString("hex")];
  const run = await project.steps(`
    allowed 'agent "unset KEY; send plain \\$URL \\$MODE"'
    for form in ${forms.join(" ")}; do denied "agent 'unset KEY; send argument x$form'" leak; done
    denied 'agent "send variable"' leak
    read -r line <notes
    denied 'touch out/late' other`);
  expect(["plain", "argument", "variable"].map((name) => project.exists(`out/${name}`))).toEqual([true, false, false]);
  expect(run.violations.map(({ reason }) => reason.includes("`actplane clear OTHER`"))).toEqual([
    false,
    false,
    false,
    false,
    true,
  ]);
  expect(run.violations.at(-1).reason).not.toContain("use a process");
});

test("check says when git tracks a source", async () => {
  const project = await createProject({ policy: 'use "secrets-stay-local"', setup: SETUP });
  expect((await project.actplane(["check"])).output).not.toContain("git tracks");
  await project.shell("git add --force .env");
  expect((await project.actplane(["check"])).output).toContain("git tracks .env, so its content can be read");
  await project.shell("git mv .env settings; ln -s settings .env");
  expect((await project.actplane(["check"])).output).toContain("git tracks settings, so");
});
