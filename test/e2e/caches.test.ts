/** An engine remembers files and folders that met no rule. Nothing that it remembers may outlast its truth. */

import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { play, standIns } from "./transcript.ts";

test("a name is judged for itself and for its operation, however familiar its neighbours are", async () => {
  const project = await createProject({
    policy: `
      rule generated: block write "*.gen"
      rule keys: block read "*.key"
      rule logs: block unlink "*.log"
      rule locks: block create "*.lock"
      rule stale: block write "./release" unless after write "./stamp" since write "*.go"`,
    setup: "mkdir a; touch a/{old.gen,old.key,old.log,old.lock}",
  });
  await play(
    project,
    `
    ok     write("stamp"); [everything(f"a/{n}.{kind}") for n in (1, 2) for kind in ("txt", "genx", "ke")]; write("release")
    EPERM  write("a/new.gen")
    EPERM  append("a/old.gen")
    EPERM  os.chmod("a/old.gen", 0o600)
    EPERM  os.truncate("a/old.gen", 0)
    EPERM  os.mkdir("a/folder.gen")
    EPERM  write("a/3.txt"); os.rename("a/3.txt", "a/3.gen")
    EPERM  os.link("a/3.txt", "a/3.gen")
    ok     read("a/old.gen"); write("a/new.key"); append("a/old.key"); write("a/1.log"); write("a/2.log"); append("a/old.lock")
    EPERM  read("a/new.key")
    EPERM  os.unlink("a/2.log")
    EPERM  write("a/new.lock")
    ok     os.rename("a/3.txt", "a/3.key"); os.link("a/1.log", "a/linked.txt"); os.replace("a/linked.txt", "a/old.lock")
    EPERM  os.rename("a/3.key", "a/3.txt")
    EPERM  os.rename("a/2.log", "a/moved.txt")
    EPERM  write("a/4.txt"); os.rename("a/4.txt", "a/4.lock")
    EPERM  write("release"); write("a/1.go"); write("release")
    EPERM  write("stamp"); write("release"); write("a/2.go"); write("release")
    `,
    {
      definitions: `
        def everything(path):
            write(path); read(path); append(path); os.chmod(path, 0o600); os.truncate(path, 0)
            os.link(path, path + "~"); os.unlink(path); os.rename(path + "~", path); os.unlink(path)
            os.mkdir(path); os.rmdir(path)`,
    },
  );
});

test("a familiar program is judged by each new name, argument and folder, and fails with EPERM", async () => {
  const project = await createProject({
    policy: `
      rule named: block exec "alias"
      rule placed: block exec "tools/**"
      rule worded: block exec "publish" "prod"
      rule housed: block exec "post" in "docs/**"`,
    setup: `${standIns("publish", "post", "plain")}; ln -s plain ../bin/alias; mkdir kit; cp ../bin/plain kit`,
  });
  await play(
    project,
    `
    ok     for _ in "ab": run("plain"); run("publish", "test"); run("post"); run(f"{ROOT}/kit/plain")
    EPERM  run("alias")
    EPERM  run("publish", "prod")
    EPERM  os.chdir("docs"); run("post")
    EPERM  os.rename("kit", "tools"); os.symlink("tools", "kit"); run(f"{ROOT}/kit/plain")
    `,
  );
});

test("a familiar folder is judged anew when anyone moves it, or the rules change", async () => {
  const deep = "1/2/3/4/5/6/7/8/9/10/11/12";
  const project = await createProject({
    policy: 'rule frozen: block write "frozen/**"\nrule watched: notify create "watched/**/*.md"',
    setup: `mkdir -p open/${deep} other`,
  });
  const run = await project.steps(`
    warm() { : >$1/a$((++n)); : >$1/b$n; : >$1/same; : >$1/same; }
    warm open; warm open/${deep}; warm other
    outside 'mv open frozen; mkdir open'
    denied ': >frozen/new'; denied ': >frozen/same'; denied ': >frozen/${deep}/new'; denied ': >frozen/${deep}/same'
    warm open
    outside 'mv frozen/1 open; mv other frozen/1'
    warm open/${deep}; denied ': >frozen/1/new'; denied ': >frozen/1/same'
    mv open watched; : >watched/${deep}/new.md
    warm docs
    actplane rule add 'rule late: block write "docs/**"'
    denied ': >docs/new'; denied ': >docs/same'`);
  expect(run.fired).toEqual(["frozen", "late", "watched"]);
  expect(await project.shell("find . -name new")).toBe("");
});
