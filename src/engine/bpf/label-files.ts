import { closeSync, openSync } from "node:fs";
import { baseName } from "../../evaluate/labels.ts";
import { O } from "../../system/constants.ts";
import type { Engine } from "../engine.ts";
import type { EngineLink } from "../engine-link.ts";
import { FILES_AT_ONCE } from "./abi.ts";

/** The launcher opens the files, with the user's own rights, and the helper takes them from its descriptors. */
export async function labelFiles(link: EngineLink, files: Parameters<Engine["labelFiles"]>[0]): Promise<void> {
  for (let start = 0; start < files.length; start += FILES_AT_ONCE) {
    using opened = new DisposableStack();
    const batch = files.slice(start, start + FILES_AT_ONCE).map(({ layer, slot, path, folder }) => {
      const fd = opened.adopt(openSync(Buffer.from(path, "latin1"), O.PATH), closeSync);
      return { layer, slot, fd, name: baseName(path), folder };
    });
    await link.call("labelFiles", batch);
  }
}
