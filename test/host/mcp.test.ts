import { expect, test } from "bun:test";
import { BINARY, type Running } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const POLICY = `
source SECRET = file ".env"
rule tested:
  block exec "git" "commit" unless after exec "go" "test" exits 0
  because "Test first."
`;

/** Speaks to a server over its standard streams. */
async function connect(server: Running) {
  let id = 0;
  const send = (message: object) => server.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const request = async (method: string, params: object) => {
    const mark = `"id":${++id}}\n`;
    send({ id, method, params });
    await server.waitFor(mark);
    return JSON.parse(server.output.split("\n").find((line) => `${line}\n`.endsWith(mark)) as string).result;
  };
  const clientInfo = { name: "test", version: "1" };
  await request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  send({ method: "notifications/initialized" });
  return async (name: string, input = {}): Promise<string> => {
    const { content, isError } = await request("tools/call", { name, arguments: input });
    return `${isError ? "error: " : ""}${content[0].text}`;
  };
}

test("in a run, the server explains the rules and can add one", async () => {
  const project = await createProject({ policy: POLICY });
  const script = "git commit -qm x 2>/dev/null; actplane mcp; touch src/new.go";
  const { running, finished } = project.start(["sh", "-c", script], { stdin: "pipe" });
  const call = await connect(running);

  expect(await call("rules")).toBe(
    '- tested [block exec "git" "commit" unless after exec "go" "test" exits 0] Test first.',
  );
  expect(await call("status")).toContain("gate closed");
  expect(await call("why")).toContain("blocked `git commit -qm x`");
  expect(await call("why", { command: ["git", "commit"] })).toContain("Test first.");
  expect(await call("why", { command: ["git", "status"] })).not.toContain("Test first.");
  expect(await call("check_policy", { text: POLICY })).toBe("draft: ok: 1 rule");
  expect(await call("add_rule", { text: 'source SECRET = file "x"\nblock write "y"' })).toStartWith("error: ");
  expect(await call("add_rule", { text: 'rule frozen: block write "src/**"' })).toContain("added frozen");
  expect(await call("rules")).toContain("- frozen");

  running.child.stdin.end();
  expect((await finished).fired).toEqual(["frozen", "tested"]);
  expect(project.exists("src/new.go")).toBe(false);
});

test("outside a run, the server answers from the project's policy and adds nothing", async () => {
  const project = await createProject({ policy: POLICY });
  const server = project.spawn([BINARY, "mcp"], { stdin: "pipe" });
  const call = await connect(server);

  expect(await call("rules")).toContain("- tested");
  expect(await call("language")).toContain("lineage-includes");
  expect(await call("why", { command: ["git", "commit"] })).toContain("Test first.");
  expect(await call("status")).toStartWith("error: actplane: no run is live");
  expect(await call("add_rule", { text: 'block write "x"' })).toContain("the caller is in no run");
  expect(await call("check_policy", { text: 'blok write "x"' })).toMatch(/^error: .*draft:1:1/);
  const failing = 'block write "x"\ntest "t":\n  write "x" => allow';
  expect(await call("check_policy", { text: failing })).toMatch(/^error: .*1 of 1 test failed/s);

  server.child.stdin.end();
  expect(await server.finished).toMatchObject({ status: 0, stderr: "" });
});
