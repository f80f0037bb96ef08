/** Exports a run's violations when the standard OpenTelemetry variables ask for it. */
import { plural } from "../../text/display.ts";
import type { LogRecord, Violation } from "../log.ts";
import type { Collector } from "./collector.ts";

function wantsExport(environment: NodeJS.ProcessEnv): boolean {
  if (environment.OTEL_SDK_DISABLED?.toLowerCase() === "true") return false;
  if (environment.OTEL_LOGS_EXPORTER && !environment.OTEL_LOGS_EXPORTER.includes("otlp")) return false;
  const names = Object.keys(environment).filter((name) => /^OTEL_EXPORTER_OTLP_(?!TRACES|METRICS|PROFILES)/.test(name));
  return names.some((name) => environment[name]);
}

export interface Telemetry {
  /** Never waits and never throws, since the process that was stopped is waiting for its answer. */
  send(violation: LogRecord & Violation): void;
  /** Waits a bounded time for the collector, and returns a line for the person if records did not arrive. */
  close(): Promise<string | undefined>;
}

/** `run` describes the run, and is added to every record. The SDK is loaded at the first violation. */
export function openTelemetry(run: Record<string, string>): Telemetry | undefined {
  if (!wantsExport(process.env)) return undefined;
  let collector: Promise<Collector> | undefined;
  let sent = 0;
  return {
    send(violation) {
      sent++;
      collector ??= import("./collector.ts").then(({ openCollector }) => openCollector(run));
      // What was not delivered is counted at the end.
      collector.then((opened) => opened.send(violation)).catch(() => {});
    },
    async close() {
      try {
        const missing = sent - ((await (await collector)?.close()) ?? 0);
        return missing > 0 ? `the OpenTelemetry collector did not take ${plural(missing, "violation")}` : undefined;
      } catch (error) {
        return `no violation was exported: ${(error as Error).message}`;
      }
    },
  };
}
