import { basename, join, resolve } from "node:path";
import type { Layer } from "../compile/layer.ts";
import { Monitor } from "../evaluate/monitor.ts";
import { type Endpoint, type Operation, toBytes } from "../evaluate/operation.ts";
import { parseAddress } from "../policy/endpoint.ts";
import type { Clause } from "../policy/policy.ts";
import { followLinks } from "../project/files.ts";
import { escapeLine } from "../text/display.ts";
import type { Launch } from "./attach/attachment.ts";
import type { Profile } from "./catalogue.ts";
import { optionsOf } from "./options.ts";
import { statePaths } from "./state.ts";

// Nothing is allowed because an agent needs it: that would weaken a rule without its author knowing. Instead the
// policy is asked about each need before the agent starts, and a warning gives the words that would allow it.

interface Need {
  /** Any one of them will do. */
  operations: Operation[];
  without: string;
  remedy(clause: Clause): string;
}

const quoted = (patterns: string[]): string => patterns.map((pattern) => JSON.stringify(pattern)).join(" ");

const unless = (clause: Clause, condition: string): string =>
  clause.unless ? `add to its \`unless\`: or (${condition})` : `add to the clause: unless ${condition}`;

function excepting(paths: string[], { home }: Launch): Need["remedy"] {
  const patterns = quoted(paths.map((path) => (path.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path)));
  return ({ event }) =>
    "patterns" in event && event.patterns.except.length > 0
      ? `add to its \`except\`: ${patterns}`
      : `add after the clause's patterns: except ${patterns}`;
}

/** A pattern that ends in `/` is a folder that the agent works in, and any other a name that it creates. */
function fileNeeds(patterns: string[], without: string, launch: Launch): Need[] {
  return patterns.map((pattern) => {
    const path = toBytes(followLinks(resolve(launch.cwd, pattern.replace("*", ""))));
    const operation: Operation = pattern.endsWith("/")
      ? { op: "open", file: { path: `${path}/state` }, read: true, write: true, create: true }
      : { op: "create", file: { path } };
    return { operations: [operation], without, remedy: excepting(patterns, launch) };
  });
}

function endpointOf(host: string, port: number): Endpoint {
  const address = parseAddress(host === "localhost" ? "127.0.0.1" : host.replace(/^\[|\]$/g, ""));
  return address === undefined ? { kind: "name", name: host } : { kind: "ip", address, port };
}

/** Without its model nothing works, so the login gets a warning of its own only if the model can be reached. */
function networkNeeds({ hosts, loginHosts = [], urlVariable = "" }: Profile, { environment }: Launch): Need[] {
  const url = URL.parse(environment[urlVariable] ?? "");
  const port = Number(url?.port) || (url?.protocol === "http:" ? 80 : 443);
  const need = (without: string, anyOf: string[], allowing = anyOf): Need => ({
    operations: anyOf.map((host) => ({ op: "network", endpoint: endpointOf(host, port), connect: true, recv: true })),
    without,
    remedy: (clause) => unless(clause, `HARNESS and target ${quoted(allowing)}`),
  });
  if (url?.hostname) return [need("reaching its model", [url.hostname])];
  return [
    need("reaching its usual model service", hosts, [...hosts, ...loginHosts]),
    need("renewing a login", loginHosts),
  ];
}

function sandboxFiles({ sandbox }: Profile, { args, environment }: Launch): string[] {
  if (!sandbox || optionsOf(args).some((arg) => sandbox.unless.test(arg))) return [];
  return [...sandbox.creates, ...new Set(["/tmp/", join(environment.TMPDIR || "/tmp", "/")])];
}

function hookNeed({ self, cwd }: Launch): Need {
  const argv = [...self, "hook"].map(toBytes);
  const program = { invoked: argv[0] as string, resolved: argv[0] as string };
  return {
    operations: [{ op: "exec", program, argv, environment: () => [], cwd: toBytes(cwd), origin: "outside" }],
    without: "running the hook that brings it the reasons",
    remedy: (clause) => unless(clause, `target ${quoted([basename(self[0] as string)])}`),
  };
}

/** A warning for each clause that denies the agent something that it cannot work without. */
export function unmetNeeds(profile: Profile, launch: Launch, layers: Layer[]): string[] {
  const monitor = new Monitor(layers, true);
  const agent = monitor.launch();
  const state = statePaths(profile, launch).map((path) => `${path}/`);
  const warningsFor = (need: Need): string[] => {
    const verdicts = need.operations.map((operation) => monitor.judge(agent, operation));
    if (!verdicts.every(({ denied }) => denied)) return [];
    return (verdicts[0]?.firings ?? []).flatMap((firing) => {
      const compiled = layers.find(({ id }) => id === firing.layer)?.clauses[firing.clause];
      if (!firing.denies || !compiled) return [];
      const { rule, clause } = compiled;
      const fault = `rule ${rule.name} (${clause.span.file}:${clause.span.line}) stops ${profile.title} from ${need.without}`;
      return `${escapeLine(fault)}\n  To allow that, ${escapeLine(need.remedy(clause))}`;
    });
  };
  const warnings = [
    ...fileNeeds(state, "keeping its state", launch).flatMap(warningsFor),
    ...fileNeeds(sandboxFiles(profile, launch), "setting up its sandbox", launch).flatMap(warningsFor),
    ...(networkNeeds(profile, launch)
      .map(warningsFor)
      .find(({ length }) => length) ?? []),
    ...warningsFor(hookNeed(launch)),
  ];
  return [...new Set(warnings)];
}
