/** Runs in the lab's namespaces: name servers, a web server and a caching daemon, which note all that they hear. */
import { appendFileSync, chmodSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { decode, encode, RECURSION_AVAILABLE, TRUNCATED_RESPONSE } from "dns-packet";
import { Frames, framed } from "../../src/net/dns/framing.ts";
import "./web.ts";

const note = (heard: object) => appendFileSync(`${process.argv[2]}/heard`, `${JSON.stringify(heard)}\n`);
const a = (name: string, ...hosts: number[]) => hosts.map((host) => ({ name, type: "A", data: `192.0.2.${host}` }));
const alias = (name: string, data: string) => ({ name, type: "CNAME", data });

let moves = 0;

function recordsFor(name: string, server: string) {
  if (server === "127.0.0.54") return a(name, 66);
  if (name === "moving.test") return a(name, 20 + moves++);
  if (name === "alias.test") return [alias(name, "edge.cdn.test"), ...a("edge.cdn.test", 12), ...a("api.test", 67)];
  if (name === "cloak.test") return [alias(name, "tracker.test"), ...a("tracker.test", 13)];
  if (name === "db.prod.svc.cluster.local" || name === "proxy.corp.test") return a(name, 16);
  if (name === "api.github.com") return a(name, 17);
  if (name === "two.test") return a(name, 14, 15);
  if (name === "six.test") return [{ name, type: "AAAA", data: "2001:db8::1" }];
  if (name === "big.test") return a(name, ...Array.from({ length: 100 }, (_, at) => 100 + at));
  if (name === "wide.test") return a(name, ...Array.from({ length: 40 }, (_, at) => 100 + at));
  if (name.endsWith(".wild.test")) return a(name, 11);
  if (name.endsWith("evil.test")) return a(name, 66);
  const host = { "api.test": 10, "db.corp.test": 16, "github.com": 17, "api.anthropic.com": 18, "other.test": 19 }[
    name
  ];
  return host ? a(name, host) : [];
}

function answer(bytes: Buffer, server: string, protocol: string): Buffer {
  const { id, questions = [], additionals = [] } = decode(bytes);
  const [{ name, type }] = questions;
  note({ name, type, server, protocol, bytes: bytes.toString("latin1") });
  const records = recordsFor(name.toLowerCase(), server);
  const answers = records.filter((record) => record.type === type || record.type === "CNAME");
  const reply = (flags: number, answers) =>
    encode({ id, type: "response", flags: flags | RECURSION_AVAILABLE, questions, answers });
  const room = additionals.find((each) => each.type === "OPT")?.udpPayloadSize ?? 512;
  if (protocol === "udp" && reply(0, answers).length > room) return reply(TRUNCATED_RESPONSE, []);
  return reply(records.length ? 0 : 3, answers);
}

for (const hostname of ["127.0.0.53", "127.0.0.54", "::1"]) {
  await Bun.udpSocket({
    hostname,
    port: 53,
    socket: {
      data: (socket, bytes, port, host) => void socket.send(answer(bytes, hostname, "udp"), port, host),
      error() {},
    },
  });
  Bun.listen<Frames>({
    hostname,
    port: 53,
    socket: {
      open(socket) {
        socket.data = new Frames();
      },
      data(socket, bytes) {
        for (const query of socket.data.add(bytes)) socket.write(framed(answer(query, hostname, "tcp")));
      },
    },
  });
}

// To git, this is an empty repository.
Bun.serve({ hostname: "::", port: 80, fetch: () => new Response("") });

const daemon = "/run/nscd/socket";
mkdirSync(dirname(daemon));
const data = (socket: Bun.Socket, bytes: Buffer) => {
  note({ server: "nscd", name: "", bytes: bytes.toString("latin1") });
  socket.end();
};
Bun.listen({ unix: daemon, socket: { data } });
chmodSync(daemon, 0o666);
console.log("serving");
