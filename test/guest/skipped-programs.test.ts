import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { Pins } from "../../src/engine/bpf/helper/pins.ts";
import { DirectRun } from "./direct.ts";

const EPERM = 1;
/** The kernel skips each of these while another task is preempted inside it. */
const SKIPPED = ["process_fork", "process_exit", "labels__splice_first", "labels__splice_second"];
const POLICY = `
  source SECRET = file "files/secret"
  rule leak: block write file "files/public" if SECRET
  rule gated: block write file "files/shipped" unless after exec "true" exits 0`;

const PRELUDE = `
os.chdir('files')
def child(work):
    if not (pid := os.fork()):
        try: work()
        except OSError as error: os._exit(error.errno)
        os._exit(0)
    if code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]): raise OSError(code, '')
def publish(): open('public', 'w').close()
def spliced():
    (first, into_first), (second, into_second) = os.pipe(), os.pipe()
    child(lambda: os.write(into_first, open('secret', 'rb').read()))
    child(lambda: os.splice(first, into_second, 99))
    os.read(second, 99)`;

test("labels follow a fork and a splice, and an exit opens its gate, though the kernel skips a program", async () => {
  // The loader leaves out a program whose name is pinned already.
  const pins = new Pins("skipping");
  pins.create();
  for (const name of SKIPPED) symlinkSync(pins.path("maps", "runs"), pins.path("programs", name));
  try {
    using direct = await DirectRun.start(POLICY, { puppet: "python", pins });
    await Bun.write(`${direct.root}/files/secret`, "token");
    const steps = {
      [`exec(${JSON.stringify(PRELUDE)})`]: 0,
      "child(lambda: (open('secret').read(), child(publish)))": EPERM,
      "child(lambda: (spliced(), publish()))": EPERM,
      "child(publish)": 0,
      "open('shipped', 'w')": EPERM,
      "child(lambda: os.execv('/bin/true', ['true'])); open('shipped', 'w')": 0,
    };
    const results = {};
    for (const step of Object.keys(steps)) results[step] = await direct.does(step);
    expect(results).toEqual(steps);
  } finally {
    pins.remove();
  }
});
