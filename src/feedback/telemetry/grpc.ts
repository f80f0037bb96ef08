// The package's ES build loads grpc-js at run time, where the bundler cannot see it. Its CommonJS build is bundled whole.
export const {
  OTLPLogExporter,
}: typeof import("@opentelemetry/exporter-logs-otlp-grpc") = require("@opentelemetry/exporter-logs-otlp-grpc");
