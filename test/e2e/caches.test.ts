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

test("among thousands of paths that share their parts, exactly those that match are denied", async () => {
  const project = await createProject({
    policy: `
      rule generated: block write "heap/**/*.gen"
      rule vendored: block write "heap/**/vendor/**" except "heap/**/*é"
      rule spelled: block write "heap/**/a-long-name-of-many-words"`,
    setup: "mkdir -p heap/{a,gen,vendo}/{a,vendor,vendors,x.ge}/{a,vendo}",
  });
  await play(
    project,
    `
    ok     for _ in range(3000): attempt(pick(FOLDERS), "".join(pick(PARTS) for _ in range(pick((1, 2, 3)))))
    EPERM  write("heap/a/a/a/" + "n" * 250 + "a"); write("heap/a/a/a/" + "n" * 250 + ".gen")
    `,
    {
      definitions: `
        import random
        pick = random.Random(1).choice
        FOLDERS = sorted(folder for folder, _, _ in os.walk("heap"))
        PARTS = ["b", ".gen", "n", ".ge", "é", "vendorx", "a-long-name-of-many-word", "s"]
        def attempt(folder, name):
            path = f"{folder}/{name}"
            matches = name.endswith(".gen") or name == "a-long-name-of-many-words" or ("/vendor/" in path and name[-1] != "é")
            try: write(path); os.unlink(path)
            except PermissionError: assert matches and not os.path.exists(path), path
            else: assert not matches, path`,
    },
  );
});

test("a folder that is moved to and fro while it is written leaves no wrong verdict behind", async () => {
  const project = await createProject({
    policy: 'rule frozen: block write "frozen/**"',
    files: {
      "mover.py": `import os
while os.rename("open", "frozen") or not os.path.exists("stop"): os.rename("frozen", "open")`,
    },
    setup: "mkdir -p open/in",
  });
  // The log folds a flood of denials, so the last attempts are checked by their status.
  await project.steps(`
    cd open/in
    outside '{ /usr/bin/python3 -IS mover.py; : >stopped; } >/dev/null 2>&1 &'
    until [ -e ../../frozen ]; do :; done
    for n in {1..1000}; do { : >name$((n % 50)); } 2>/dev/null || true; done
    : >../../stop; until [ -e ../../stopped ]; do sleep 0.01; done
    for name in name{0..49} last; do if { : >$name; } 2>/dev/null; then exit 1; fi; done
    : >../../beside`);
  expect(await project.shell("find . -name last")).toBe("");
});

test("a familiar program still moves gates and lineage, unless the run has replaced it", async () => {
  const project = await createProject({
    policy: `
      rule tested: block write "./release" unless after exec "check" since write "*.go"
      rule nested: block exec "plain" if lineage-includes exec "env"`,
    setup: standIns("check", "plain"),
  });
  await play(
    project,
    `
    EPERM  run("plain"); run("plain"); write("release")
    ok     for _ in "abc": write("a.go"); run("check"); write("release")
    EPERM  write("a.go"); run("plain"); write("release")
    ok     assert status(start("env", "sh", "-c", "(plain) 2>/dev/null")) == 126; run("plain")
    EPERM  install(f"{TOP}/bin/check"); run("check"); run("check"); write("release")
    `,
  );
});

test("a familiar endpoint says nothing of another port, address or family", async () => {
  const project = await createProject({
    policy: 'rule closed: block connect "127.0.0.1:4001" "127.0.1.1" "[::1]:4002"',
  });
  await play(
    project,
    `
    ok     for _ in "ab": reach("127.0.0.1", 4000); reach("127.0.0.1", 4002); reach("::1", 4001); reach("::ffff:127.0.0.2", 4002)
    EPERM  reach("127.0.0.1", 4001)
    EPERM  reach("0.0.0.0", 4001)
    EPERM  reach("127.0.1.1", 4000)
    EPERM  reach("::1", 4002)
    EPERM  reach("::ffff:127.0.1.1", 4002)
    `,
    {
      definitions: `
        def reach(host, port):
            socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM).connect((host, port))`,
    },
  );
});
