/** The policy that `doctor` launches on each engine, and the program that it runs under that policy. */

import { Resolver } from "node:dns/promises";
import { writeFileSync } from "node:fs";
import { SELF } from "../../system/self.ts";

/** No host has this name, and the stub resolver answers for it without asking a server. */
const NAME = "actplane-doctor.invalid";
const [ALLOWED_ADDRESS, DENIED_ADDRESS, UNHEARD_ADDRESS] = ["127.0.0.1", "127.0.0.2", "127.0.0.3"];

interface Check {
  /** The kind of rule, as `doctor` names it to the person. */
  title: string;
  /** Policy text, in which `RULE` stands for the name of the rule that must fire. */
  policy?: string;
  /** Tries what the rule forbids, and says whether that failed. */
  isDenied(rule: string): boolean | Promise<boolean>;
}

const succeeds = (...argv: string[]): boolean => Bun.spawnSync(argv, { stderr: "inherit" }).success;

async function fails(action: () => unknown): Promise<boolean> {
  try {
    await action();
    return false;
  } catch {
    return true;
  }
}

const writeFails = (name: string): Promise<boolean> => fails(() => writeFileSync(name, ""));

async function connectFails(hostname: string): Promise<boolean> {
  const socket = { data(): void {} };
  using server = Bun.listen({ hostname, port: 0, socket });
  return await fails(async () => (await Bun.connect({ hostname, port: server.port, socket })).end());
}

/** Between them, these need every hook and helper that an engine has. The first is the least that a policy needs. */
export const CHECKS: Record<string, Check> = {
  files: {
    title: "files",
    policy: 'rule RULE: block write file "./denied"',
    isDenied: async () => (await writeFails("denied")) && !(await writeFails("allowed")),
  },
  commands: {
    title: "commands",
    policy: 'rule RULE: block exec "env" "--denied"',
    isDenied: () => fails(() => succeeds("/usr/bin/env", "--denied")),
  },
  gates: {
    title: "gates",
    policy: 'rule RULE: block write file "./gated" unless after exec "env" "true" exits 0 since write "./edited"',
    async isDenied() {
      const opens = succeeds("/usr/bin/env", "true") && !(await writeFails("gated"));
      writeFileSync("edited", "text");
      return opens && (await writeFails("gated"));
    },
  },
  labels: {
    title: "labels",
    policy: 'source DOCTOR = file "./secret"\nrule RULE: block write file "./public" if DOCTOR',
    isDenied: () =>
      succeeds("/bin/sh", "-c", "echo text >secret") &&
      !succeeds("/bin/sh", "-c", "cat secret | { read -r line; true >public; }"),
  },
  addresses: {
    title: "addresses",
    policy: `rule RULE:\n  block connect "${DENIED_ADDRESS}"\n  block recv "${UNHEARD_ADDRESS}"`,
    isDenied: () => connectFails(DENIED_ADDRESS),
  },
  names: {
    title: "host names",
    policy: `rule RULE: block connect "${NAME}"`,
    isDenied() {
      const resolver = new Resolver({ timeout: 60_000, tries: 1 });
      resolver.setServers([ALLOWED_ADDRESS]);
      return fails(() => resolver.resolve4(NAME));
    },
  },
  layers: {
    title: "added rules",
    isDenied: (rule) =>
      succeeds(...SELF, "rule", "add", `rule ${rule}: block write file "./added"`) && writeFails("added"),
  },
};

export const ruleOf = (check: string): string => `doctor-${check}`;

export const policyFor = (checks: string[]): string =>
  checks.map((check) => `${CHECKS[check]?.policy?.replace("RULE", ruleOf(check)) ?? ""}\n`).join("");

/** `actplane __trial CHECK...`, inside the run. Prints the name of each check whose operation was denied. */
export async function playTrial(checks: string[]): Promise<void> {
  console.log("started");
  for (const check of checks) {
    const denied = await Promise.try(() => CHECKS[check]?.isDenied(ruleOf(check))).catch(console.error);
    if (denied) console.log(check);
  }
}
