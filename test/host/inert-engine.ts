// The launcher, given a bpf engine whose hooks never fire, as on a kernel with that security module off.
//
//   bun inert-engine.ts ENGINE COMMAND...
import type { Engine } from "../../src/engine/engine.ts";
import { formatError } from "../../src/feedback/error.ts";
import { CommandLine } from "../../src/run/command-line.ts";
import type { EngineChoice } from "../../src/run/engines.ts";
import { hold } from "../../src/run/held.ts";
import { Job } from "../../src/run/job.ts";
import { launch } from "../../src/run/launch.ts";
import { captureSurroundings, exactEnvironment } from "../../src/run/surroundings.ts";

const [engine, ...argv] = process.argv.slice(2);
if (engine === "__held") hold();

const inert = { name: "bpf", filter() {}, async govern() {}, async close() {} } as unknown as Engine;
const options = { policies: [], rules: [], engine: engine as EngineChoice, audit: false, quiet: false };
const job = new Job(captureSurroundings());
await launch(job, new CommandLine(argv, exactEnvironment()), options, { bpf: Promise.resolve(inert) }).catch((error) =>
  console.error(formatError(error)),
);
process.exit();
