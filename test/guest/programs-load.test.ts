import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { readFileSync, rmSync, statSync } from "node:fs";
import { HEADER, USES } from "../../src/compile/layout.ts";
import {
  choosePrograms,
  ensureAttached,
  NEEDS,
  requireHooks,
  VERIFIER_LOG,
} from "../../src/engine/bpf/helper/loader.ts";
import { Pins } from "../../src/engine/bpf/helper/pins.ts";
import { readImage } from "../../src/engine/bpf/identity.ts";
import { BpfObject } from "../../src/system/libbpf.ts";
import { DirectRun, PINS } from "./direct.ts";

const EPERM = 1;
const EVERY_USE = Object.values(USES).reduce((all, bit) => all | bit);
const POLICY = `
  source SECRET = file "files/secret"
  rule leak: block write file "files/public" if SECRET
  rule frozen: block write file "files/frozen*"
  rule gated: block exec "true" unless after exec "make" since write "files/**"
  rule named: block connect endpoint "example.test" "127.0.0.2"
  rule heard: block recv endpoint "127.0.0.3"`;

test("every program whose hook this kernel has is loaded and attached, and each kind of rule holds", async () => {
  using direct = await DirectRun.start(POLICY, { puppet: "python" });
  expect(direct.layer.words[HEADER.uses] & EVERY_USE).toBe(EVERY_USE);
  ensureAttached(PINS, NEEDS.overlays);
  const programs = new BpfObject(readImage().object).programs();
  const expected = programs.filter((program) => !program.optional || program.attachable).map(({ name }) => name);
  expect(PINS.list("programs").sort()).toEqual(expected.sort());
  const hooked = programs.filter(({ name, hook }) => hook && expected.includes(name)).map(({ name }) => name);
  expect(PINS.list("links").sort()).toEqual(hooked.sort());

  await Bun.write(`${direct.root}/files/secret`, "token");
  direct.run.redirectLookups(5353);
  const steps = {
    "import mmap, socket; udp = lambda: socket.socket(type=socket.SOCK_DGRAM)": 0,
    "open('files/frozen', 'w')": EPERM,
    "os.mkdir('files/frozen-folder')": EPERM,
    "os.execv('/bin/true', ['true'])": EPERM,
    "udp().connect(('127.0.0.2', 9))": EPERM,
    "udp().connect(('127.0.0.4', 9))": 0,
    // The first lookup attaches the cgroup programs, which hide that it went to the stub resolver.
    "dns = udp(); dns.connect(('127.0.0.9', 53)); assert dns.getpeername() == ('127.0.0.9', 53)": 0,
    "heard = udp(); heard.connect(('127.0.0.3', 9)); heard.recv(1, socket.MSG_DONTWAIT)": EPERM,
    "mmap.mmap(-1, 4096).close(); public = os.open('files/public', os.O_WRONLY | os.O_CREAT)": 0,
    "os.write(public, open('files/secret', 'rb').read())": EPERM,
  };
  const results = {};
  for (const step of Object.keys(steps)) results[step] = await direct.does(step);
  expect(results).toEqual(steps);
});

test("a hook that the kernel lacks refuses only the policies that need it", () => {
  const program = (name, hook, attachable, optional = false) => ({ name, hook, attachable, optional });
  const programs = [
    program("open", "file_open", true),
    program("truncate", "file_truncate", false, true),
    program("network__connect", "socket_connect", false),
  ];
  expect(choosePrograms(programs, USES.labels).map(({ name }) => name)).toEqual(["open"]);
  expect(() => requireHooks(choosePrograms(programs, USES.network))).toThrow(
    /lacks hooks that this policy needs: socket_connect$/,
  );
});

test("a program that the verifier refuses gives one line, and a log that only root can read", () => {
  // Each `r0 = 0; exit` becomes `r0 = r9; exit`, and r9 is not always set.
  const [good, bad] = ["b4000000000000009500000000000000", "bf900000000000009500000000000000"];
  const image = Buffer.from(Buffer.from(readImage().object).toString("hex").replaceAll(good, bad), "hex");
  const pins = new Pins("refused");
  try {
    expect(() => ensureAttached(pins, 0, image)).toThrow(
      new Error(`the kernel's verifier refused a BPF program (its log is in ${VERIFIER_LOG})`),
    );
    expect(readFileSync(VERIFIER_LOG, "latin1")).toMatch(/processed \d+ insns/);
    expect(statSync(VERIFIER_LOG).mode & 0o777).toBe(0o600);
  } finally {
    pins.remove();
    rmSync(VERIFIER_LOG, { force: true });
  }
});
