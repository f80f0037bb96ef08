import { expect, test } from "bun:test";
import { once } from "node:events";
import { createServer } from "node:http2";
import { version } from "../../package.json";
import { atEnd } from "../support/cleanup.ts";
import { listenOnLoopback } from "../support/listener.ts";
import { createProject } from "../support/project.ts";

// The run's own ban on the network does not bind its supervisor.
const policy = `rule docs: block write "docs/**" because "Leave the docs alone."
rule tags: notify exec "git" "tag"
rule offline: block connect "*"`;
const STEPS = "denied 'echo >docs/new.md'; git tag";

function collector(status = 200) {
  const requests = [];
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      requests.push({ path: new URL(request.url).pathname, headers: request.headers, body: await request.text() });
      return new Response(null, { status });
    },
  });
  atEnd(() => server.stop(true));
  return { requests, env: { OTEL_EXPORTER_OTLP_ENDPOINT: server.url.origin } };
}

const valuesOf = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

test("the start, violations and the end arrive as log records, with the standard headers and resource", async () => {
  const { requests, env } = collector();
  const project = await createProject({ policy, env });
  const run = await project.steps(STEPS, {
    env: {
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_EXPORTER_OTLP_HEADERS: "x-team=tools",
      OTEL_RESOURCE_ATTRIBUTES: "deployment.environment.name=ci",
    },
  });
  expect(run.stderr).not.toContain("collector");
  expect([requests[0].path, requests[0].headers.get("x-team")]).toEqual(["/v1/logs", "tools"]);
  const batches = requests.map(({ body }) => JSON.parse(body).resourceLogs[0]);
  expect(valuesOf(batches[0].resource.attributes)).toMatchObject({
    "service.name": "actplane",
    "deployment.environment.name": "ci",
  });
  const [start, ...records] = batches.flatMap(({ scopeLogs }) => scopeLogs[0].logRecords);
  const end = records.pop();
  expect([start.eventName, end.eventName]).toEqual(["actplane.start", "actplane.end"]);
  const digest = (await project.shell("sha256sum AGENTS.ap")).trim();
  expect(valuesOf(start.attributes)["actplane.policies"].values).toEqual([{ stringValue: digest }]);
  expect(valuesOf(start.attributes)["actplane.version"]).toBe(version);
  expect(valuesOf(end.attributes)).toMatchObject({ "actplane.status": 0, "actplane.violations": 2 });
  expect(records.map(({ body }) => body.stringValue)).toEqual(run.violations.map(({ reason }) => reason));
  expect(records.map(({ attributes }) => valuesOf(attributes))).toMatchObject([
    { "actplane.rule": "docs", "actplane.denied": true, "actplane.root": project.root },
    { "actplane.rule": "tags", "actplane.denied": false, "actplane.target": "git tag" },
  ]);
});

test("protobuf is the default, a clean run is sent too, and nothing is when switched off", async () => {
  const { requests, env } = collector();
  const project = await createProject({ policy, env });
  await project.steps(STEPS, { env: { OTEL_SDK_DISABLED: "true" } });
  await project.steps(STEPS, { env: { OTEL_LOGS_EXPORTER: "none" } });
  expect(requests).toEqual([]);
  await project.steps("true");
  expect(requests[0].headers.get("content-type")).toBe("application/x-protobuf");
  expect(requests.map(({ body }) => body).join()).toMatch(/actplane\.start.*actplane\.end/s);
});

test("gRPC", async () => {
  let received = "";
  const server = createServer().on("stream", (stream, headers) => {
    received += headers[":path"];
    stream.on("data", (bytes) => (received += bytes));
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" }));
    stream.on("end", () => {
      stream.respond({ "content-type": "application/grpc" }, { waitForTrailers: true });
      stream.end(Buffer.alloc(5));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close());
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
  };
  const run = await (await createProject({ policy, env })).steps(STEPS);
  expect(run.stderr).not.toContain("collector");
  expect(received).toMatch(/LogsService\/Export.*Leave the docs alone/s);
});

test("a collector that is gone, silent, failing or misconfigured changes nothing but a closing line", async () => {
  const listen = () => Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const [gone, silent] = [listen(), listen()];
  const at = ({ port }) => ({ OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${port}` });
  const lost = "the OpenTelemetry collector did not take 4 records";
  const cases = [
    [at(gone), lost],
    // An hour's timeout outlasts the test's own, so a run that waited for it would fail.
    [{ ...at(silent), OTEL_EXPORTER_OTLP_TIMEOUT: "3600000" }, lost],
    [at(await listenOnLoopback()), lost],
    [collector(503).env, lost],
    [{ ...at(silent), OTEL_EXPORTER_OTLP_PROTOCOL: "smoke" }, "the OTLP protocol `smoke` is none of"],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: "not a url" }, "is not a URL"],
  ];
  gone.stop(true);
  atEnd(() => silent.stop(true));
  const project = await createProject({ policy });
  for (const [env, line] of cases) {
    const run = await project.steps(STEPS, { env });
    expect(run.fired).toEqual(["docs", "tags"]);
    expect(run.stderr).toContain(line);
  }
});
