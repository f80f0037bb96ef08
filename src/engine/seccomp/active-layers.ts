import type { Monitor } from "../../evaluate/monitor.ts";

/** What the run's layers, taken together, ask of the engine. */
export class ActiveLayers {
  /** Their `USES` bits. */
  uses: number;
  /** How many times they have changed, by which a verdict that was kept is known to be out of date. */
  generation = 0;

  constructor(private readonly monitor: Monitor) {
    this.uses = monitor.uses;
  }

  /** Call after adding, replacing or removing a layer or a domain. */
  refresh(): void {
    this.uses = this.monitor.uses;
    this.generation++;
  }
}
