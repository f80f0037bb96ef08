import { existsSync, realpathSync } from "node:fs";
import { basename } from "node:path";
import type { Layer } from "../compile/layer.ts";
import { Monitor } from "../evaluate/monitor.ts";
import { type Endpoint, type Operation, toBytes } from "../evaluate/operation.ts";
import { escapeLine } from "../feedback/text.ts";
import { parseAddress } from "../policy/endpoint.ts";
import type { Clause } from "../policy/policy.ts";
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

function stateNeeds(profile: Profile, launch: Launch): Need[] {
  const paths = profile.state(launch);
  const shown = paths.map((path) => (path.startsWith(`${launch.home}/`) ? `~${path.slice(launch.home.length)}` : path));
  const patterns = quoted(shown.map((path) => `${path}/`));
  return paths.map((path) => {
    const file = { path: toBytes(`${existsSync(path) ? realpathSync(path) : path.replace("*", "")}/state`) };
    return {
      operations: [{ op: "open", file, read: true, write: true, create: true }],
      without: "keeping its state",
      remedy: ({ event }) =>
        "patterns" in event && event.patterns.except.length > 0
          ? `add to its \`except\`: ${patterns}`
          : `add after the clause's patterns: except ${patterns}`,
    };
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
  const warnings = [...stateNeeds(profile, launch), modelNeed(profile, launch), hookNeed(launch)].flatMap((need) => {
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
