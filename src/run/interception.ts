import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getCACertificates } from "node:tls";
import { covers } from "../compile/proxies.ts";
import { RunAuthority } from "../net/relay/authority.ts";
import type { Decryption } from "../net/relay/gatekeeper.ts";
import type { Secret } from "../net/relay/secrets.ts";
import type { NamePattern } from "../policy/endpoint.ts";
import type { Environment } from "./command-line.ts";
import { authoritiesOf, configuredAuthorities, settingsIn, TRUST_SETTINGS } from "./trust-settings.ts";

/** A secret, and for each layer that declares it, the hosts that may get it. */
export interface HeldSecret extends Secret {
  hosts: NamePattern[][];
}

const namedBy = (hosts: NamePattern[], name: string, port?: number): boolean =>
  hosts.some((host) => covers(host, name, port ?? host.port ?? 0));

/** The hosts whose TLS the relay opens, with the authority that lets it and the secrets that it puts in. */
export class Interception {
  /** The variables that make programs trust the run's authority. */
  readonly variables: Environment = {};
  private readonly authority: RunAuthority;
  private readonly trusted: string[];

  /** Writes the files of authorities into `folder`, which the run can read and not change. */
  constructor(
    private readonly hosts: NamePattern[],
    private readonly secrets: HeldSecret[],
    environment: Environment,
    folder: string,
  ) {
    this.authority = new RunAuthority([...new Set(hosts.map(({ name }) => name))]);
    const system = getCACertificates("system");
    const trusted = new Set(system);
    const files = new Map<string, string>();
    const fileWith = (own: string[]): string => {
      for (const certificate of own) trusted.add(certificate);
      const text = [...own, this.authority.certificate].map((each) => `${each.trim()}\n`).join("");
      return files.getOrInsertComputed(text, () => {
        const file = join(folder, `authorities-${files.size}.pem`);
        writeFileSync(file, text);
        return file;
      });
    };
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const setting of TRUST_SETTINGS) {
      const own = authoritiesOf(setting, environment, system);
      if (own) this.variables[setting.variable] = fileWith(own);
    }
    // No variable gives wget an authority, but one names its file of settings.
    const wgetrc = environment.SYSTEM_WGETRC || "/etc/wgetrc";
    const forWget = fileWith(configuredAuthorities("ca_certificate", [wgetrc], environment));
    this.variables.SYSTEM_WGETRC = join(folder, "wgetrc");
    writeFileSync(this.variables.SYSTEM_WGETRC, `${settingsIn(wgetrc)}\nca_certificate = ${forWget}\n`);
    // Only what was trusted at launch counts. An authority that the run brings could send a secret anywhere.
    this.trusted = [...trusted];
  }

  decrypts(name: string): boolean {
    return namedBy(this.hosts, name);
  }

  decryptionFor(name: string): Decryption | undefined {
    return this.decrypts(name) ? { identity: this.authority.identityFor(name), trusted: this.trusted } : undefined;
  }

  secretsFor(name: string, port: number): Secret[] {
    return this.secrets.filter(({ hosts }) => hosts.every((ofLayer) => namedBy(ofLayer, name, port)));
  }
}
