import type { Layer, Site } from "../compile/layer.ts";
import { matchesWord } from "../compile/pieces.ts";
import { expandBraces, parseGlob } from "../policy/glob.ts";
import type { Pattern, RequestEvent } from "../policy/policy.ts";
import { ClauseState } from "./clause-state.ts";
import { fileMatcher } from "./file-matcher.ts";
import { type Firing, toBytes } from "./operation.ts";
import type { Snapshot } from "./snapshot.ts";

/** One way in which a server can understand an HTTP request. */
export interface Reading {
  method: string;
  /** It starts with `/`, and has no query. */
  path: string;
  /** The request is one of GraphQL that changes nothing. */
  isQuery?: boolean;
}

/** `HOST/PATH` is matched as the absolute path `/HOST/PATH` is, on a machine with no links. */
const NO_SITE: Site = { root: "/", home: "/", worktrees: [], resolve: String, environment: {}, inheritedFiles: [] };

function targetMatcher(patterns: Pattern[]): (target: string) => boolean {
  const include = patterns.flatMap((pattern) =>
    expandBraces(pattern).map((each) => ({
      ...pattern,
      value: `/${each}${each.includes("/") ? "" : "/"}`.toLowerCase(),
    })),
  );
  const matches = fileMatcher({ include, except: [] }, NO_SITE);
  return (target) => matches(toBytes(`/${target.replace(/\/$/, "")}`.toLowerCase()));
}

const matchers = new WeakMap<RequestEvent, (host: string, reading: Reading) => boolean>();

function matcherOf({ methods, targets }: RequestEvent): (host: string, reading: Reading) => boolean {
  const globs = methods.flatMap((pattern) => parseGlob({ ...pattern, value: pattern.value.toUpperCase() }));
  const [included, excepted] = [targetMatcher(targets.include), targetMatcher(targets.except)];
  return (host, { method, path, isQuery }) => {
    const names = isQuery ? [host + path, `${host}${path}#query`] : [host + path];
    return globs.some((glob) => matchesWord(glob, method)) && names.some(included) && !names.some(excepted);
  };
}

/** The `request` clauses that fire on any of a request's readings, for a process in this state. */
export function requestFirings(layers: Layer[], snapshot: Snapshot, host: string, readings: Reading[]): Firing[] {
  const layerOf = (id: number): Layer | undefined => layers.find((layer) => layer.id === id);
  return layers.flatMap((layer) =>
    layer.clauses.flatMap((clause) => {
      const { event } = clause.clause;
      if (event.op !== "request") return [];
      const matches = matchers.getOrInsertComputed(event, matcherOf);
      const reading = readings.find((each) => matches(host, each));
      if (!reading) return [];
      const target = toBytes(`${reading.method} ${host}${reading.path}`);
      // Such a clause has no term that needs a finding, so its first step is its verdict.
      const { done, value } = new ClauseState({ clause, layer, snapshot, layerOf })
        .judge({ op: "request", target })
        .next();
      return (done && value) || [];
    }),
  );
}
