/**
 * actplane, run from its source, as both launcher and root helper. Whenever the file `launcher` or `helper` appears in
 * the folder `$COUNT`, that process says there what it retains.
 */

import { existsSync } from "node:fs";
import { HELPER_ARGUMENT } from "../../src/engine/bpf/availability.ts";
import { Session } from "../../src/engine/bpf/helper/session.ts";
import { reportRetained } from "../support/retained.ts";

const { COUNT } = process.env;
const answer = (name) => existsSync(`${COUNT}/${name}`) && reportRetained(`${COUNT}/${name}`);

if (process.argv[2] === HELPER_ARGUMENT) {
  // The helper has no event loop, so it looks whenever a report has woken it.
  const { forwardEvents } = Session.prototype;
  Session.prototype.forwardEvents = function () {
    forwardEvents.call(this);
    answer("helper");
  };
} else {
  setInterval(() => answer("launcher"), 100).unref();
  const { spawn } = Bun;
  Bun.spawn = (argv, options) =>
    argv.at?.(-1) === HELPER_ARGUMENT
      ? spawn([process.execPath, import.meta.path, HELPER_ARGUMENT], { ...options, env: { COUNT } })
      : spawn(argv, options);
}

await import("../../src/cli/main.ts");
