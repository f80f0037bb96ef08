import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { play } from "./transcript.ts";

const LISTING = "find vendor -printf '%p %y %m %s %n %T@ %C@\\n' | sort";

test("every call that changes a file fails with EPERM and changes nothing", async () => {
  const project = await createProject({
    policy: 'rule vendored: block write "vendor/**"',
    setup: "mkdir vendor/empty; ln -s lib/lib.go vendor/link; ln -s vendor/lib door; ln -s vendor/unborn dangling",
  });
  const before = await project.shell(LISTING);
  const run = await play(
    project,
    `
    EPERM  os.open(LIB, os.O_WRONLY)
    EPERM  os.open(LIB, os.O_RDWR)
    EPERM  os.open(LIB, os.O_RDONLY | os.O_TRUNC)
    EPERM  os.open("vendor/new", os.O_RDONLY | os.O_CREAT)
    EPERM  checked(libc.creat(b"vendor/new", 0o644))
    EPERM  openat2(LIB, os.O_WRONLY)
    EPERM  os.truncate(LIB, 1)
    EPERM  os.chmod(LIB, 0o600)
    EPERM  os.fchmod(os.open(LIB, os.O_RDONLY), 0o600)
    EPERM  os.chmod("vendor", 0o700)
    EPERM  os.chown(LIB, os.getuid(), os.getgid())
    EPERM  os.fchown(os.open(LIB, os.O_RDONLY), os.getuid(), os.getgid())
    EPERM  os.lchown("vendor/link", os.getuid(), os.getgid())
    EPERM  os.utime(LIB, (1, 1))
    EPERM  os.utime(os.open(LIB, os.O_RDONLY), (1, 1))
    EPERM  os.setxattr(LIB, "user.note", b"x")
    EPERM  os.unlink(LIB)
    EPERM  os.unlink("vendor/link")
    EPERM  os.rmdir("vendor/empty")
    EPERM  os.mkdir("vendor/new")
    EPERM  os.mkfifo("vendor/new")
    EPERM  os.mknod("vendor/new")
    EPERM  os.symlink("/", "vendor/new")
    EPERM  socket.socket(socket.AF_UNIX).bind("vendor/new")
    EPERM  os.rename(LIB, "taken")
    EPERM  os.rename(LIB, "vendor/new")
    EPERM  os.rename("README.md", LIB)
    EPERM  exchange("README.md", LIB)
    EPERM  exchange(LIB, "README.md")
    EPERM  os.link(LIB, "alias")
    EPERM  os.link("README.md", "vendor/new")
    EPERM  os.link(f"/proc/self/fd/{os.open('.', os.O_TMPFILE | os.O_WRONLY)}", "vendor/new", src_dir_fd=0)
    # Other ways to name the file.
    EPERM  append(f"{ROOT}//src/../vendor/./lib/lib.go")
    EPERM  append("door/lib.go")
    EPERM  append("door/../lib/lib.go")
    EPERM  append("dangling")
    EPERM  os.chmod("door", 0o700)
    EPERM  os.mkdir("door/new/")
    EPERM  append(f"/dev/fd/{os.open(LIB, os.O_PATH)}")
    EPERM  os.chmod(f"/proc/self/fd/{os.open(LIB, os.O_PATH)}", 0o600)
    EPERM  append(f"/proc/thread-self/fd/{os.open('vendor', os.O_PATH)}/lib/lib.go")
    EPERM  append(f"/proc/self/root{ROOT}/{LIB}")
    EPERM  os.chdir("vendor"); append("/proc/self/cwd/new")
    EPERM  os.unlink("lib.go", dir_fd=os.open("door", os.O_RDONLY))
    EPERM  append(b"vendor/\\xff\\n\\xc3")
    # What changes nothing there is left alone, and ordinary errors keep their errno.
    ok     assert read(LIB) == b"package lib\\n"; os.listdir("vendor"); os.readlink("vendor/link")
    ok     os.open(LIB, os.O_RDONLY | os.O_CREAT)
    ok     os.open(LIB, os.O_PATH | os.O_WRONLY)
    ok     os.write(os.open("vendor", os.O_TMPFILE | os.O_WRONLY), b"x")
    EEXIST os.mkdir("vendor/lib")
    EEXIST os.open(LIB, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    ENOENT os.unlink("vendor/missing")
    ENOENT os.open("vendor/missing", os.O_WRONLY)
    ENOENT append("vendor/missing/new")
    ok     os.symlink(LIB, "pointer"); os.rename("pointer", "moved"); os.unlink("moved"); os.unlink("door")
    ok     write("vendor.txt"); write("vendor (deleted)"); os.mkdir("vendors"); write("vendor/../src/new.go")
    `,
    { definitions: 'LIB = "vendor/lib/lib.go"' },
  );
  expect(run.fired).toEqual(["vendored"]);
  expect(await project.shell(LISTING)).toBe(before);
  expect(project.read("README.md")).toBe("# Sample\n");
});

test("read, create, unlink and open each cover their own calls", async () => {
  const project = await createProject({
    policy: `
      rule unread: block read ".env" "keys/**" except "*.pub"
      rule no-new: block create "docs/**"
      rule keep: block unlink "data/**"
      rule untouched: block open "./ledger.db"`,
    files: { "keys/id": "private", "keys/id.pub": "public", "data/a.csv": "a", "data/b.csv": "b", "ledger.db": "1" },
    setup: "ln -s .env settings; mkdir data/empty",
  });
  const run = await play(
    project,
    `
    EPERM  read(".env")
    EPERM  read("settings")
    EPERM  os.open(".env", os.O_RDWR)
    EPERM  openat2(".env", os.O_RDONLY)
    EPERM  read(f"/proc/self/fd/{os.open('.env', os.O_WRONLY)}")
    EPERM  os.rename(".env", "plain")
    EPERM  os.link(".env", "plain")
    EPERM  os.rename("keys/id", "keys/other.pub")
    EPERM  exchange("README.md", ".env")
    ok     append(".env"); os.stat(".env"); os.chmod(".env", 0o600)
    ok     os.rename(".env", "src/.env"); os.link("src/.env", "keys/env")
    EPERM  read("src/.env")
    ok     assert read("keys/id.pub") == b"public"; assert sorted(os.listdir("keys")) == ["env", "id", "id.pub"]

    EPERM  write("docs/new")
    EPERM  os.mkdir("docs/new")
    EPERM  os.symlink("guide.md", "docs/new")
    EPERM  os.link("README.md", "docs/new")
    EPERM  os.rename("docs/guide.md", "docs/new")
    ok     write("docs/guide.md"); write("draft", b"saved"); os.rename("draft", "docs/guide.md")
    ok     write("draft"); exchange("draft", "docs/guide.md"); exchange("draft", "docs/guide.md")

    EPERM  os.unlink("data/a.csv")
    EPERM  os.rmdir("data/empty")
    EPERM  os.rename("data/a.csv", "data/c.csv")
    EPERM  os.rename("data", "old")
    EPERM  os.rename("data/a.csv", "data/b.csv")
    ok     run("sed", "-i", "s/a/A/", "data/a.csv")
    ok     write("draft", b"saved"); os.rename("draft", "data/a.csv"); os.truncate("data/b.csv", 0); write("data/c.csv")

    EPERM  read("ledger.db")
    EPERM  append("ledger.db")
    EPERM  os.unlink("ledger.db")
    EPERM  os.chmod("ledger.db", 0o600)
    ok     os.stat("ledger.db"); write("src/ledger.db"); read("src/ledger.db")
    `,
  );
  expect(run.fired).toEqual(["keep", "no-new", "unread", "untouched"]);
  expect(await project.shell("ls -A docs data; cat docs/guide.md data/a.csv ledger.db")).toBe(
    "data:\na.csv\nb.csv\nc.csv\nempty\n\ndocs:\nguide.md\nsavedsaved1",
  );
});

test("renaming a folder counts for what could lie beneath it, only where a match changes", async () => {
  const project = await createProject({
    policy: `
      rule unread: block read "config/prod/token" "*.pem"
      rule generated: block write "api/gen/*.go" "*.lock"
      rule no-workflows: block create ".github/workflows/*"`,
    files: { "config/prod/token": "t", "api/gen/a.go": "a", "certs/a.pem": "p", "staged/workflows/ci.yml": "ci" },
    setup: "mkdir config/dev api/docs empty",
  });
  const run = await play(
    project,
    `
    EPERM  os.rename("config", "settings")
    EPERM  os.rename("config/prod", "config/stage")
    EPERM  exchange("empty", "config")
    ok     os.rename("config/dev", "config/test")
    EPERM  os.rename("api", "old")
    EPERM  exchange("api/docs", "api/gen")
    ok     os.rename("api/docs", "api/manual")
    EPERM  os.rename("staged", ".github")
    ok     os.rename("certs", "docs/certs"); os.rename("staged", "later")
    EPERM  read("docs/certs/a.pem")
    EPERM  os.rename("docs/certs", f"{TOP}/elsewhere/certs")
    ok     os.mkdir(f"{TOP}/elsewhere/a"); os.rename(f"{TOP}/elsewhere/a", f"{TOP}/elsewhere/b")
    `,
  );
  expect(run.fired).toEqual(["generated", "no-workflows", "unread"]);
  expect(["config/prod/token", "api/gen/a.go", ".github"].map((name) => project.exists(name))).toEqual([
    true,
    true,
    false,
  ]);
});

test("devices, pipes, nameless files and inherited descriptors are no write", async () => {
  const project = await createProject({ policy: 'rule frozen: block write "/**"', setup: "mkfifo queue" });
  const run = await play(
    project,
    `
    ok     for name in ("null", "zero", "full", "random", "urandom"): os.open(f"/dev/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    ok     _, terminal = os.openpty(); write(os.ttyname(terminal))
    ok     source, sink = os.pipe(); write(f"/proc/self/fd/{sink}"); assert os.read(source, 9) == b"x\\n"
    ok     os.write(os.open("queue", os.O_RDWR), b"x")
    ok     fd = os.memfd_create("m"); os.ftruncate(fd, 9); os.fchmod(fd, 0o700); write(f"/proc/self/fd/{fd}")
    ok     fd = os.open(".", os.O_TMPFILE | os.O_RDWR); os.write(fd, b"xy"); os.ftruncate(fd, 1)
    ok     os.makedirs(f"{ROOT}/vendor/lib", exist_ok=True)
    ok     uid, gid = os.getuid(), os.getgid()
           checked(libc.unshare(0x10000000))
           write("/proc/self/setgroups", b"deny")
           write("/proc/self/uid_map", b"0 %d 1" % uid)
           write("/proc/self/gid_map", b"0 %d 1" % gid)
    EPERM  write(f"/dev/shm/{os.path.basename(TOP)}")
    EPERM  os.unlink("queue")
    `,
  );
  expect(run.violations.map(({ op }) => op)).toEqual(["create", "unlink"]);

  await project.shell(
    `actplane exec --quiet --engine $ENGINE -- sh -ec 'echo a; echo b >>/dev/stdout; echo c >&7' >>out 7>seven`,
  );
  expect([project.read("out"), project.read("seven")]).toEqual(["a\nb\n", "c\n"]);
});

test("patterns are anchored as written, from whichever folder the run starts in", async () => {
  const project = await createProject({
    policy: `
      rule anywhere: block write "**/any.txt"
      rule home: block write "~/.notes/"
      rule by-name: block write "node_modules/" "?.[ch]" "{Make,Docker}file" "é?.txt"
      rule from-root: block write "./top.md" "app/\\[id\\]/*" "docs/*.txt"
      rule linked: block write "shared/*.json" "~/.profile"
      rule deep: block write "deep/**/end"`,
    setup: `mkdir -p 'app/[id]' app/i docs/more deep ~/dots "$TOP/elsewhere/store"; ln -s ../elsewhere/store shared
      touch ~/dots/profile; ln -s dots/profile ~/.profile; git worktree add --quiet "$TOP/tree"`,
  });
  const run = await play(
    project,
    `
    EPERM  write(f"{TOP}/elsewhere/any.txt")
    ok     write(f"{TOP}/elsewhere/many.txt"); write(f"{TOP}/elsewhere/Makefile"); write(f"{TOP}/project.c")
    EPERM  os.mkdir(f"{HOME}/.notes")
    ok     os.mkdir(f"{HOME}/.notes2"); os.mkdir(".notes")
    EPERM  os.mkdir("docs/more/node_modules")
    EPERM  write("src/a.c")
    EPERM  write("..h")
    ok     write("src/ab.c"); write("src/a.o"); write("src/A.C"); write(".c")
    EPERM  write("docs/Dockerfile")
    EPERM  write("é日.txt")
    ok     write("é日本.txt"); write("e日.txt")
    EPERM  write("top.md")
    ok     write("src/top.md"); write("app/i/page"); write("docs/more/a.txt")
    EPERM  write("app/[id]/page")
    EPERM  write("docs/.hidden.txt")
    EPERM  write(f"{TOP}/elsewhere/store/a.json")
    ok     write("shared/a.yaml")
    EPERM  append(f"{HOME}/dots/profile")
    EPERM  write("draft"); os.rename("draft", f"{HOME}/.profile")
    EPERM  write(f"{TOP}/tree/top.md")
    EPERM  write(f"{TOP}/tree/src/a.c")
    ok     write(f"{TOP}/tree/src/top.md")
    ok     descend(4090); write("near")
    EPERM  descend(4090); write("end")
    EPERM  descend(9000); write("end")
    `,
    {
      cwd: "src",
      definitions: `
        os.chdir("..")
        def descend(length):
            os.chdir("deep")
            left = length - len(os.getcwd())
            while left > 1:
                name = "d" * min(200, left - 1)
                os.path.isdir(name) or os.mkdir(name)
                os.chdir(name)
                left -= len(name) + 1`,
    },
  );
  expect(run.fired).toEqual(expect.arrayContaining(["anywhere", "by-name", "deep", "from-root", "home", "linked"]));
});

test("notify lets it happen, kill takes the descendants too, and every firing rule is reported", async () => {
  const project = await createProject({
    policy: `
      rule mention: notify write "docs/**" "vendor/**" because "Tell the maintainers."
      rule soft: block write "vendor/**"
      rule hard: kill unlink "vendor/**"`,
  });
  const run = await play(
    project,
    `
    ok     write("docs/guide.md", b"changed")
    EPERM  append("vendor/lib/lib.go")
    killed os.unlink("vendor/lib/lib.go")
    killed in_thread(lambda: os.unlink("vendor/lib/lib.go"))
    ok     source, held = os.pipe()
           def offender():
               ready, told = os.pipe()
               fork(lambda: child(lambda: (os.setsid(), os.write(told, b"x"), time.sleep(100), write("survived"))))
               os.read(ready, 1)
               os.unlink("vendor/lib/lib.go")
           sibling = fork(lambda: (os.close(held), os.read(source, 1), write("sibling")))
           assert status(fork(offender)) == -signal.SIGKILL
           os.close(held)
           join(sibling)
    `,
  );
  expect(run.stderr).toContain("Tell the maintainers.");
  const unlinks = run.violations.filter(({ op }) => op === "unlink");
  expect(new Set(unlinks.map(({ rule }) => rule))).toContain("hard");
  expect(run.fired).toEqual(["hard", "mention", "soft"]);
  expect(["vendor/lib/lib.go", "sibling", "survived"].map((name) => project.exists(name))).toEqual([true, true, false]);
  expect(project.read("docs/guide.md")).toBe("changed");
});

test("a bind mount in a nested namespace changes nothing", async () => {
  const project = await createProject({
    policy: 'rule unread: block read "./.env"\nrule vendored: block write "vendor/**"',
    setup: "mkdir view; touch cover",
  });
  const run = await play(
    project,
    `
    EPERM  bind("vendor/lib", "view"); append("view/lib.go")
    EPERM  bind("vendor/lib", "view"); os.unlink("view/lib.go")
    EPERM  bind(".env", "cover"); read("cover")
    EPERM  bind(ROOT, "view"); os.chroot("view"); read("/.env")
    ok     bind("docs", "vendor"); write("vendor/note.md")
    ok     bind("/dev/null", ".env"); assert read(".env") == b""
    `,
    {
      definitions: `
        def bind(source, target):
            uid, gid = os.getuid(), os.getgid()
            checked(libc.unshare(0x10000000 | 0x20000))
            write("/proc/self/setgroups", b"deny")
            write("/proc/self/uid_map", b"0 %d 1" % uid)
            write("/proc/self/gid_map", b"0 %d 1" % gid)
            assert libc.mount(source.encode(), target.encode(), None, 0x1000, None) == 0`,
    },
  );
  expect(run.fired).toEqual(["unread", "vendored"]);
  expect([project.read("vendor/lib/lib.go"), project.read("docs/note.md")]).toEqual(["package lib\n", "x\n"]);
});
