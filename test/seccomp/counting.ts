/** Whenever the file `$COUNT` appears, the supervisor says there what it retains. */

import { existsSync } from "node:fs";
import { Dispatcher } from "../../src/engine/seccomp/dispatcher.ts";
import { countObjects, reportRetained } from "../support/retained.ts";

const request = process.env.COUNT as string;
const { onTick } = Dispatcher.prototype;

Dispatcher.prototype.onTick = function (nowMs) {
  if (existsSync(request)) {
    const unswept = countObjects();
    // What has ended is dropped in batches, by the second sweep that finds it so.
    for (let sweeps = 0; sweeps < 2; sweeps++) {
      this.run.tree.sweep();
      this.run.openObjects.sweep();
    }
    reportRetained(request, { unswept });
  }
  return onTick.call(this, nowMs);
};
