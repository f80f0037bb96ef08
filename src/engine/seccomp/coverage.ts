import type { LayerTables } from "../../compile/layer.ts";
import { HEADER } from "../../compile/layout.ts";
import { hasLandlockWithoutFiles } from "../../system/landlock.ts";
import { RESERVATIONS, type Reservation } from "../reservations.ts";

/** Which kinds of rule the run's filter traps the calls for. A filter cannot be changed once it is installed. */
export type Coverage = Record<Reservation, boolean>;

const DESCRIPTIONS: Record<Reservation, string> = {
  reads: "a rule on reading files, or a label",
  network: "a rule on hosts or addresses",
};

const needs = (layers: LayerTables[], kind: Reservation): boolean =>
  layers.some(({ words }) => (words[HEADER.uses] as number) & RESERVATIONS[kind]);

export function coverageFor(layers: LayerTables[], reserved: Reservation[]): Coverage {
  const wanted = (kind: Reservation): boolean => reserved.includes(kind) || needs(layers, kind);
  // Without Landlock, only a trap keeps the run from opening /proc/PID/mem of a process outside it.
  return { reads: wanted("reads") || !hasLandlockWithoutFiles(), network: wanted("network") };
}

/** Refuses layers that the filter could not enforce. */
export function requireCovered(coverage: Coverage, layers: LayerTables[]): void {
  const missing = (Object.keys(RESERVATIONS) as Reservation[]).filter((kind) => !coverage[kind] && needs(layers, kind));
  if (missing.length === 0) return;
  const what = missing.map((kind) => DESCRIPTIONS[kind]).join(", or ");
  const options = missing.map((kind) => `--reserve ${kind}`).join(" ");
  throw new Error(
    `this run was launched without ${what}, and the seccomp engine cannot take one on later: ` +
      `launch it again with the rule, or with \`actplane exec ${options}\``,
  );
}
