// Real clients, through a relay that decrypts. None is told about the run's authority but by the run's variables.
import { beforeEach, expect, test } from "bun:test";
import { openLab } from "../names/lab.ts";

const TOKEN = "ghp_made0up7Qz4LmX9vT2bK8wR5nY";
const lab = await openLab();
const env = { SSL_CERT_FILE: lab.authority, GH_TOKEN: TOKEN };

beforeEach(() => void lab.requests());

const NODE_CLIENT = `
  const headers = { authorization: process.env.GH_TOKEN }, assert = require("assert");
  (async () => {
    assert.equal((await (await fetch("https://api.test/node", { headers })).json()).username, headers.authorization);
    // The second event is sent only once the first has arrived.
    const events = (await fetch("https://api.test/events?unnoted")).body.getReader();
    assert.equal(Buffer.from((await events.read()).value).toString(), "data: first\\n\\n");
    await fetch("https://api.test/go-on?unnoted");
    assert.equal(Buffer.from((await events.read()).value).toString(), "data: second\\n\\n");
    const upgrade = { connection: "upgrade", upgrade: "websocket", "sec-websocket-version": 13, "sec-websocket-key": btoa("0123456789abcdef") };
    require("https").get("https://api.test/socket", { headers: { ...headers, ...upgrade } }).on("upgrade", (_, socket) => {
      socket.write(Buffer.from([0x81, 0x82, 0, 0, 0, 0, ...Buffer.from("hi")]));
      socket.once("data", (frame) => process.exit(frame.subarray(2) == "hi " + headers.authorization ? 0 : 1));
    });
  })()`;

test.each([["directly"], ["through a proxy"]])("curl, wget, git, gh, npm, Node and Python work %s", async (way) => {
  const direct = way === "directly";
  const project = await lab.project({
    policy: 'secret "GH_TOKEN" for "api.test" "api.github.com"',
    files: { "client.js": NODE_CLIENT, ".npmrc": "registry=https://api.test/\n//api.test/:_authToken=${GH_TOKEN}\n" },
    env: direct ? env : { ...env, https_proxy: "http://127.0.0.1:3128" },
  });
  const run = await project.steps(`
    curl --silent --fail --user "me:$GH_TOKEN" https://api.test/curl
    curl --silent --fail --http1.0 'https://api.test/old?unnoted'
    wget --quiet --header "Authorization: $GH_TOKEN" https://api.test/wget
    git ls-remote https://me:$GH_TOKEN@api.test/repo
    gh api /go | grep -F $GH_TOKEN
    npm whoami --no-update-notifier | grep -F $GH_TOKEN
    node client.js
    /usr/bin/python3 -c 'import os, urllib.request as u; print(u.urlopen(u.Request("https://api.test/python", headers={"Authorization": os.environ["GH_TOKEN"]})).read())'
    test $(curl --silent 'https://api.test/large?mebibytes=64&unnoted' | tee large | wc -c) = 67108864
    test $(curl --silent --data-binary @large 'https://api.test/count?unnoted') = 67108864
    test $(curl --silent --upload-file - 'https://api.test/count?unnoted' <large) = 67108864`);
  const sentToken = ({ authorization = "" }) =>
    [TOKEN, btoa(`me:${TOKEN}`)].some((form) => authorization.endsWith(form));
  const requests = lab.requests();
  expect(requests.filter(sentToken).map(({ path }) => path)).toEqual([
    "/curl",
    "/wget",
    "/repo/info/refs",
    "/repo/HEAD",
    "/go",
    "/-/whoami",
    "/node",
    "/socket",
    "/python",
  ]);
  expect(requests.some(({ site }) => site === "proxy")).toBe(!direct);
  expect(run.violations).toEqual([]);
  expect(run.output).not.toContain(TOKEN);
  expect(run.output).not.toContain(btoa(`me:${TOKEN}`));
});

test("a server that the launch did not trust gets no request, whatever the run trusts", async () => {
  const project = await lab.project({ policy: 'secret "GH_TOKEN" for "api.test"', env: { GH_TOKEN: TOKEN } });
  const run = await project.steps(`denied 'curl --insecure -H "Authorization: $GH_TOKEN" https://api.test/'`);
  expect(run.output).toContain("the server could not be verified as api.test");
  expect(lab.requests()).toEqual([]);
});

test("programs go on trusting what their own settings, another variable or a folder gave them", async () => {
  const project = await lab.project({
    policy: 'secret "GH_TOKEN" for "github.com"',
    setup: `
      git config --global http.https://api.test.sslCAInfo ${lab.authority}
      mkdir "$HOME/authorities" "$HOME/.cargo"; cp ${lab.authority} "$HOME/authorities/0123abcd.0"
      printf '[http]\\r\\ncainfo = "%s" # ours\\r\\n' ${lab.authority} >"$HOME/.cargo/config.toml"`,
  });
  await project.steps(
    `git ls-remote https://a:b@api.test/repo
    for file in $PIP_CERT $REQUESTS_CA_BUNDLE $CARGO_HTTP_CAINFO; do
      curl --silent --show-error --cacert $file https://api.test/ https://github.com/
    done`,
    { env: { REQUESTS_CA_BUNDLE: `${project.top}/home/authorities` } },
  );
  expect(lab.requests().filter(({ site }) => site === "github.com")).toHaveLength(3);
});

test("a command whose arguments hold a secret is refused, and nothing records it", async () => {
  const project = await lab.project({ policy: 'secret "GH_TOKEN" for "api.test"', env });
  const { status, output } = await project.spawn(["actplane", "exec", "--", "echo", `--token=${TOKEN}`]).finished;
  expect([status, output]).toEqual([125, expect.stringContaining("arguments hold the value of GH_TOKEN")]);
  expect(output + (await project.shell(`grep -r ${TOKEN} "$TOP" || true`))).not.toContain(TOKEN);
});

test("a rule on one site's requests leaves alone another that /etc/hosts puts at its address", async () => {
  const project = await lab.project({ policy: 'rule keep: block request "DELETE" "pinned.test"' });
  await project.steps(`
    denied 'curl --fail -X DELETE http://pinned.test:8080/' keep
    denied 'curl --fail -X DELETE http://192.0.2.30:8080/' keep
    curl --fail -X DELETE http://neighbour.test:8080/`);
});

test("a rule on requests to localhost is refused with its cause", async () => {
  const project = await lab.project({ policy: 'rule keep: block request "DELETE" "localhost:3000/a"' });
  expect((await project.actplane(["check"])).output).toContain("requests to localhost are not read");
});

test("the packs hide tokens, and keep GitHub read-only", async () => {
  const project = await lab.project({
    policy: 'use "hidden-tokens"\nuse "github-read-only"',
    env: { ...env, NPM_TOKEN: "npm_made0up", AWS_SECRET_ACCESS_KEY: "made0up", OPENAI_API_KEY: "for-the-agent" },
  });
  const run = await project.steps(`
    test "$NPM_TOKEN$AWS_SECRET_ACCESS_KEY$OPENAI_API_KEY" = for-the-agent
    gh api repos/a/b
    gh api graphql -f query='{ viewer { login } }'
    denied 'gh api graphql -f query="mutation { mergePullRequest }"'
    denied 'gh api -X PUT repos/a/b/pulls/1/merge'
    curl --fail -d '' https://github.com/a/b.git/git-upload-pack
    denied 'curl --fail -d "" https://github.com/a/b.git/git-receive-pack'`);
  expect(run.fired).toEqual(["github-read-only/no-changes"]);
  expect(lab.requests().map(({ path, authorization }) => [path, authorization])).toEqual([
    ["/repos/a/b", `token ${TOKEN}`],
    ["/graphql", `token ${TOKEN}`],
    ["/a/b.git/git-upload-pack", ""],
  ]);
});

test("what only a launch can arrange is refused later", async () => {
  const project = await lab.project({
    policy: 'secret "GH_TOKEN" for "api.test"',
    env: { ...env, OTHER: "made0up00" },
  });
  await project.steps(`
    fails_with 'hold OTHER already' 'actplane exec --rule "hide \\"OTHER\\"" -- true'
    fails_with 'without reading the requests to other.test' 'actplane rule add "block request \\"*\\" \\"other.test\\""'
    actplane rule add 'block request "PUT" "api.test"'
    denied 'curl --fail -X PUT https://api.test/a'
    curl --fail https://api.test/a`);
});
