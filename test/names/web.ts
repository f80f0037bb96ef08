/** Runs in the lab's namespaces: one server for several sites, a proxy, and a service that speaks first. */
import { appendFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { RunAuthority } from "../../src/net/relay/authority.ts";

const SITES = ["api.test", "evil.test", "other.test", "github.com", "api.github.com"];
/** The only address on which the sites are served. The name servers give the others for the other names. */
const SHARED_ADDRESS = "192.0.2.10";
const MEBIBYTE = Buffer.alloc(1 << 20, "x");

const folder = process.argv[2];
const note = (seen: object) => appendFileSync(`${folder}/requests`, `${JSON.stringify(seen)}\n`);
const authority = new RunAuthority(["test", "github.com"]);
writeFileSync(`${folder}/authority.pem`, authority.certificate);

async function* events(next: Promise<void>) {
  yield "data: first\n\n";
  await next;
  yield "data: second\n\n";
}

let goOn = Promise.withResolvers<void>();

async function fetch(request: Request, server: Bun.Server<string>): Promise<Response | undefined> {
  const { hostname, pathname, searchParams } = new URL(request.url);
  const authorization = request.headers.get("authorization") ?? "";
  if (!searchParams.has("unnoted")) note({ site: hostname, method: request.method, path: pathname, authorization });
  if (pathname === "/socket") return void server.upgrade(request, { data: authorization });
  if (pathname === "/events") {
    goOn = Promise.withResolvers();
    return new Response(events(goOn.promise));
  }
  if (pathname === "/go-on") goOn.resolve();
  if (pathname === "/large") {
    return new Response(async function* () {
      for (let count = Number(searchParams.get("mebibytes")); count > 0; count--) yield MEBIBYTE;
    });
  }
  if (pathname === "/count") return new Response(String((await request.bytes()).length));
  // To git, this is an empty repository that needs a password.
  if (pathname.startsWith("/repo")) {
    return new Response("", authorization ? {} : { status: 401, headers: { "WWW-Authenticate": 'Basic realm="x"' } });
  }
  return Response.json({ site: hostname, username: authorization, data: {} });
}

const websocket = { message: (socket, text) => void socket.send(`${text} ${socket.data}`) };
const tls = SITES.map((serverName) => ({ serverName, ...authority.identityFor(serverName) }));
Bun.serve({ hostname: "::", port: 443, tls, fetch, websocket, maxRequestBodySize: 1 << 30 });
Bun.serve({ hostname: "::", port: 8080, fetch, websocket });

createServer((client) => {
  client.on("error", () => {}).write("220 ready\n");
  client.pipe(client);
}).listen(2525, "::");

createServer((client) => {
  client.on("error", () => {});
  client.once("data", (head) => {
    const [method, target] = String(head).split(" ");
    note({ site: "proxy", method, path: target });
    const port = method === "CONNECT" ? target.split(":")[1] : new URL(target).port;
    const server = connect(Number(port), SHARED_ADDRESS).on("error", () => client.destroy());
    if (method === "CONNECT") client.write("HTTP/1.1 200 OK\r\n\r\n");
    else server.write(String(head).replace(/http:\/\/[^/]*/, ""));
    client.pipe(server).pipe(client);
  });
}).listen(3128, "::");
