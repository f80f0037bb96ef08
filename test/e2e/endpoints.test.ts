import { expect, test } from "bun:test";
import { listenOnLoopback, listenOnUnixSocket } from "../support/listener.ts";
import { createProject } from "../support/project.ts";
import { play, standIns } from "./transcript.ts";

const SOCKETS = `
  def opened(host, kind): return socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
  def tcp(host, port): peer = opened(host, socket.SOCK_STREAM); peer.connect((host, port)); return peer
  def udp(host="127.0.0.1"): return opened(host, socket.SOCK_DGRAM)
  def unix(path): peer = socket.socket(socket.AF_UNIX); peer.connect(path); return peer
  def serve(address, family=socket.AF_INET, kind=socket.SOCK_STREAM):
      server = socket.socket(family, kind)
      server.bind(address)
      if kind == socket.SOCK_STREAM: server.listen()
      return server
  def visit(host):
      server = serve((host, 0))
      tcp(*server.getsockname())
  def sendmmsg(peer, *ports):
      """One datagram to each port, in a single call."""
      buffer = lambda data: ctypes.create_string_buffer(data, len(data))
      text = buffer(b"many\\n")
      vector = buffer(struct.pack("PN", ctypes.addressof(text), len(text)))
      names = [buffer(struct.pack("=H", socket.AF_INET) + struct.pack(">H4B8x", port, 127, 0, 0, 1)) for port in ports]
      headers = b"".join(struct.pack("PIPN32x", ctypes.addressof(name), 16, ctypes.addressof(vector), 1) for name in names)
      return checked(libc.sendmmsg(peer.fileno(), buffer(headers), len(ports), 0))`;

test("addresses, ports and every way to send", async () => {
  const [open, closed] = [await listenOnLoopback(), await listenOnLoopback()];
  const project = await createProject({
    policy: `
      rule port: block connect "localhost:${closed.port}"
      rule range: block connect "127.8.0.0/15" "127.20." except "127.9.9.9"
      rule six: block connect "[::1]:${open.port}"
      rule fatal: kill connect "127.30.0.1"`,
  });
  const run = await play(
    project,
    `
    EPERM  tcp("127.0.0.1", CLOSED)
    EPERM  tcp("::1", CLOSED)
    EPERM  tcp("::ffff:127.0.0.1", CLOSED)
    EPERM  tcp("0.0.0.0", CLOSED)
    EPERM  tcp("::", CLOSED)
    EPERM  peer = socket.socket(); peer.setblocking(False); peer.connect(("127.0.0.1", CLOSED))
    EPERM  socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", CLOSED))
    EPERM  udp().connect(("127.0.0.1", CLOSED))
    EPERM  udp().sendto(b"x", ("127.0.0.1", CLOSED))
    EPERM  udp("::").sendto(b"x", ("::ffff:127.0.0.1", CLOSED))
    EPERM  udp().sendmsg([b"x"], [], 0, ("127.0.0.1", CLOSED))
    EPERM  peer = udp(); peer.connect(("127.0.0.1", OPEN)); peer.sendto(b"x", ("127.0.0.1", CLOSED))
    EPERM  sendmmsg(udp(), CLOSED)
    ok     try: assert sendmmsg(udp(), OPEN, CLOSED) == 1
           except PermissionError: pass
    ok     peer = tcp("127.0.0.1", OPEN); assert peer.recv(9) == b"hello\\n"; peer.send(b"tcp\\n")
    ok     udp().sendto(b"udp\\n", ("127.0.0.1", OPEN))
    EPERM  tcp("::1", OPEN)

    EPERM  visit("127.8.0.0")
    EPERM  visit("127.9.255.255")
    EPERM  visit("127.20.3.4")
    ok     visit("127.7.255.255"); visit("127.10.0.0"); visit("127.9.9.9"); visit("127.200.0.1")
    killed visit("127.30.0.1")
    ECONNREFUSED server = socket.socket(); server.bind(("127.0.0.1", 0)); tcp(*server.getsockname())
    `,
    { definitions: `${SOCKETS}\n  OPEN, CLOSED = ${open.port}, ${closed.port}` },
  );
  expect(run.fired).toEqual(["fatal", "port", "range", "six"]);
  expect(await closed.received()).toBe("");
  expect((await open.received()).split("\n")).toEqual(expect.arrayContaining(["tcp", "udp"]));
});

test("unix sockets are matched by their resolved path, and `*` is every IP endpoint alone", async () => {
  const project = await createProject({
    policy: `
      rule offline: block connect "*"
      rule no-db: block connect "unix:$TOP/elsewhere/*.sock" "unix:run/**"`,
    setup: "mkdir run; ln -s ../elsewhere/db.sock alias",
  });
  const [db, cache] = ["elsewhere/db.sock", "tmp/cache.sock"].map((name) =>
    listenOnUnixSocket(`${project.top}/${name}`),
  );
  project.handOver();
  const run = await play(
    project,
    `
    EPERM  unix(f"{TOP}/elsewhere/db.sock")
    EPERM  unix("alias")
    EPERM  os.chdir("../elsewhere"); unix("db.sock")
    EPERM  unix(f"/proc/self/fd/{os.open('alias', os.O_PATH)}")
    EPERM  server = serve("run/log", socket.AF_UNIX, socket.SOCK_DGRAM)
           socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", "run/log")
    ok     peer = unix(f"{TOP}/tmp/cache.sock"); peer.recv(9); peer.send(b"cache")
    ok     one, other = socket.socketpair(); one.send(b"x"); assert other.recv(1) == b"x"
    ok     socket.if_nameindex(); serve(("127.0.0.1", 0))
    ENOENT unix("run/missing")
    EPERM  visit("127.0.0.1")
    `,
    { definitions: SOCKETS },
  );
  expect(run.fired).toEqual(["no-db", "offline"]);
  expect([await db?.received(), await cache?.received()]).toEqual(["", "cache"]);
});

test("a socket that is already open is no way out for a label", async () => {
  const [outer, inner] = [await listenOnLoopback(), await listenOnLoopback()];
  const project = await createProject({
    policy: `source SECRET = file ".env"\nrule local: block connect "*" if SECRET unless target "localhost:${inner.port}"`,
  });
  const run = await play(
    project,
    `
    ok     stopped(lambda peer: peer.send(read(".env")))
    ok     stopped(lambda peer: os.writev(peer.fileno(), [read(".env")]))
    ok     stopped(lambda peer: child(lambda: peer.sendmsg([read(".env")])))
    ok     stopped(lambda peer: os.sendfile(peer.fileno(), os.open(".env", os.O_RDONLY), 0, 99))
    ok     def spliced(peer):
               source, sink = os.pipe()
               os.splice(os.open(".env", os.O_RDONLY), sink, 99)
               os.splice(source, peer.fileno(), 99)
           stopped(spliced)
    ok     def piped(peer):
               source, sink = os.pipe()
               child(lambda: (peer.close(), os.write(sink, read(".env"))))
               peer.send(os.read(source, 99))
           stopped(piped)
    ok     def passed(peer):
               ours, theirs = socket.socketpair()
               def leak():
                   peer.close()
                   data = read(".env")
                   theirs.send(b"x")
                   os.write(socket.recv_fds(theirs, 1, 1)[1][0], data)
               pid = fork(leak)
               theirs.close()
               ours.recv(1) and socket.send_fds(ours, [b"x"], [peer.fileno()])
               join(pid)
           stopped(passed)
    ok     peer = udp(); peer.connect(("127.0.0.1", OUTER)); stopped(lambda peer: peer.send(read(".env")), peer)
    EPERM  peer = udp(); peer.sendto(read(".env"), ("127.0.0.1", OUTER))
    ok     server = serve(("127.0.0.1", 0)); client = tcp(*server.getsockname()); accepted = server.accept()[0]
           stopped(lambda peer: child(lambda: (client.close(), peer.send(read(".env")))), accepted)
    ok     tcp("127.0.0.1", OUTER).close(); read(".env")
    ok     peer = tcp("127.0.0.1", INNER); peer.recv(9); peer.send(read(".env"))
    `,
    {
      definitions: `${SOCKETS}
  OUTER, INNER = ${outer.port}, ${inner.port}
  def stopped(leak, peer=None):
      """An engine may deny the read, deny the send or revoke the descriptor."""
      peer = peer or tcp("127.0.0.1", OUTER)
      try: leak(peer)
      except OSError: return
      assert False, "it was sent"`,
    },
  );
  expect(run.fired).toEqual(["local"]);
  expect([await outer.received(), await inner.received()]).toEqual(["", "TOKEN=s3cret\n"]);
});

test("recv rules, endpoint sources and accepted sockets", async () => {
  const [mute, web, plain] = [await listenOnLoopback(), await listenOnLoopback(), await listenOnLoopback()];
  const project = await createProject({
    policy: `
      source WEB = endpoint "localhost:${web.port}" "127.6.0.1" "unix:./feed.sock"
      rule deaf: block recv "*:${mute.port}" "127.5.0.1"
      rule wary: block exec "publish" if WEB
      rule told-first: block write "docs/**" unless after connect "*:${plain.port}"`,
    setup: standIns("publish"),
  });
  const run = await play(
    project,
    `
    EPERM  tcp("127.0.0.1", ${mute.port}).recv(9)
    EPERM  os.read((peer := tcp("::1", ${mute.port})).fileno(), 9)
    EPERM  accepted_from("127.5.0.1")
    ok     accepted_from("127.5.0.2"); run("publish")
    EPERM  accepted_from("127.6.0.1"); run("publish")
    EPERM  tcp("127.0.0.1", ${web.port}).recv(9); run("publish")
    EPERM  child(lambda: write("page", tcp("::1", ${web.port}).recv(9))); read("page"); run("publish")
    EPERM  server = serve("feed.sock", socket.AF_UNIX); pid = fork(lambda: server.accept()[0].send(b"x")); server.close()
           unix("feed.sock").recv(1); join(pid); run("publish")
    EPERM  append("docs/guide.md")
    ok     tcp("127.0.0.1", ${plain.port}).recv(9); run("publish"); append("docs/guide.md")
    `,
    {
      definitions: `${SOCKETS}
  def accepted_from(host):
      server = serve(("127.0.0.1", 0))
      def send():
          client = socket.socket(); client.bind((host, 0)); client.connect(server.getsockname()); client.send(b"x")
      child(send)
      assert server.accept()[0].recv(1) == b"x"`,
    },
  );
  expect(run.fired).toEqual(["deaf", "told-first", "wary"]);
});
