/** Sends records of the log to an OpenTelemetry collector, as log records. */
import { SeverityNumber } from "@opentelemetry/api";
import { detectResources, envDetector, hostDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BatchLogRecordProcessor, LoggerProvider, type LogRecordExporter } from "@opentelemetry/sdk-logs";
import { version } from "../../../package.json";
import type { RecordOf } from "../log.ts";

/** How long the end of a run waits for a collector. */
const FLUSH_MS = 1000;
const QUEUED_RECORDS = 16384;

const EXPORTERS = {
  "http/protobuf": () => import("@opentelemetry/exporter-logs-otlp-proto"),
  "http/json": () => import("@opentelemetry/exporter-logs-otlp-http"),
  grpc: () => import("./grpc.ts"),
};

export type Exported = RecordOf<"start" | "violation" | "end">;

export interface Collector {
  send(record: Exported): void;
  /** Resolves, within a bounded time, to the number of records that the collector took. */
  close(): Promise<number>;
}

async function openExporter(): Promise<LogRecordExporter> {
  const { OTEL_EXPORTER_OTLP_LOGS_PROTOCOL, OTEL_EXPORTER_OTLP_PROTOCOL } = process.env;
  const protocol = OTEL_EXPORTER_OTLP_LOGS_PROTOCOL || OTEL_EXPORTER_OTLP_PROTOCOL || "http/protobuf";
  if (!Object.hasOwn(EXPORTERS, protocol)) {
    throw new Error(`the OTLP protocol \`${protocol}\` is none of ${Object.keys(EXPORTERS).join(", ")}`);
  }
  // The SDK would pass over a bad address and send to its default one.
  const endpoint = process.env.OTEL_EXPORTER_OTLP_LOGS_ENDPOINT || process.env.OTEL_EXPORTER_OTLP_ENDPOINT;
  if (endpoint && protocol !== "grpc" && !URL.canParse(endpoint)) throw new Error("the OTLP endpoint is not a URL");
  return new (await EXPORTERS[protocol as keyof typeof EXPORTERS]()).OTLPLogExporter();
}

/** The launched command's arguments stay out, since they often hold a prompt. */
function describe(record: Exported): { body: string; warns: boolean; facts: object; others?: object } {
  if (record.type === "start") {
    const { version, audit, command, digests = {} } = record;
    const policies = Object.entries(digests).map(([name, digest]) => `${digest}  ${name}`);
    return { body: "the run started", warns: false, facts: { version, audit, program: command[0], policies } };
  }
  if (record.type === "end") {
    const { status, violations, lost, unmet = [] } = record;
    return { body: "the run ended", warns: unmet.length > 0, facts: { status, violations, lost, unmet } };
  }
  const { reason, pid, program, rule, effect, denied, op, target, domain, count = 1 } = record;
  const others = { "process.pid": pid, "process.executable.path": program };
  return { body: reason, warns: denied, facts: { rule, effect, denied, op, target, domain, count }, others };
}

/** `run` describes the run, and is added to every record. */
export async function openCollector(run: Record<string, string>): Promise<Collector> {
  const inner = await openExporter();
  let delivered = 0;
  const exporter: LogRecordExporter = {
    export: (records, done) =>
      inner.export(records, (result) => {
        if (result.code === 0) delivered += records.length;
        done(result);
      }),
    forceFlush: () => inner.forceFlush(),
    shutdown: () => inner.shutdown(),
  };
  const service = resourceFromAttributes({ "service.name": "actplane", "service.version": version });
  const provider = new LoggerProvider({
    resource: service.merge(detectResources({ detectors: [hostDetector, envDetector] })),
    processors: [new BatchLogRecordProcessor({ exporter, maxQueueSize: QUEUED_RECORDS })],
  });
  const logger = provider.getLogger("actplane", version);
  return {
    send(record) {
      const { body, warns, facts, others } = describe(record);
      const severityText = warns ? "WARN" : "INFO";
      const own = Object.entries({ ...run, ...facts }).map(([key, value]) => [`actplane.${key}`, value]);
      logger.emit({
        eventName: `actplane.${record.type}`,
        timestamp: new Date(record.time),
        severityText,
        severityNumber: SeverityNumber[severityText],
        body,
        attributes: { ...Object.fromEntries(own), ...others },
      });
    },
    async close() {
      await Promise.race([provider.shutdown().catch(() => {}), Bun.sleep(FLUSH_MS)]);
      return delivered;
    },
  };
}
