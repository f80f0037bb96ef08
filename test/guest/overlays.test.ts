import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { DirectRun } from "./direct.ts";

const EPERM = 1;
const POLICY = `
  source SECRET = file "files/lower/secret"
  rule sealed: block read file "files/lower/sealed"
  rule frozen: block write file "files/upper/frozen/**" "files/precious/**" "files/lower/**"
  rule leak: block write file "files/upper/public" if SECRET
  rule gated: block write file "files/shipped" unless after exec "true" exits 0 since write "files/upper/*.go"`;

const FILES = ["lower/plain", "lower/secret", "lower/sealed", "upper/frozen/kept", "precious/work/kept"];

const PRELUDE = `
import mmap, shutil
os.chdir('files')
for folder in 'work', 'merged', 'spare', 'second': os.mkdir(folder)
def checked(result):
    if result < 0: raise OSError(ctypes.get_errno(), '')
checked(libc.unshare(0x20000))
def mount(options, point): checked(libc.mount(b'none', point.encode(), b'overlay', 0, options.encode()))
def write(name, text='x'):
    with open(name, 'w') as file: file.write(text)
def child(work):
    if not (pid := os.fork()):
        try: work()
        except OSError as error: os._exit(error.errno)
        os._exit(0)
    if code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]): raise OSError(code, '')
def passes(program='/bin/true'): child(lambda: os.execv(program, ['true']))`;

test("a run may mount an overlay, and the rules hold for the files behind it", async () => {
  using direct = await DirectRun.start(POLICY, { puppet: "python" });
  const path = (name) => `${direct.root}/files/${name}`;
  for (const name of FILES) {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), name, { mode: 0o644 });
  }
  const steps = {
    [`exec(${JSON.stringify(PRELUDE)})`]: 0,
    "mount('lowerdir=lower,upperdir=upper,workdir=work', 'merged')": 0,
    "write('merged/new', open('merged/plain').read()); write('merged/plain'); os.mkdir('merged/folder')": 0,
    "os.rename('merged/new', 'merged/folder/new'); os.unlink('merged/plain'); os.symlink('x', 'merged/link')": 0,
    "open('merged/sealed')": EPERM,
    "os.rename('merged/sealed', 'merged/unsealed')": EPERM,
    "write('merged/frozen/kept')": EPERM,
    "write('merged/frozen/new')": EPERM,
    "os.mkdir('merged/frozen/new')": EPERM,
    "os.unlink('merged/frozen/kept')": EPERM,
    "os.chmod('merged/frozen/kept', 0o600)": EPERM,
    "os.rename('merged/frozen', 'merged/thawed')": EPERM,
    "child(lambda: write('merged/public', open('merged/secret').read()))": EPERM,
    "child(lambda: write('merged/copy', open('merged/secret').read())); write('merged/public')": 0,
    "child(lambda: write('upper/public', open('upper/copy').read()))": EPERM,
    "file = open('merged/a.go', 'w+b', 0); passes(); write('shipped')": 0,
    "file.write(b'x'); write('shipped')": EPERM,
    "view = mmap.mmap(file.fileno(), 0); passes(); view[0] = 1; write('shipped')": EPERM,
    "view.close(); file.close(); shutil.copy('/bin/true', 'merged/true'); passes('merged/true'); write('shipped')":
      EPERM,
    "passes('upper/true'); write('shipped')": EPERM,
    "passes(); write('shipped')": 0,
    // The kernel cannot empty this work folder, and so mounts the overlay read-only.
    "mount('lowerdir=lower,upperdir=spare,workdir=precious', 'second')": 0,
  };
  const results = {};
  for (const step of Object.keys(steps)) results[step] = await direct.does(step);
  expect(results).toEqual(steps);
  expect(FILES.map((name) => readFileSync(path(name), "utf8"))).toEqual(FILES);
  expect([readdirSync(path("upper/frozen")), statSync(path("upper/frozen/kept")).mode & 0o777]).toEqual([
    ["kept"],
    0o644,
  ]);
  expect([readFileSync(path("upper/folder/new"), "utf8"), existsSync(path("upper/unsealed"))]).toEqual([
    "lower/plain",
    false,
  ]);
});
