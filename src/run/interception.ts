import { existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { getCACertificates } from "node:tls";
import { covers } from "../compile/proxies.ts";
import { RunAuthority } from "../net/relay/authority.ts";
import type { Decryption } from "../net/relay/gatekeeper.ts";
import type { Secret } from "../net/relay/secrets.ts";
import type { NamePattern } from "../policy/endpoint.ts";
import { causeOf } from "../project/files.ts";
import { Refusal } from "../text/refusal.ts";
import type { Environment } from "./command-line.ts";

/** A secret, and for each layer that declares it, the hosts that may get it. */
export interface HeldSecret extends Secret {
  hosts: NamePattern[][];
}

/** Each of these names the one file of authorities that some programs trust. */
const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "CARGO_HTTP_CAINFO",
  "AWS_CA_BUNDLE",
];
/** These add to what a program trusts anyway. */
const EXTRA_VARIABLES = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];
/** npm has no default file, and stops reading NODE_EXTRA_CA_CERTS once it is given one. */
const OPTIONAL_VARIABLES = ["npm_config_cafile", "NPM_CONFIG_CAFILE"];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

function certificatesIn(path: string, variable: string): string[] {
  try {
    return readFileSync(path, "latin1").match(CERTIFICATE) ?? [];
  } catch (error) {
    throw new Refusal(
      `cannot read ${path}, which ${variable} names: ${causeOf(error)}`,
      "Correct the variable or unset it.",
    );
  }
}

/** The file of authorities that the user's or the machine's npmrc names. A project's own is the run's to write. */
function npmAuthorities({ HOME = "/", PATH = "" }: Environment): string | undefined {
  const node = Bun.which("node", { PATH });
  const settings = [join(HOME, ".npmrc"), ...(node ? [resolve(realpathSync(node), "../../etc/npmrc")] : [])];
  return settings
    .filter((file) => existsSync(file))
    .map((file) => /^\s*cafile\s*=\s*["']?(.+?)["']?\s*$/m.exec(readFileSync(file, "utf8"))?.[1])
    .map((file) => file?.replace(/^~(?=\/)/, () => HOME))
    .find((file) => file && existsSync(file));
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
    const npmFile = environment.NPM_CONFIG_CAFILE ?? npmAuthorities(environment);
    const named: Record<string, string | undefined> = { npm_config_cafile: npmFile, ...environment };
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const variable of [...BUNDLE_VARIABLES, ...EXTRA_VARIABLES, ...OPTIONAL_VARIABLES]) {
      const isBundle = BUNDLE_VARIABLES.includes(variable);
      const given = named[variable] || (isBundle && named.SSL_CERT_FILE) || "";
      if (!given && OPTIONAL_VARIABLES.includes(variable)) continue;
      this.variables[variable] = files.getOrInsertComputed(given || String(isBundle), () => {
        const own = given ? certificatesIn(given, variable) : isBundle ? system : [];
        for (const certificate of own) trusted.add(certificate);
        const file = join(folder, `authorities-${files.size}.pem`);
        writeFileSync(file, [...own, this.authority.certificate].map((each) => `${each.trim()}\n`).join(""));
        return file;
      });
    }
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
