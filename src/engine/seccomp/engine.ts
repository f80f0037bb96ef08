import { adoptSocket } from "../../system/adopted-socket.ts";
import { lendWords } from "../../system/lent-words.ts";
import { socketPair } from "../../system/unix.ts";
import { type Engine, EngineUnavailable } from "../engine.ts";
import { EngineLink } from "../engine-link.ts";
import type { TraceEvent } from "../protocol.ts";
import { requireKernel } from "./availability.ts";
import { type Coverage, coverageFor } from "./coverage.ts";
import { Tracer } from "./tracer/tracer.ts";

/**
 * Starts the supervisor on a thread of its own, so that a trapped call never waits for the log, the stub resolver or
 * telemetry. A process would not do: under Yama, only an ancestor of the run may read its memory.
 */
export async function openSeccompEngine(): Promise<Engine> {
  requireKernel();
  const [ours, theirs] = socketPair();
  const thread = new Worker(new URL("./supervisor.thread.ts", import.meta.url), { argv: [theirs] });
  thread.unref();
  const socket = await adoptSocket(ours, (chunk) => void link.receive(chunk));
  const link: EngineLink = new EngineLink(socket);
  thread.addEventListener("error", ({ message }) => {
    const error = new Error(`the supervisor's thread has ended: ${message}`);
    if (link.end(error)) link.events?.onFailure(error);
  });
  let prepared: { coverage: Coverage; filter: Uint8Array } | undefined;
  let tracer: Tracer | undefined;
  return link.asEngine({
    name: "seccomp",
    async filter(layers, reserved) {
      // The supervisor makes it, so that this thread need not load the handlers that it lists.
      const coverage = coverageFor(layers, reserved);
      prepared = { coverage, filter: Uint8Array.fromBase64(await link.call<string>("filter", coverage)) };
      return prepared.filter;
    },
    async govern({ events, layers, ...run }) {
      if (!prepared || run.process.listener === undefined)
        throw new EngineUnavailable("the command's process has no seccomp listener");
      const { coverage, filter } = prepared;
      const onTrace = (step: TraceEvent[1], tid: number, call: number): void => {
        tracer ??= new Tracer(filter, run.process.pid);
        tracer[step](tid, call);
      };
      link.events = Object.assign({ onTrace }, events);
      // Tables come to megabytes, which would take longer to send than all the rest of this call.
      const tables = layers.map(({ id, words }) => ({ id, ...lendWords(words) }));
      await link.call("govern", run, tables, coverage);
    },
    async close() {
      // The call fails only if the thread has ended, which the launcher has been told.
      await link.call("close").catch(() => {});
      tracer?.close();
      if (link.end(new Error("the run is not live"))) socket.close();
    },
  });
}
