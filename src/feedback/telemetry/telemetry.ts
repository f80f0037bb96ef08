/** Exports a run's start, violations and end when the standard OpenTelemetry variables ask for it. */
import { plural } from "../../text/display.ts";
import type { Collector, Exported } from "./collector.ts";

function wantsExport(environment: NodeJS.ProcessEnv): boolean {
  if (environment.OTEL_SDK_DISABLED?.toLowerCase() === "true") return false;
  if (environment.OTEL_LOGS_EXPORTER && !environment.OTEL_LOGS_EXPORTER.includes("otlp")) return false;
  const names = Object.keys(environment).filter((name) => /^OTEL_EXPORTER_OTLP_(?!TRACES|METRICS|PROFILES)/.test(name));
  return names.some((name) => environment[name]);
}

export interface Telemetry {
  /** Never waits and never throws, since the process that was stopped is waiting for its answer. */
  send(record: Exported): void;
  /** Waits a bounded time for the collector, and returns a line for the person if records did not arrive. */
  close(): Promise<string | undefined>;
}

/** `run` describes the run, and is added to every record. */
export function openTelemetry(run: Record<string, string>): Telemetry | undefined {
  if (!wantsExport(process.env)) return undefined;
  let collector: Promise<Collector> | undefined;
  let sent = 0;
  return {
    send(record) {
      sent++;
      collector ??= import("./collector.ts").then(({ openCollector }) => openCollector(run));
      // What was not delivered is counted at the end.
      collector.then((opened) => opened.send(record)).catch(() => {});
    },
    async close() {
      try {
        const missing = sent - ((await (await collector)?.close()) ?? 0);
        return missing > 0 ? `the OpenTelemetry collector did not take ${plural(missing, "record")}` : undefined;
      } catch (error) {
        return `no record was exported: ${(error as Error).message}`;
      }
    },
  };
}
