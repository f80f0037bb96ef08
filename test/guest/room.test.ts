import "./only-in-guest.ts";
/** What happens when the kernel engine has no room, and that a run gives its room back. */

import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, rmdirSync, writeFileSync } from "node:fs";
import { KEY, MAX } from "../../src/engine/bpf/abi.ts";
import { Slot } from "../../src/engine/bpf/helper/slots.ts";
import { REQUEST, REQUEST_PRCTL } from "../../src/engine/engine.ts";
import { ERRNO, Memory, syscall } from "../../src/system/libc.ts";
import { NR } from "../../src/system/syscalls.ts";
import { layerOf } from "../bpf/tables.ts";
import { askInstead, DirectRun, PINS } from "./direct.ts";

const { EPERM, EAGAIN, ECONNREFUSED } = ERRNO;
const [UPDATE_BATCH, DELETE_BATCH] = [26, 27];
const KILLED = 137;

const POLICY = `source SECRET = file ".env"
block write "public" if SECRET
block write "gated" unless after exec "true" exits 0 since write "edited"
block write "inherited" if lineage-includes exec "env"
block unlink "kept"
block create "/var/tmp/fresh"`;

/** `run` and `child` raise the status of what they start, as an errno. */
const PRELUDE = `
import mmap, socket
def ended(pid):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status: raise OSError(status if status > 0 else 128 - status, "")
def run(*argv): ended(os.posix_spawn(argv[0], argv, {}))
def child(work):
    if pid := os.fork(): return ended(pid)
    try: work()
    except OSError as error: os._exit(error.errno)
    os._exit(0)
def write(path): open(path, "w").write("x")`;

async function start() {
  const direct = await DirectRun.start(POLICY, { puppet: "python" });
  for (const name of [".env", "edited", "kept"]) writeFileSync(`${direct.root}/${name}`, "text");
  writeFileSync(`${direct.root}/script`, "#!/bin/sh\n: >ran\n", { mode: 0o755 });
  expect(await direct.does(`exec(${JSON.stringify(PRELUDE)})`)).toBe(0);
  return direct;
}

/** Takes all of a hash's room, with keys that belong to no run, until the result is disposed of. */
function fill(name) {
  const map = PINS.map(name);
  const stride = map.keyBytes / 4;
  const keys = new Memory(map.capacity * map.keyBytes);
  for (let at = 0; at < map.capacity; at++) keys.u32[at * stride] = ~at;
  const values = new Memory(map.capacity * map.valueBytes);
  const batch = (command, count) => {
    const attribute = new Memory(56);
    attribute.set64(16, keys.address);
    attribute.set64(24, values.address);
    attribute.u32.set([count, map.fd], 8);
    syscall(NR.bpf, command, attribute.address, attribute.size);
    return attribute.u32[8];
  };
  const added = batch(UPDATE_BATCH, map.capacity);
  expect(() => map.set(Buffer.alloc(map.keyBytes, 0x7f), 0)).toThrow("too long");
  return { [Symbol.dispose]: () => expect(batch(DELETE_BATCH, added)).toBe(added) };
}

/** For each hash that hooks fill: Python that needs it, its errno, and the reports that the user gets. */
const HOOKED = {
  labels: ['open(".env")', EPERM, ["fault"]],
  marks: ['run("/usr/bin/env", "/usr/bin/touch", "inherited")', KILLED, ["fault"]],
  processes: ["child(lambda: mmap.mmap(-1, 1))", EPERM, ["fault"]],
  jobs: ['run("/bin/true"); write("gated")', KILLED, ["fault"]],
  execs: ['run("./script")', EPERM, ["fault"]],
  channels: ['ends = os.pipe(); os.write(ends[1], b"x"); child(lambda: os.read(ends[0], 1))', EPERM, ["fault"]],
  mappings: ['mmap.mmap(os.open("edited", os.O_RDWR), 1)', EPERM, ["fault"]],
  pending_creates: ['write("/var/tmp/fresh")', EPERM, ["fault"]],
  requests: [
    `libc.prctl(${REQUEST_PRCTL}, ${REQUEST.open}, 0, 0, 0); raise OSError(ctypes.get_errno(), "")`,
    EAGAIN,
    [],
  ],
  // These only explain or hasten a verdict, which stays as it was.
  trails: ['open(".env"); write("public")', EPERM, ["rules"]],
  notes: ['run("/bin/true"); write("gated"); write("edited"); write("gated")', EPERM, ["rules"]],
  saved_verdicts: ['os.unlink("kept")', EPERM, ["rules"]],
};

/** The same for those that the helper fills, where the change is refused. */
const REFUSED = {
  layers: ({ run }) => run.domains.impose(layerOf(2, 'block write "a"')),
  names: ({ run }) => run.names.learn("a.test", ["0".repeat(32)]),
};

test.each(Object.entries(HOOKED))("with `%s` full, nothing gets past a rule", async (name, [python, errno, kinds]) => {
  using direct = await start();
  {
    using _full = fill(name);
    expect(await direct.does(python)).toBe(errno);
  }
  direct.drain();
  expect([...new Set(direct.events.map(([, report]) => report.kind))]).toEqual(kinds);
  const made = ["inherited", "ran", "public"].filter((file) => existsSync(`${direct.root}/${file}`));
  expect([made, readdirSync("/var/tmp").includes("fresh"), existsSync(`${direct.root}/kept`)]).toEqual([
    [],
    false,
    true,
  ]);
  expect(await direct.does('write("ordinary")')).toBe(0);
});

test("with `answers` full a call waits for room, and with `relayed` full it is denied", async () => {
  using direct = await DirectRun.start('notify connect "127.0.0.2"', { puppet: "python", amend: askInstead });
  const connect = "import socket; socket.socket().connect(('127.0.0.2', 9))";
  let isFull = true;
  direct.handlers.onQuestion = () => !isFull;
  let waiting: Promise<number>;
  {
    using _full = fill("answers");
    waiting = direct.does(connect);
    await Bun.sleep(500);
  }
  isFull = false;
  expect(await waiting).toBe(ECONNREFUSED);

  direct.handlers.onQuestion = () => ({ relayPort: 1024 });
  using _full = fill("relayed");
  expect(await direct.does(connect)).toBe(EPERM);
  direct.drain();
  expect(direct.events.map(([, report]) => report.kind)).toEqual(["fault"]);
});

test("a layer, a name or a run that does not fit is refused, and no hash is left untried", async () => {
  using direct = await start();
  for (const [name, change] of Object.entries(REFUSED)) {
    using _full = fill(name);
    expect(() => change(direct)).toThrow(/no room|too long/);
  }
  const hashes = PINS.list("maps").filter((name) => PINS.map(name).isHash);
  expect(hashes.sort()).toEqual([...Object.keys({ ...HOOKED, ...REFUSED }), "answers", "relayed"].sort());

  const pages = new Uint32Array(PINS.map("pages").values);
  const before = pages.slice();
  pages.fill(MAX.runs);
  expect(() => REFUSED.layers(direct)).toThrow("no room for more tables");
  pages.set(before);

  const slots = Array.from({ length: MAX.runs }, (_, slot) => PINS.path("runs", slot));
  const free = slots.filter((folder) => !existsSync(folder));
  for (const folder of free) mkdirSync(folder);
  expect(() => Slot.take(PINS, 0)).toThrow("runs at once");
  for (const folder of free) rmdirSync(folder);
  expect(await direct.does('os.unlink("kept")')).toBe(EPERM);
});

test("past its quota of labels or with no scratch free, a run is denied and told, and then goes on", async () => {
  using direct = await start();
  const entries = direct.run.state.counter("entries");
  Atomics.add(entries, 0, MAX.runEntries);
  expect(await direct.does('open(".env")')).toBe(EPERM);
  Atomics.sub(entries, 0, MAX.runEntries);

  const scratches = PINS.map("scratches");
  const setBusy = (busy) => Array.from({ length: scratches.capacity }, (_, slot) => scratches.set(slot, busy));
  setBusy(1);
  const errno = await direct.does('write("ordinary")').finally(() => setBusy(0));
  direct.drain();
  expect([errno, ...direct.events.map(([, report]) => report.cause)]).toEqual([
    EPERM,
    expect.stringContaining("no room"),
    expect.stringContaining("at once"),
  ]);
  expect(await direct.does('open(".env"); write("ordinary")')).toBe(0);
  expect(await direct.does('write("public")')).toBe(EPERM);
});

test("a full ring counts what it drops, and every operation is still denied", async () => {
  using direct = await start();
  const attempts = 40_000;
  const seize = `libc.ptrace(0x4206, ${process.pid}, 0, 0)`;
  direct.draining = false;
  expect(await direct.does(`assert all(${seize} == -1 for _ in range(${attempts}))`)).toBe(0);
  let kept = 0;
  while (direct.run.ring.take()) kept++;
  const [[, lost]] = direct.run.takeEvents();
  expect(lost).toBeGreaterThan(0);
  expect(kept + lost).toBe(attempts);
});

test("a run that is ten times longer holds no more of the kernel's memory", async () => {
  using direct = await start();
  const { state } = direct.run;
  const round = `
def work(n):
    open(".env").read()
    write(f"files/{n}"); os.chmod(f"files/{n}", 0o755); os.symlink(f"{n}", f"files/{n}.new")
    os.rename(f"files/{n}.new", f"files/{n}.link"); os.symlink(f"{n}", f"files/{n}.other")
    os.mkdir(f"files/{n}.a"); os.rename(f"files/{n}.a", f"files/{n}.b"); os.rmdir(f"files/{n}.b")
    mmap.mmap(os.open("edited", os.O_RDWR), 1)
    ends = os.pipe(); os.write(ends[1], b"x"); os.read(ends[0], 1)
    run("/usr/bin/env", "/bin/true"); run("./script")
    for suffix in ("", ".link", ".other"): os.unlink(f"files/{n}{suffix}")
    write("public")
def rounds(numbers):
    for n in numbers:
        try: child(lambda: work(n))
        except PermissionError: continue
        raise OSError(1000, "")`;
  const held = () =>
    state.hashes().map((name) => {
      const own = PINS.map(name).entries();
      return [name, own.reduce((count, [key]) => count + (KEY.get(key, 0, "run") === state.id), 0)];
    });
  expect(await direct.does(`exec(${JSON.stringify(round)}); rounds(range(3))`)).toBe(0);
  const short = held();
  expect(await direct.does("rounds(range(3, 30))")).toBe(0);
  expect([held(), Array.from(PINS.map("mappings").entries())]).toEqual([short, []]);
  direct.drain();
  expect(direct.events.map(([, report]) => report.kind)).toEqual(Array(30).fill("rules"));
});
