import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { existsSync, statSync } from "node:fs";
import { askInstead, DirectRun } from "./direct.ts";

const EPERM = 1;
const POLICY = `
  rule files: notify write file "files/asked*"
  rule frozen: block write file "files/asked-frozen"
  rule command: notify exec "touch"
  rule peer: notify connect endpoint "127.0.0.2"
  rule gated: block exec "id" unless after exec "false" exits 0`;

const PRELUDE = `
import socket, time
def run(*argv, **environment):
    if not (pid := os.fork()):
        try: os.execve(argv[0], argv, environment)
        except OSError as error: os._exit(100 + error.errno)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
os.chdir('files')`;

test("an operation waits for the supervisor's answer, is asked about once, and does as that says", async () => {
  using direct = await DirectRun.start(POLICY, { puppet: "python", amend: askInstead });
  const files = `${direct.root}/files`;
  await direct.does(`exec(${JSON.stringify(PRELUDE)})`);
  /** Returns the errno and the questions. The supervisor's lookup in the folder would hang if that were locked. */
  const attempt = async (code, allowed, delayMs = 0) => {
    const questions = [];
    direct.handlers.onQuestion = async (question) => {
      questions.push(question);
      await Bun.sleep(delayMs);
      expect(existsSync(`${files}/${crypto.randomUUID()}`)).toBe(false);
      return allowed;
    };
    return [await direct.does(code), ...questions];
  };
  const about = (op, target, more = {}) =>
    expect.objectContaining({ asks: expect.arrayContaining([expect.objectContaining({ op, target })]), ...more });

  await direct.does("open('plain', 'w').close()");
  const renamed = { path: `${files}/plain`, inode: String(statSync(`${files}/plain`).ino) };
  for (const [code, question, made] of [
    ["os.mkdir('asked-folder')", about("create", `${files}/asked-folder`), "asked-folder"],
    ["open('asked-new', 'x').close()", about("create", `${files}/asked-new`), "asked-new"],
    ["os.link('plain', 'asked-link')", about("create", `${files}/asked-link`), "asked-link"],
    ["os.rename('plain', 'asked-moved')", about("create", `${files}/asked-moved`, { renamed }), "asked-moved"],
  ]) {
    expect([await attempt(code, false), existsSync(`${files}/${made}`)]).toEqual([[EPERM, question], false]);
    expect([await attempt(code, true, 50), existsSync(`${files}/${made}`)]).toEqual([[0, question], true]);
  }
  const rewrite = "file = open('asked-new', 'w'); file.write('x'); file.close()";
  expect(await attempt(rewrite, false)).toEqual([EPERM, about("write", `${files}/asked-new`)]);
  // For longer than a hook waits before it restarts the call.
  expect(await attempt(rewrite, true, 1500)).toEqual([0, about("write", `${files}/asked-new`)]);
  expect(await attempt("os.mkdir('asked-frozen')", true)).toEqual([EPERM]);

  const long = "v".repeat(10_000);
  const command = { program: "/usr/bin/touch", environment: [`LONG=${long}`, "B="], cwd: files };
  const touch = (status) => `assert run('/usr/bin/touch', '-r', '.', 'touched', LONG='v' * 10000, B='') == ${status}`;
  const touching = about("exec", "/usr/bin/touch\0-r\0.\0touched", { command });
  expect([await attempt(touch(100 + EPERM), false), existsSync(`${files}/touched`)]).toEqual([[0, touching], false]);
  expect([await attempt(touch(0), true), existsSync(`${files}/touched`)]).toEqual([[0, touching], true]);

  const dialling = { cookie: expect.stringMatching(/^[1-9]\d*$/), blocking: true };
  const peer = { address: "00000000000000000000ffff7f000002", port: 9, isolated: false, dialling };
  const [connect, dialled] = ["socket.socket().connect(('127.0.0.2', 9))", about("connect", "127.0.0.2:9", { peer })];
  expect(await attempt(connect, false)).toEqual([EPERM, dialled]);
  expect(await attempt(connect, true)).toEqual([111, dialled]);

  // The open that follows a command's end waits for the answer about it.
  const ended = about("exec", "/bin/false\0x", { status: 1 });
  expect(await attempt("run('/bin/false', 'x'); open('touched').close()", false, 50)).toEqual([0, ended]);
  expect(direct.events.map(([, { firings }]) => firings.filter(({ denies }) => denies).length)).toEqual([1]);
});
