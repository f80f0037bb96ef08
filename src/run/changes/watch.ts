import { join } from "node:path";
import { type Layer, repositoryOf } from "../../compile/layer.ts";
import type { Firing, Operation } from "../../evaluate/operation.ts";
import { changeClausesOf, changeTermsOf } from "../../policy/change-terms.ts";
import type { Rule } from "../../policy/policy.ts";
import { type CompiledLayer, siteOf } from "../domain-tree.ts";
import { StateFolder } from "../state-folder.ts";
import type { ActorState } from "./clauses.ts";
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

  /** The firings on what a turn leaves behind, or on the commit or push that a command would make. */
  async judge(operation: Operation, state: ActorState): Promise<Firing[]> {
    const firings: Firing[] = [];
    for (const watched of state.snapshot.layers.flatMap((layer) => this.of(layer) ?? [])) {
      if (operation.op === "finish") firings.push(...(await (await import("./finish.ts")).judgeFinish(watched, state)));
      else if (operation.op === "exec")
        firings.push(...(await (await import("./predict-change.ts")).predictChange(watched, state, operation)));
    }
    return firings;
  }

  /** For `status`: how each command that the rule waits for stands in the launch's worktree. */
  async describe(layer: Layer, { clauses }: Rule): Promise<string[]> {
    const watched = this.of(layer);
    const lines = new Set<string>();
    for (const term of clauses.flatMap(changeTermsOf)) {
      if (!watched || term.kind !== "passed") continue;
      const { value, why } = await (await import("./findings.ts")).passFinding(watched, term, watched.project.launched);
      lines.add(`pass ${value ? "fresh" : "missing"}: ${why}`);
    }
    return [...lines];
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
