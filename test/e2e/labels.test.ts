import { expect, test } from "bun:test";
import { listenOnLoopback } from "../support/listener.ts";
import { ENGINE } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { play, standIns } from "./transcript.ts";

/** `publish` is denied to exactly the processes that have the label, so it shows who does. */
const SECRETS = 'source SECRET = file ".env"\nrule private: block exec "publish" if SECRET';

/** Each takes the file at `path` to the calling process, by way of another process that reads it. */
const CHANNELS = `
  def publish(): run("publish")
  def unique(): return f"{TOP}/tmp/{os.getpid()}"
  def created(): return os.open(unique(), os.O_RDWR | os.O_CREAT)
  def through(source, sink, path):
      child(lambda: os.write(sink, read(path)))
      return os.read(source, 99)
  def served(family, kind, address, path):
      server = socket.socket(family, kind)
      server.bind(address)
      address = server.getsockname()
      def send():
          server.close()
          client = socket.socket(family, kind)
          client.connect(address)
          client.send(read(path))
      if kind == socket.SOCK_STREAM: server.listen()
      child(send)
      return (server.accept()[0] if kind == socket.SOCK_STREAM else server).recv(99)

  def by_file(path): name = unique(); child(lambda: write(name, read(path))); return read(name)
  def by_file_opened_first(path): fd = created(); return through(os.open(unique(), os.O_RDONLY), fd, path)
  def by_renamed_and_linked_file(path):
      name = unique()
      child(lambda: write(name, read(path)))
      os.rename(name, name + "a"); os.link(name + "a", name + "b"); os.unlink(name + "a")
      return read(name + "b")
  def by_deleted_file(path):
      fd = created(); os.unlink(unique()); child(lambda: os.write(fd, read(path)))
      return os.pread(fd, 99, 0)
  def by_memfd(path): fd = os.memfd_create("m"); child(lambda: os.write(fd, read(path))); return os.pread(fd, 99, 0)
  def by_mapped_source(path): return mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ)[:]
  def by_write_to_mapping(path):
      name = unique()
      def copy():
          write(name, bytes(99))
          view = mapped(name)
          view.write(read(path))
      child(copy)
      return read(name).rstrip(b"\\0")
  def by_read_from_mapping(path):
      name = unique(); write(name, bytes(99))
      view = mapped(name, os.O_RDONLY, mmap.PROT_READ)
      child(lambda: write(name, read(path), "r+b"))
      return view[:].rstrip(b"\\0")
  def by_anonymous_mapping(path):
      view = mmap.mmap(-1, 99); child(lambda: view.write(read(path)))
      return view[:].rstrip(b"\\0")
  def by_pipe(path): return through(*os.pipe(), path)
  def by_two_pipes(path):
      source, sink = os.pipe()
      child(lambda: os.write(sink, by_pipe(path)))
      return os.read(source, 99)
  def by_fifo(path):
      name = unique(); os.mkfifo(name)
      pid = fork(lambda: write(name, read(path)))
      data = read(name); join(pid)
      return data
  def by_socketpair(path): ends = socket.socketpair(); return through(ends[0].fileno(), ends[1].fileno(), path)
  def by_unix_stream(path): return served(socket.AF_UNIX, socket.SOCK_STREAM, unique(), path)
  def by_abstract_socket(path): return served(socket.AF_UNIX, socket.SOCK_STREAM, "\\0" + unique(), path)
  def by_unix_datagram(path): return served(socket.AF_UNIX, socket.SOCK_DGRAM, unique(), path)
  def by_tcp(path): return served(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0), path)
  def by_tcp6(path): return served(socket.AF_INET6, socket.SOCK_STREAM, ("::1", 0), path)
  def by_udp(path): return served(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0), path)
  def by_tcp_reply(path):
      server = socket.create_server(("127.0.0.1", 0)); address = server.getsockname()
      pid = fork(lambda: server.accept()[0].send(read(path)))
      server.close()
      data = socket.create_connection(address).recv(99); join(pid)
      return data
  def by_splice(path):
      source, sink = os.pipe(); child(lambda: os.splice(os.open(path, os.O_RDONLY), sink, 99))
      return os.read(source, 99)
  def by_splice_to_file(path):
      name = unique()
      def relay():
          source, sink = os.pipe(); child(lambda: os.write(sink, read(path)))
          os.splice(source, os.open(name, os.O_WRONLY | os.O_CREAT), 99)
      child(relay)
      return read(name)
  def by_waiting_splice(path):
      name = unique()
      def relay():
          (source, sink), target = os.pipe(), os.open(name, os.O_WRONLY | os.O_CREAT)
          fork(lambda: (os.close(target), until_parent_sleeps(), os.write(sink, read(path))))
          os.splice(source, target, 99)
      child(relay)
      return read(name)
  def by_sendfile(path):
      ours, theirs = socket.socketpair(); child(lambda: os.sendfile(theirs.fileno(), os.open(path, os.O_RDONLY), 0, 99))
      return ours.recv(99)
  def by_copy_file_range(path):
      name = unique()
      child(lambda: os.copy_file_range(os.open(path, os.O_RDONLY), os.open(name, os.O_WRONLY | os.O_CREAT), 99))
      return read(name)
  def by_passed_source(path):
      ours, theirs = socket.socketpair(); child(lambda: socket.send_fds(theirs, [b"x"], [os.open(path, os.O_RDONLY)]))
      return os.read(socket.recv_fds(ours, 1, 1)[1][0], 99)
  def by_passed_sink(path):
      name = unique()
      def hand_over():
          ours, theirs = socket.socketpair()
          pid = fork(lambda: (data := read(path), os.write(socket.recv_fds(theirs, 1, 1)[1][0], data)))
          socket.send_fds(ours, [b"x"], [os.open(name, os.O_WRONLY | os.O_CREAT)])
          join(pid)
      child(hand_over)
      return read(name)
  def by_tee(path):
      (source, sink), (copy, spout) = os.pipe(), os.pipe()
      def relay():
          os.close(copy); child(lambda: os.write(sink, read(path)))
          checked(libc.tee(source, spout, ctypes.c_size_t(99), 0))
      pid = fork(relay); os.close(source); os.close(sink); join(pid)
      return os.read(copy, 99)
  def by_reopened_pipe(path):
      source, sink = os.pipe(); child(lambda: (data := read(path), write(f"/proc/self/fd/{sink}", data)))
      return os.read(source, 99)
  def by_linked_nameless_file(path):
      name = unique()
      def save():
          fd = os.open(f"{TOP}/tmp", os.O_TMPFILE | os.O_WRONLY); os.write(fd, read(path))
          os.link(f"/proc/self/fd/{fd}", name, src_dir_fd=0)
      child(save)
      return read(name)
  def by_unconnected_udp(path):
      server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); server.bind(("::ffff:127.0.0.1", 0)); port = server.getsockname()[1]
      child(lambda: (server.close(), socket.socket(type=socket.SOCK_DGRAM).sendto(read(path), ("127.0.0.1", port))))
      return server.recv(99)
  def by_shell_here_string(path):
      name = unique(); run("bash", "-c", f'cat <<<"$(<{path})" >{name}')
      return read(name)
  def by_thread(path): box = []; in_thread(lambda: box.append(read(path))); return box[0]

  def mapped(name, flags=os.O_RDWR, protection=mmap.PROT_READ | mmap.PROT_WRITE):
      """Python's mmap keeps a descriptor open, and this must leave none."""
      fd = os.open(name, flags)
      view = mmap.mmap(fd, 0, prot=protection)
      os.closerange(fd, fd + 2)
      return view`;

test("a label travels with its data through every channel, and clean data brings none", async () => {
  const project = await createProject({ policy: SECRETS, setup: standIns("publish") });
  const entries = [...CHANNELS.matchAll(/def (by_\w+)/g)].flatMap(([, channel]) => [
    `EPERM assert ${channel}(".env") == b"TOKEN=s3cret\\n"; publish()`,
    `ok    assert ${channel}("README.md") == b"# Sample\\n"; publish()`,
  ]);
  const run = await play(project, entries.join("\n"), { definitions: CHANNELS });
  expect(new Set(run.violations.map(({ rule, op }) => `${rule} ${op}`))).toEqual(new Set(["private exec"]));
});

test("what carries a label, and what does not", async () => {
  const project = await createProject({
    policy: `${SECRETS}
      source SECRET = file "vault/**"
      source AGENT = exec "nothing"
      rule sealed: block read "vault/sealed"
      rule no-leak: block write "docs/**" if SECRET
      rule at-once: block read "vault/hot" if SECRET
      rule everyone: block write "vendor/**" if AGENT and COMMAND`,
    files: { "vault/sealed": "s", "vault/hot": "h", "vault/a": "a", "vault/inner/b": "b" },
    setup: standIns("publish"),
  });
  const run = await play(
    project,
    `
    EPERM  read(".env"); child(lambda: child(publish))
    ok     child(lambda: read(".env")); publish()
    ok     os.stat(".env"); os.listdir("vault"); os.open(".env", os.O_PATH); append(".env"); publish()
    ok     source, sink = os.pipe()
           pid = fork(lambda: (os.close(sink), os.read(source, 1), publish()))
           os.close(sink); read(".env"); join(pid)
    ok     source, sink = os.pipe()
           pid = fork(lambda: (os.close(sink), read(".env"), os.read(source, 1)))
           os.close(source); os.write(sink, b"x"); join(pid); publish()
    ok     child(lambda: write("/dev/null", read(".env"))); read("/dev/null"); publish()
    # A denied operation brings none, and an operation is judged with those that it would bring.
    ok     try: read("vault/sealed")
           except PermissionError: publish()
           else: assert False
    EPERM  read("vault/hot")
    EPERM  write("docs/guide.md", read(".env"))
    EPERM  fd = os.open("docs/guide.md", os.O_WRONLY); os.write(fd, read(".env"))
    EPERM  view = mmap.mmap(os.open("docs/guide.md", os.O_RDWR), 0); view.write(read(".env")[:8])
    ok     assert read("docs/guide.md") == b"# Guide\\n"; publish()
    EPERM  append("vendor/lib/lib.go")
    # A source keeps its label under a new name, and a program gives its own.
    ok     os.rename("vault/a", "a"); os.link(".env", "alias"); os.rename("vault/inner", "inner")
    EPERM  read("a"); publish()
    EPERM  read("alias"); publish()
    EPERM  read("inner/b"); publish()
    ok     os.rename("inner/b", "b")
    EPERM  read("b"); publish()
    ok     read(".env"); install("built", b"#!/bin/sh\\n! publish\\n")
    ok     run("./built"); publish()
    # A new file starts clean, also on the inode of a labelled one.
    ok     def labelled(): read(".env"); [write(f"old{n}") for n in range(50)]
           child(labelled)
           for n in range(50): os.unlink(f"old{n}"); write(f"new{n}"); read(f"new{n}")
           publish()
    `,
    { definitions: 'def publish(): run("publish")' },
  );
  expect(run.fired).toEqual(["at-once", "everyone", "no-leak", "private", "sealed"]);
});

test("exec sources, endorsements and declassification travel only as far as they should", async () => {
  const project = await createProject({
    policy: `${SECRETS}
      source REVIEW = exec "reviewer"
      endorse SIGNED by exec "signer"
      declassify SECRET by exec "agent" "--clean"
      rule read-only: block exec "edit" if REVIEW
      rule signed-first: block exec "release" unless SIGNED`,
    programs: { signer: '#!/bin/sh\neval "$1"\n' },
    setup: `${standIns("publish", "edit", "release")}; mkdir fake; mkfifo queue`,
  });
  const run = await project.steps(`
    denied 'reviewer "sh -c edit"'
    allowed 'reviewer "echo notes" | { read -r line; edit; }'
    allowed 'reviewer "echo notes >queue" & read -r line <queue; edit'
    denied 'reviewer "echo notes >notes"; read -r line <notes; edit'

    denied release
    allowed 'signer "sh -c release"'
    denied 'signer "echo yes" | { read -r line; release; }'
    denied 'cp "$TOP/bin/signer" fake; fake/signer release'

    allowed 'read -r line <.env; agent "read -r line <.env; cat .env >cleaned; publish" --clean'
    allowed 'read -r line <cleaned; publish'
    denied 'read -r line <.env; agent : --clean; publish'
    denied 'agent "read -r line <.env; publish"'
    denied 'LD_PRELOAD=libm.so.6 agent "read -r line <.env; publish" --clean'`);
  expect(run.fired).toEqual(["private", "read-only", "signed-first"]);
});

test("`fresh` cleans only what the program itself starts, HARNESS is one process, and a copy stays labelled until it is cleared", async () => {
  const project = await createProject({
    policy: `${SECRETS}
      fresh SECRET under exec "agent"
      rule tools-only: block write "docs/**" if HARNESS`,
    setup: `${standIns("publish")}; mkdir fake`,
  });
  const run = await project.steps(`
    allowed 'agent "read -r line <.env; publish; (publish); exec publish"'
    denied 'agent "sh -c \\"read -r line <.env; publish\\""'
    denied 'agent "read -r line <.env; sh -c \\"read -r line; publish\\" <.env"'
    denied 'agent "cat .env | sh -c \\"read -r line; publish\\""'
    denied 'cp "$TOP/bin/agent" fake; fake/agent "read -r line <.env; publish"'
    cp .env copy
    allowed 'echo >docs/child'
    if echo >docs/own; then exit 1; fi`);
  expect(run.fired).toEqual(["private", "tools-only"]);
  const publishCopy = async () => (await project.exec(["sh", "-ec", "read -r line <copy; publish"])).status;
  expect(await publishCopy()).toBe(126);
  expect((await project.actplane(["clear", "SECRET"])).status).toBe(0);
  expect(await publishCopy()).toBe(0);
});

test("processes that only share an output, a lock or a folder do not share labels", async () => {
  const project = await createProject({ policy: SECRETS, setup: standIns("publish") });
  const run = await project.steps(`
    allowed '{ cat .env; publish; } | cat >/dev/null'
    allowed '{ cat .env; publish; } >log 2>&1; publish'
    allowed 'echo input | { cat .env - >/dev/null; publish; }'
    allowed 'flock lock cat .env >/dev/null; publish'
    allowed 'cp .env docs/copy; ls docs; cat docs/guide.md; rm docs/copy; publish'
    allowed 'git status --short; git add --all -- src; commit; git log --oneline | { read -r line; publish; }'
    allowed 'printf "all: a b\\na:; @cat .env >/dev/null\\nb: a; @publish\\n" >Makefile; make'
    denied 'read -r line <log; publish'`);
  expect(new Set(run.violations.map(({ pid }) => pid)).size).toBe(1);
});

test("a reason shows the path that the label took", async () => {
  const { port, received } = await listenOnLoopback();
  const project = await createProject({
    policy: 'source SECRET = file ".env"\nrule local: block connect "*" if SECRET',
  });
  const run = await project.steps(`
    cp .env out.json
    denied 'read -r line <out.json; echo "$line" >/dev/tcp/127.0.0.1/${port}'`);
  expect(run.stderr).toContain(".env → cp → out.json → bash");
  expect(await received()).toBe("");
});

/** An emulator leaves out nine in ten of the calls, all of which do nothing. */
const STRIDE = ENGINE === "bpf" && process.env.LOAD !== "full" ? 10 : 1;
const CALLS = Array.from({ length: 200 / STRIDE }, (_, index) => (index + 1) * STRIDE);

/**
 * An agent makes 200 tool calls, each of which tries the network, and reads each one's output through
 * a pipe. Call 50 prints .env. Call 90 has `cp` copy it, and call 180 opens the copy. Call 120 saves
 * a note of its own, which call 150 opens.
 */
async function restrictedCalls(extraPolicy: string): Promise<number[]> {
  const { port, received } = await listenOnLoopback();
  const project = await createProject({
    policy: `source SECRET = file ".env"\nrule local: block connect "*" if SECRET and not HARNESS\n${extraPolicy}`,
    programs: {
      coder: `#!/bin/bash
        work=([50]='read -r line <.env; echo "$line"' [90]='cp .env copy' [120]='echo note >note' [150]=': <note' [180]=': <copy')
        for call in ${CALLS.join(" ")}; do
          output=$(bash -c "\${work[call]:-:}; echo $call >/dev/udp/127.0.0.1/${port}" 2>&1)
        done
        echo model >/dev/tcp/127.0.0.1/${port}`,
    },
  });
  const run = await project.exec(["coder"]);
  const arrived = (await received()).split("\n");
  expect([run.status, run.fired, arrived.includes("model")]).toEqual([0, ["local"], true]);
  return CALLS.filter((call) => !arrived.includes(String(call)));
}

test("of 200 tool calls, all from the one that shows .env to the agent are restricted", async () => {
  expect(await restrictedCalls("")).toEqual(CALLS.filter((call) => call >= 50));
});

test("with `fresh`, only the calls that read .env or its copy are", async () => {
  expect(await restrictedCalls('fresh SECRET under exec "coder"')).toEqual([50, 180]);
});

test("a source keeps its label when its folder moves into an exception", async () => {
  const project = await createProject({
    policy: 'source KEY = file "*.pem" except "fixtures/*.pem" "docs/*/a.pem"\nrule kept: block exec "publish" if KEY',
    files: { "keys/a.pem": "a", "more/a.pem": "b" },
    setup: standIns("publish"),
  });
  await play(
    project,
    `
    ok     os.rename("keys", "fixtures"); os.rename("more", "docs/more"); run("publish")
    EPERM  read("fixtures/a.pem"); run("publish")
    EPERM  read("docs/more/a.pem"); run("publish")
    ok     read("docs/guide.md"); os.rename("src", "source"); read("source/main.go"); run("publish")
    `,
  );
});

test("a source that was opened before its layer applied brings its label when it is read or mapped", async () => {
  const project = await createProject({
    policy:
      'source SECRET = file ".env"\nrule private: block write "public" if SECRET\nrule unread: block read "vendor/**"',
    files: {
      "../job": `read -r line <&7; : >other; read -r line; ! (: >public)`,
      "../notes.ap": 'source NOTES = file "docs/**"\nrule quiet: block write "posted" if NOTES',
    },
  });
  await project.shell(`actplane exec --engine $ENGINE -- sh -e ../job <.env 7<vendor/lib/lib.go`);
  const run = await project.steps(`
    exec 6<README.md
    allowed 'read -r line <&6; : >posted'
    exec 7<docs/guide.md
    actplane rule add "$(<../notes.ap)"
    eperm 'mmap.mmap(7, 0, mmap.MAP_PRIVATE, mmap.PROT_READ); open("posted", "w")'`);
  expect([run.fired, project.exists("other"), project.exists("public")]).toEqual([["quiet"], true, false]);
});
