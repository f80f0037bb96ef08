import { closeSync, openSync, writeFileSync } from "node:fs";
import { O } from "../../system/constants.ts";
import { type Engine, EngineUnavailable } from "../engine.ts";
import type { LocalPart } from "../protocol.ts";
import { requireKernel, requirePrivilege, SETUP_REMEDY } from "./availability.ts";
import { Connection } from "./connection.ts";
import { readImage } from "./identity.ts";
import { locateScript } from "./locate-script.ts";

/** Resolves once the kernel engine is loaded and has really denied a probe. */
export async function openBpfEngine(): Promise<Engine> {
  requireKernel();
  requirePrivilege();
  const helper = new Connection();
  try {
    await helper.link.call("open", readImage().id, process.pid);
  } catch (error) {
    helper.leave();
    if (error instanceof EngineUnavailable) throw error;
    const { message } = error as Error;
    throw new EngineUnavailable(message, message.includes("sudo") ? SETUP_REMEDY : undefined);
  }
  return helper.link.asEngine(localPart(helper));
}

import { labelFiles } from "./label-files.ts";

/** Holds no privilege and no state: the helper does all that touches the kernel. */
function localPart(helper: Connection): LocalPart & Pick<Engine, "labelFiles"> {
  const { link } = helper;
  let killFile: string | undefined;
  return {
    name: "bpf",
    filter: () => undefined,
    async govern({ process: { pid }, layers, root, knownAgent, events }) {
      link.events = Object.assign(Object.create(events), { onScript: locateScript });
      helper.onLoss = (error) => {
        abandon(killFile);
        events.onFailure(error);
      };
      const project = openSync(root, O.PATH);
      try {
        killFile = await link.call<string>("govern", pid, project, knownAgent, layers);
      } finally {
        closeSync(project);
      }
    },
    labelFiles: (files) => labelFiles(link, files),
    async close() {
      // If the helper dies first, `onLoss` kills the run and tells the launcher.
      await link.call("close").catch(() => {});
      helper.leave();
    },
  };
}

/** Kills the run of a helper that has died. The pinned hooks still hold, but nobody would hear their reasons. */
function abandon(killFile: string | undefined): void {
  try {
    if (killFile) writeFileSync(killFile, "1");
    // A helper that is given no run clears what the last one left.
    new Connection().leave();
  } catch {
    // The cgroup is gone already, or the next run will clear it.
  }
}
