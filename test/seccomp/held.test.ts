/** What a process already holds when it comes under a rule, and whom an unconnected socket hears. */

import { expect, test } from "bun:test";
import { HEARING, SENDER_RULES, STRANGERS } from "../e2e/strangers.ts";
import { play, standIns } from "../e2e/transcript.ts";
import { openLab } from "../names/lab.ts";
import { listenOnLoopback } from "../support/listener.ts";
import { BINARY } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const SECRETS = 'source SECRET = file ".env"\nrule private: block exec "publish" if SECRET\n';
const EXEC = `${BINARY} exec --quiet --engine seccomp`;

test("a source that is open before its layer applies brings its label", async () => {
  const project = await createProject({ policy: SECRETS, setup: standIns("publish", "post") });
  await project.shell(`
    ${EXEC} -- bash -ec 'if publish; then exit 1; fi' <.env
    ${EXEC} -- bash -ec 'if publish; then exit 1; fi' 7<>.env
    ${EXEC} -- publish <README.md 7>>.env`);
  const notes = `'source NOTES = file "docs/**" rule quiet: block exec "post" if NOTES'`;
  const run = await project.steps(`
    denied $'actplane exec --rule ${notes.replaceAll("'", "\\'")} -- post <docs/guide.md'
    actplane exec --rule ${notes} -- post <README.md
    exec 7<docs/guide.md
    actplane rule add ${notes}
    denied post`);
  expect(run.fired).toEqual(["quiet"]);
});

test("a new rule stops a connection that is already open, or is refused", async () => {
  const [first, second, third] = [await listenOnLoopback(), await listenOnLoopback(), await listenOnLoopback()];
  const project = await createProject({ policy: SECRETS });
  const block = (name, { port }) => `'rule ${name}: block connect "*:${port}"'`;
  const run = await project.steps(
    `
    trap '' PIPE
    exec 5<>/dev/tcp/127.0.0.1/${first.port} 6<>/dev/tcp/127.0.0.1/${second.port} 7<>/dev/udp/127.0.0.1/${third.port}
    actplane exec --rule ${block("nested", first)} -- bash -ec 'echo child >&6; if echo child >&5; then exit 1; fi'
    echo parent >&5
    actplane exec -- bash -c 'actplane rule add "$0" 2>refusal || echo shared >&5' ${block("shared", first)}
    actplane rule add ${block("added", first)}
    fails_with 'Broken pipe' 'echo late >&5'
    outside 'echo "rule reloaded: block connect \\"*:${third.port}\\"" >>AGENTS.ap; actplane reload'
    fails_with 'Broken pipe' 'echo late >&7'
    echo parent >&6

    exec 6>&- 8>>docs/guide.md
    read -r line <.env
    if actplane rule add 'rule kept: block write "docs/**" if SECRET' 2>>refusal; then exit 1; fi
    touch docs/other
    exec 8>&-
    actplane rule add 'rule kept: block write "docs/**" if SECRET'
    denied 'touch docs/third'`,
    { flags: ["--reserve", "network"] },
  );
  expect(run.fired).toEqual(["added", "kept", "nested", "reloaded"]);
  const received = await Promise.all([first, second, third].map((each) => each.received()));
  expect(received).toEqual(["parent\nshared\n", "child\nparent\n", ""]);
  expect(project.read("refusal")).toMatch(/has 127\.0\.0\.1:\d+ open.*\n.*has \S+docs\/guide\.md open/s);
});

test("output through sockets of another network namespace carries no label back", async () => {
  const project = await createProject({
    policy: SECRETS,
    setup: standIns("publish"),
    files: {
      "pairs.py": `import socket, subprocess, sys
streams = [socket.socketpair() for _ in range(3)]
def status(script, *passed):
    command = ["unshare", "-Urn", *"${EXEC} -- bash -ec".split(), script]
    stdin, stdout, stderr = (pair[0] for pair in streams)
    return subprocess.run(command, stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=passed).returncode
one, other = (end.detach() for end in socket.socketpair())
print(status("cat .env; cat .env >&2; publish"), status(f"cat .env >&{one}; publish", one),
      status(f"cat .env >&{one} {other}<&-; read -r line <&{other}; publish", one, other))`,
    },
  });
  expect(await project.shell("python3 -IS pairs.py")).toBe("0 0 126\n");
});

test("a UDP socket hears a stranger only as the rules allow, whoever chose its port", async () => {
  const project = await createProject({
    policy: `${SENDER_RULES}
      rule wary: block exec "publish" if WEB`,
    setup: `${standIns("publish")}; mkfifo ../request ../reply`,
  });
  const strangers = project.spawn(["python3", "-ISc", STRANGERS]);
  const run = await play(
    project,
    `
    ok     assert heard(bound("127.0.0.1"), "127.5.0.1", "127.5.0.2") == ["127.5.0.2"]
    ok     assert heard(bound("0.0.0.0"), "127.5.0.1", "127.4.0.1:4567", "127.4.0.1:4568") == ["127.4.0.1:4568"]
    ok     assert heard(bound("::"), "127.5.0.1", "::1", "127.0.0.1") == ["127.0.0.1"]
    ok     peer = udp(); peer.sendto(b"", ("127.0.0.1", port_of(sink := bound("0.0.0.0")))); assert heard(peer, "127.5.0.1", "127.0.0.2") == ["127.0.0.2"]
    ok     peer = udp()
           try: os.write(peer.fileno(), b"gives it a port")
           except OSError: assert heard(peer, "127.5.0.1", "127.0.0.2") == ["127.0.0.2"]
    ok     free = port_of(bound("127.0.0.1")); assert heard(bound("127.0.0.1", free), "127.5.0.1", "127.0.0.2") == ["127.0.0.2"]
    EPERM  bound("::1")
    EPERM  udp().setsockopt(socket.SOL_SOCKET, 27, 0)
    ok     peer = bound("127.0.0.1"); assert heard(peer, "127.3.0.1") == ["127.3.0.1"]
           read(".env"); assert heard(peer, "127.3.0.1") == []
    # A client drops what a source sends unasked, and a server has the source's label.
    ok     peer = bound("0.0.0.0"); assert heard(peer, "127.7.0.1", "127.0.0.2") == ["127.0.0.2"]; run("publish")
    EPERM  peer = bound("127.0.0.1"); peer.getsockname(); assert heard(peer, "127.7.0.1") == ["127.7.0.1"]; run("publish")
    EPERM  peer = udp(); peer.sendto(b"", ("127.6.0.1", port_of(sink := bound("0.0.0.0")))); assert heard(peer, "127.6.0.1") == ["127.6.0.1"]; run("publish")
    ok     peer = bound("127.0.0.1"); run("actplane", "rule", "add", 'rule late: block recv "127.2.0.1"')
           assert heard(peer, "127.2.0.1", "127.2.0.2") == ["127.2.0.2"]
    `,
    { definitions: HEARING },
  );
  strangers.child.kill();
  expect(run.fired).toEqual(["deaf", "wary"]);
});

test("a connection keeps its label while it waits to be accepted, however much else ends meanwhile", async () => {
  const project = await createProject({ policy: SECRETS, setup: standIns("publish") });
  await play(
    project,
    `
    EPERM  server = socket.create_server(("127.0.0.1", 0)); address = server.getsockname()
           child(lambda: (server.close(), socket.create_connection(address).send(read(".env"))))
           for n in range(2000):
               with socket.socket(socket.AF_UNIX) as other: other.bind(f"\\0{TOP}/{n}")
           assert server.accept()[0].recv(5) == b"TOKEN"; run("publish")
    `,
  );
});

test("lookups pass the filter of a socket that may hear only one name", async () => {
  const lab = await openLab();
  const project = await lab.project({
    policy: 'rule listed: block recv "*" except "api.test"\nsource WEB = endpoint "*"\nblock exec "publish" if WEB',
  });
  await lab.addMuslClient(project);
  const run = await project.steps(`
    musl api.test; query go api.test; query sendto api.test; query sendto api.test ::1
    curl --silent --fail http://api.test/`);
  expect(run.fired).toEqual([]);
});
