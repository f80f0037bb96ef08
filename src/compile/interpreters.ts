import { choose, OPTION, WHOLE } from "./arguments.ts";
import { VIEW } from "./layout.ts";
import type { Machine } from "./machine.ts";
import { OptionSet, parseOptions } from "./options.ts";
import { END, type Piece } from "./pieces.ts";
import type { Interpreter } from "./programs/known.ts";
import type { Step, Tables } from "./tables.ts";

/** The mode that finds the script or module which an interpreter is asked to run. */
export function interpreterMode(tables: Tables, { options, stops, modules }: Interpreter): Machine {
  const [ending, module] = [parseOptions(stops), parseOptions(modules ? "-m=" : "")];
  const set = new OptionSet(tables, [...parseOptions(options), ...module], {});
  const exact = (list: typeof ending): Piece[][] =>
    list.flatMap((option) => set.starts(option)).map((start) => [...start, END]);
  const then = (step: Omit<Step, "machines">): Machine =>
    choose(tables, tables.machine(), [WHOLE], { machines: [], ...step });
  const mode = then({ view: VIEW.script });
  const add = (patterns: Piece[][], step: Omit<Step, "machines">): Machine =>
    choose(tables, mode, patterns, { machines: [], ...step });
  add([OPTION, ["+", ...WHOLE]], { next: mode });
  add([...exact(set.options.filter(({ value }) => value === "needed")), [`+o${END}`]], { next: then({ next: mode }) });
  for (const option of module) {
    add(
      set.starts(option).map((start) => [...start, ...WHOLE]),
      { view: VIEW.attachedModule },
    );
    add(exact(module), { next: then({ view: VIEW.module }) });
  }
  add(
    [
      [`-${END}`],
      ...ending
        .flatMap((option) => set.starts(option))
        .map((start) => [...start, ...(start.length > 1 ? WHOLE : [END])]),
    ],
    {},
  );
  add([[`--${END}`]], { next: then({ view: VIEW.script }) });
  return then({ next: mode });
}
