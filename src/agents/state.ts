import { basename, join } from "node:path";
import type { Environment } from "../run/command-line.ts";
import type { Profile } from "./catalogue.ts";

/** What decides where an agent keeps its files. */
export interface AgentHome {
  home: string;
  environment: Environment;
}

/** The variables that move every program's files. */
const MOVED_BY = {
  XDG_DATA_HOME: "~/.local/share",
  XDG_STATE_HOME: "~/.local/state",
  XDG_CACHE_HOME: "~/.cache",
  XDG_CONFIG_HOME: "~/.config",
  TMPDIR: "/tmp",
};

/** Where the profile's `state` is for one launch, as absolute paths. */
export function statePaths({ state, movedBy }: Profile, { home, environment }: AgentHome): string[] {
  const moves = Object.entries({ ...movedBy, ...MOVED_BY }).filter(([variable]) => environment[variable]);
  return state.map((path) => {
    const [variable, start] = moves.find(([, each]) => path.startsWith(each)) ?? [];
    if (!variable || !start) return path.replace(/^~/, () => home);
    const rest = path.slice(start.length);
    // A file beside the folder, such as `~/.claude.json` beside `~/.claude`, moves into it.
    return join(environment[variable] as string, /^(\/|$)/.test(rest) ? rest : basename(path));
  });
}
