import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { DirectRun } from "./direct.ts";

const EPERM = 1;
const POLICY = `
  source SECRET = file "files/secret"
  rule leak: block write file "files/public/**" if SECRET
  rule gated: block write file "files/shipped" unless after exec "true" exits 0 since write "files/src/**"`;

const PRELUDE = `
import mmap
os.chdir('files')
for folder in 'src', 'public', 'drafts', 'notes': os.mkdir(folder)
def mapped(name):
    with open(name, 'w+b') as file:
        file.write(b'.' * 5); file.flush()
        return mmap.mmap(file.fileno(), 0)
def passes(): os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)
def ship(): open('shipped', 'w').close()
def secret(): return open('secret', 'rb').read()
def child(work):
    if not (pid := os.fork()):
        try: work()
        except OSError as error: os._exit(error.errno)
        os._exit(0)
    if code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]): raise OSError(code, '')
def renamed_by_another(old, new):
    """A process that was forked before the label came."""
    source, sink = os.pipe()
    if not (pid := os.fork()):
        os.close(sink); os.read(source, 1)
        try: os.rename(old, new)
        except OSError as error: os._exit(error.errno)
        os._exit(0)
    view = mapped(old); secret(); os.close(sink)
    raise OSError(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), '')`;

test("a shared mapping is judged by the name that a rename gives its file", async () => {
  using direct = await DirectRun.start(POLICY, { puppet: "python" });
  await Bun.write(`${direct.root}/files/secret`, "token");
  const steps = {
    [`exec(${JSON.stringify(PRELUDE)})`]: 0,
    "view = mapped('a'); os.rename('a', 'src/a'); passes(); view[0] = 1; ship()": EPERM,
    "view.close(); passes(); ship()": 0,
    "view = mapped('drafts/b'); os.rename('drafts', 'src/drafts'); passes(); view[0] = 1; ship()": EPERM,
    "view.close(); view = mapped('c'); os.rename('c', 'd'); os.rename('src/a', 'src/e'); passes(); ship()": 0,
    "view.close(); child(lambda: (view := mapped('f'), os.rename('f', 'public/f'), view.write(secret())))": EPERM,
    "child(lambda: (view := mapped('notes/g'), os.rename('notes', 'public/notes'), view.write(secret())))": EPERM,
    "child(lambda: (view := mapped('h'), os.rename('h', 'i'), view.write(secret())))": 0,
    "child(lambda: (mapped('j').close(), os.rename('j', 'public/j'), secret()))": 0,
    "child(lambda: renamed_by_another('k', 'public/k'))": EPERM,
  };
  const results = {};
  for (const step of Object.keys(steps)) results[step] = await direct.does(step);
  expect(results).toEqual(steps);
  const read = (name) => readFileSync(`${direct.root}/files/${name}`, "utf8");
  expect(["public/f", "public/notes/g", "i", "k"].map(read)).toEqual([".....", ".....", "token", "....."]);
});
