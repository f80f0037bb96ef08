import "./only-in-guest.ts";
/** The kernel engine judges each use of an open descriptor, and remembers a verdict only while it is true. */

import { expect, test } from "bun:test";
import { play } from "../e2e/transcript.ts";
import { listenOnLoopback } from "../support/listener.ts";
import { createProject } from "../support/project.ts";

const POLICY = `
  source SECRET = file ".env"
  rule private: block write "public/**" if SECRET
  rule local: block connect "*" if SECRET unless approved
  rule deaf: block recv "*" except "localhost"
  rule stale: block write "./release" unless after write "./stamp" since write "*.db"`;

test("a mapping counts while it lasts, and a splice only for its own call", async () => {
  const { port } = await listenOnLoopback();
  const project = await createProject({ policy: POLICY, setup: "mkdir public; echo text | tee public/a a.db" });
  await play(
    project,
    `
    EPERM  view = mapping("public/a"); read(".env")
    ok     mapping("public/a").close(); mapping("a.db").close(); read(".env")
    ok     read("a.db"); write("public/b")
    ok     fd = os.open("a.db", os.O_RDWR); [mmap.mmap(fd, 0).close() for _ in range(300)]; os.close(fd); write("stamp"); write("release")
    ok     peer = socket.create_connection(("127.0.0.1", ${port})); (source, sink), (_, spout) = os.pipe(), os.pipe()
           os.close(sink); assert os.splice(source, spout, 1) == 0; peer.send(b"x")
    EPERM  fd = os.open("public", os.O_TMPFILE | os.O_WRONLY); os.write(fd, b"x")
           os.link(f"/proc/self/fd/{fd}", "public/c", src_dir_fd=0); read(".env"); os.write(fd, b"x")
    ok     server = socket.socket(type=socket.SOCK_DGRAM); server.bind(("127.0.0.1", 0))
           socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", server.getsockname()); assert server.recv(1) == b"x"
    `,
    {
      definitions: `
        def mapping(path):
            with open(path, "r+b") as file: return mmap.mmap(file.fileno(), 0)`,
    },
  );
});

test("a verdict on an open descriptor ends with its approval, and when anyone moves its folder", async () => {
  const { port, received } = await listenOnLoopback();
  const project = await createProject({ policy: POLICY, setup: "mkdir draft" });
  const run = await project.steps(`
    exec 5<>/dev/tcp/127.0.0.1/${port} 6>draft/a
    mkfifo ../never; exec 7<>../never
    read -r line <.env
    echo early >&6
    outside 'mv draft public'
    if echo late >&6; then exit 1; fi
    outside 'actplane approve local --for 5s'
    echo approved >&5
    until ! echo -n . >&5; do read -r -t 0.2 -u 7 || ((++tries < 100)); done`);
  expect([run.fired, project.read("public/a")]).toEqual([["local", "private"], "early\n"]);
  expect(await received()).toMatch(/^approved\n\.*$/);
});
