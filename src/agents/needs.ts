import { basename, resolve } from "node:path";
import type { Layer } from "../compile/layer.ts";
import { Monitor } from "../evaluate/monitor.ts";
import { type Endpoint, type Operation, toBytes } from "../evaluate/operation.ts";
import { parseAddress } from "../policy/endpoint.ts";
import type { Clause } from "../policy/policy.ts";
import { followLinks } from "../project/files.ts";
import { escapeLine } from "../text/display.ts";
import type { Launch, Profile } from "./profile.ts";

// Nothing is allowed because an agent needs it: that would weaken a rule behind its author's back.
// The needs are put to the policy before the launch instead, and each one denied names its own remedy.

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
    const path = toBytes(followLinks(resolve(pattern.replace("*", ""))));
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

function modelNeed({ model }: Profile, { environment }: Launch): Need {
  const url = URL.parse(environment[model.variable ?? ""] ?? "");
  const hosts = url?.hostname ? [url.hostname] : model.hosts;
  const port = Number(url?.port) || (url?.protocol === "http:" ? 80 : 443);
  return {
    operations: hosts.map((host) => ({ op: "network", endpoint: endpointOf(host, port), connect: true, recv: true })),
    without: url ? "reaching its model" : "reaching its usual model service",
    remedy: (clause) => unless(clause, `HARNESS and target ${quoted(hosts)}`),
  };
}

function hookNeed({ self }: Launch): Need {
  const argv = [...self, "hook"].map(toBytes);
  const program = { invoked: argv[0] as string, resolved: argv[0] as string };
  return {
    operations: [{ op: "exec", program, argv, environment: () => [], cwd: toBytes(process.cwd()), origin: "outside" }],
    without: "running the hook that brings it the reasons",
    remedy: (clause) => unless(clause, `target ${quoted([basename(self[0] as string)])}`),
  };
}

/** A warning for each clause that denies the agent something that it cannot work without. */
export function unmetNeeds(profile: Profile, launch: Launch, layers: Layer[]): string[] {
  const monitor = new Monitor(layers, true);
  const agent = monitor.launch();
  const state = profile.state(launch).map((path) => `${path}/`);
  const needs = [
    ...fileNeeds(state, "keeping its state", launch),
    ...fileNeeds(profile.sandboxFiles?.(launch) ?? [], "setting up its sandbox", launch),
    modelNeed(profile, launch),
    hookNeed(launch),
  ];
  const warnings = needs.flatMap((need) => {
    const verdicts = need.operations.map((operation) => monitor.judge(agent, operation));
    if (!verdicts.every(({ denied }) => denied)) return [];
    return (verdicts[0]?.firings ?? []).flatMap((firing) => {
      const compiled = layers.find(({ id }) => id === firing.layer)?.clauses[firing.clause];
      if (!firing.denies || !compiled) return [];
      const { rule, clause } = compiled;
      const fault = `rule ${rule.name} (${clause.span.file}:${clause.span.line}) stops ${profile.title} from ${need.without}`;
      return `${escapeLine(fault)}\n  To allow that, ${escapeLine(need.remedy(clause))}`;
    });
  });
  return [...new Set(warnings)];
}
