// The launcher, given a bpf engine whose hooks never fire, as on a kernel with that security module off.
//
//   bun inert-engine.ts ENGINE COMMAND...
import type { Engine } from "../../src/engine/engine.ts";
import { CommandProcess } from "../../src/launch/command-process.ts";
import type { EngineChoice } from "../../src/launch/engines.ts";
import { hold } from "../../src/launch/held-process.ts";
import { captureInheritedState, exactEnvironment } from "../../src/launch/inherited-state.ts";
import { launch } from "../../src/launch/launch.ts";
import { CommandLine } from "../../src/run/command-line.ts";
import { formatError } from "../../src/text/error.ts";

const [engine, ...argv] = process.argv.slice(2);
if (engine === "__held") hold();

const inert = { name: "bpf", filter() {}, async govern() {}, async close() {} } as unknown as Engine;
const options = { policies: [], rules: [], reserved: [], engine: engine as EngineChoice, audit: false, quiet: false };
const child = new CommandProcess(captureInheritedState());
await launch(child, new CommandLine(argv, exactEnvironment()), options, { bpf: Promise.resolve(inert) }).catch(
  (error) => console.error(formatError(error)),
);
process.exit();
