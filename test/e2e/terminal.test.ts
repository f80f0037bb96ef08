import { expect, test } from "bun:test";
import { readStat } from "../../src/system/proc.ts";
import { createProject } from "../support/project.ts";
import { TerminalSession } from "../support/terminal.ts";

const policy = 'rule dependencies: block write file "go.mod" unless approved';

/** Stands in for an agent's interface: it names each signal that it gets, and obeys a few words. */
const tui = `#!/usr/bin/python3 -IS
import os, signal, sys, termios, time, tty
def say(*words): os.write(1, (" ".join(map(str, words)) + "\\n").encode())
counts = {}
def note(number, _):
    name = signal.Signals(number).name
    counts[name] = counts.get(name, 0) + 1
    if name == "SIGHUP":
        open("hung-up", "w").close()
        os._exit(0)
    say(name, counts[name], *(os.get_terminal_size(0) if name == "SIGWINCH" else []))
for each in (signal.SIGINT, signal.SIGWINCH, signal.SIGHUP): signal.signal(each, note)
say("ready", os.getpid())
while True:
    try: word = os.read(0, 100).strip()
    except OSError: word = b""
    if not word: time.sleep(0.02)
    elif word == b"self": os.kill(os.getpid(), signal.SIGSTOP); say("resumed")
    elif word == b"group": os.kill(0, signal.SIGTSTP); say("resumed")
    elif word == b"count": say("interrupts", counts["SIGINT"])
    elif word == b"edit":
        try: open("go.mod", "w").close(); say("written")
        except PermissionError: say("refused")
    elif word == b"raw":
        modes = termios.tcgetattr(0); tty.setraw(0); say("listening")
        key = os.read(0, 1); termios.tcsetattr(0, termios.TCSANOW, modes); say("key", key.hex())
    elif word == b"quit": sys.exit(7)
`;

const EXEC = "actplane exec --quiet --engine $ENGINE --";
const [CTRL_C, CTRL_Z] = ["\x03", "\x1a"];

async function openShell() {
  const project = await createProject({ policy, programs: { tui } });
  const shell = new TerminalSession(project, ["bash", "--norc", "--noediting", "-i"]);
  await shell.type("", "prompt> ");
  return { project, shell };
}

test.each([
  ["as a job of its own", `${EXEC} tui`, "status 7"],
  ["at the head of a pipeline", `${EXEC} tui | (trap '' INT; cat)`, "status 0"],
  ["in a script", `bash -c 'trap : INT; ${EXEC} tui; exit $?'`, "status 7"],
])("keys, resizing and job control reach the command once, %s", async (_, line, status) => {
  const { shell } = await openShell();
  await shell.type(`${line}\n`, "ready");
  await shell.type(CTRL_C, "SIGINT 1");
  shell.terminal.resize(120, 40);
  await shell.type("", "SIGWINCH 1 120 40");
  await shell.type("raw\n", "listening");
  await shell.type(CTRL_C, "key 03");
  for (const keys of [CTRL_Z, "group\n"]) {
    await shell.type(keys, "Stopped", "prompt> ");
    await shell.type("fg\nedit\n", "refused");
  }
  await shell.type("count\n", "interrupts 1");
  await shell.type("quit\n", "prompt> ");
  await shell.type('echo status "$?"\n', status);
  expect(shell.screen).not.toContain("SIGINT 2");
});

test("a command that stops only itself is a stopped job, whose run still takes an approval", async () => {
  const { project, shell } = await openShell();
  await shell.type(`${EXEC} tui\n`, "ready");
  await shell.typeAndSee("edit\n", "\x1b[31mactplane:", "actplane approve dependencies", "refused");
  await shell.type("self\n", "Stopped", "prompt> ");
  await shell.type("actplane approve dependencies\n", "approved dependencies", "prompt> ");
  await shell.type("until jobs | grep Stopped; do sleep 0.1; done; fg\n", "resumed");
  await shell.type("edit\n", "written");
  expect(project.exists("go.mod")).toBe(true);

  shell.terminal.close();
  while (!project.exists("hung-up") || (await project.shell("actplane ps --json")).trim() !== "[]") await Bun.sleep(20);
});

test("a background job gets the terminal with fg, and the modes that a command sets stay set", async () => {
  const { shell } = await openShell();
  await shell.type(`${EXEC} tui &\n`, "ready");
  await shell.type("until jobs | grep Stopped; do sleep 0.1; done; fg\nedit\n", "refused");
  await shell.type("quit\n", "prompt> ");
  await shell.type(`${EXEC} stty intr ^G; stty\n`, "intr = ^G");
  await shell.type(`sh -c '${EXEC} grep SigIgn /proc/self/status & wait'\n`, "SigIgn:\t0000000000000006");
  await shell.type(`echo piped | ${EXEC} tr a-z A-Z\n`, "PIPED");
});

test("as a session's leader it passes on Ctrl-C and the hang-up, ignores Ctrl-Z, and obeys NO_COLOR", async () => {
  const project = await createProject({ policy, programs: { tui } });
  const session = new TerminalSession(project, ["bash", "-c", `exec ${EXEC} tui`], { NO_COLOR: "1" });
  await session.type("", "ready");
  await session.type(CTRL_C, "SIGINT 1");
  await session.type(CTRL_Z);
  await session.typeAndSee("edit\n", "actplane: blocked creating go.mod", "refused");
  // Stopped from elsewhere, it is continued through the launcher, or by itself.
  const command = Number(/ready (\d+)/.exec(session.screen)?.[1]);
  for (const continued of [session.child.pid, command]) {
    process.kill(command, "SIGSTOP");
    while (readStat(session.child.pid)?.state !== "T") await Bun.sleep(10);
    process.kill(continued, "SIGCONT");
    await session.type("edit\n", "refused");
  }
  expect(session.screen).not.toContain("\x1b");
  session.terminal.close();
  expect(await session.child.exited).toBe(0);
  expect(project.exists("hung-up")).toBe(true);
});
