import { matchesAnyWord } from "../compile/pieces.ts";
import { type NamePattern, namesIn } from "../policy/endpoint.ts";
import type { Policy } from "../policy/policy.ts";
import { decryptedHosts } from "../policy/requests.ts";
import { Refusal } from "../text/refusal.ts";
import type { CommandLine } from "./command-line.ts";
import type { HeldSecret, Interception } from "./interception.ts";

/** A shorter value turns up in replies by chance, and would be replaced there. */
const SHORTEST_SECRET = 8;

/** A policy's own `secret` outranks its `hide`. Another policy's does not, since a layer can only restrict. */
export const hides = ({ hidden, secrets }: Policy, name: string): boolean =>
  !secrets.some(({ variable }) => variable === name) &&
  hidden.some(({ include, except }) => matchesAnyWord(include, [name]) && !matchesAnyWord(except, [name]));

const nameOf = (entry: string): string => entry.split("=", 1)[0] as string;

/** What a run's policies keep from it: the variables that they hide, and the values that only the relay holds. */
export class WithheldVariables {
  /** Set if the relay must read some hosts' requests. */
  interception?: Interception;
  private readonly declared: Policy["secrets"];

  /** Takes the hidden variables out of the command's environment. */
  constructor(
    private readonly policies: Policy[],
    private readonly command: CommandLine,
  ) {
    command.environment = command.environment.filter((entry) => !policies.some((each) => hides(each, nameOf(entry))));
    this.declared = policies.flatMap(({ secrets }) => secrets);
  }

  /** Swaps each secret for its stand-in, and has the command trust the run's authority. */
  async intercept(folder: string): Promise<void> {
    const { policies, command } = this;
    const hosts = policies.flatMap(decryptedHosts);
    if (hosts.length === 0) return;
    const [{ Interception }, { SecretSwap, standInFor }] = await Promise.all([
      import("./interception.ts"),
      import("../net/relay/secrets.ts"),
    ]);
    const secrets: HeldSecret[] = [];
    const standIns = new Map<string, string>();
    for (const variable of new Set(this.declared.map((each) => each.variable))) {
      const real = command.environment.find((entry) => nameOf(entry) === variable)?.slice(variable.length + 1);
      if (!real) continue;
      if (real.length < SHORTEST_SECRET || /[^ -~\x80-\xff]/.test(real)) {
        throw new Refusal(
          `${variable} cannot be a secret: a token for a header is one line of at least ${SHORTEST_SECRET} characters`,
          `Correct its value, or take it out of the run with \`hide "${variable}"\`.`,
        );
      }
      if (command.argv.some((word) => word.includes(real))) {
        throw new Refusal(
          `the command's arguments hold the value of ${variable}, and any process can read those of actplane`,
          `Have the command read the variable itself, as in: sh -c 'tool --token "$${variable}"'`,
        );
      }
      const hostsOf = (policy: Policy): NamePattern[] =>
        policy.secrets.filter((each) => each.variable === variable).flatMap((each) => each.hosts.flatMap(namesIn));
      const standIn = standIns.getOrInsertComputed(real, standInFor);
      secrets.push({ real, standIn, hosts: policies.map(hostsOf).filter((each) => each.length) });
    }
    // The same token is often in a second variable, or inside a URL.
    const swap = new SecretSwap(secrets);
    command.environment = command.environment.map((entry) => swap.conceal(entry));
    this.interception = new Interception(hosts, secrets, command.variables, folder);
    command.setVariables(this.interception.variables);
  }

  /** Refuses a policy that comes after the launch and needs what only a launch can arrange. */
  admit(policy: Policy): void {
    const names = this.command.environment.map(nameOf);
    const remedy = "Put it in the policy that the run is launched with, and start the run anew.";
    const isDeclared = ({ variable, hosts }: Policy["secrets"][number]): boolean =>
      this.declared.some(
        (each) => each.variable === variable && Bun.deepEquals(each.hosts.map(namesIn), hosts.map(namesIn)),
      );
    const held =
      names.find((name) => hides(policy, name)) ??
      policy.secrets.find((each) => names.includes(each.variable) && !isDeclared(each))?.variable;
    if (held)
      throw new Refusal(`the run's processes hold ${held} already, so it can no longer be kept from them`, remedy);
    // Any one name under a `*.` pattern shows whether all of them are read.
    const read = ({ name, subdomains }: NamePattern) => this.interception?.decrypts(subdomains ? `*.${name}` : name);
    const unread = decryptedHosts({ ...policy, secrets: [] }).find((host) => !read(host));
    if (unread) throw new Refusal(`this run was launched without reading the requests to ${unread.name}`, remedy);
  }
}
