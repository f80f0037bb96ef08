import { join } from "node:path";
import { type Layer, repositoryOf } from "../../compile/layer.ts";
import { changeClausesOf } from "../../policy/change-terms.ts";
import { type CompiledLayer, siteOf } from "../domain-tree.ts";
import { StateFolder } from "../state-folder.ts";
import type { WatchedLayer } from "./watched-layer.ts";
import type { WatchedProject } from "./watched-project.ts";

/** The state behind a run's rules on commits, pushes and content. A run without such rules loads none of it. */
export class ChangeWatch {
  private readonly projects = new Map<string, WatchedProject>();
  private readonly layers = new Map<number, WatchedLayer>();

  constructor(private readonly runId: string) {}

  /** Must come before the layers bind any process. */
  async prepare(layers: CompiledLayer[]): Promise<void> {
    for (const compiled of layers.filter(({ layer }) => changeClausesOf(layer.policy).length > 0)) {
      const { layer } = compiled;
      const watched = this.layers.get(layer.id) ?? this.watch(compiled);
      this.layers.set(layer.id, Object.assign(watched, { layer }));
      await watched.prepare();
    }
  }

  /** Undefined for a layer that has no such rules. */
  of({ id }: Pick<Layer, "id">): WatchedLayer | undefined {
    return this.layers.get(id);
  }

  private watch({ layer, input }: CompiledLayer): WatchedLayer {
    const { WatchedLayer } = require("./watched-layer.ts") as typeof import("./watched-layer.ts");
    const { WatchedProject } = require("./watched-project.ts") as typeof import("./watched-project.ts");
    const site = { ...siteOf(input), repository: repositoryOf(input.launchSite.site) };
    const project = this.projects.getOrInsertComputed(site.repository.top, () => {
      const state = new StateFolder();
      const scratch = join(state.folderOf(this.runId), `changes-${this.projects.size}`);
      return new WatchedProject(site.repository, scratch, join(state.path, "passes"), performance.timeOrigin);
    });
    return new WatchedLayer(layer, site, project, input.author === "launch" || input.author === "added");
  }
}
