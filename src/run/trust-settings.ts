import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { causeOf } from "../project/files.ts";
import { Refusal } from "../text/refusal.ts";
import type { Environment } from "./command-line.ts";

// Which certificate authorities programs trust at launch. A variable outranks a program's own settings, so the file
// that a run's variable names must hold all that those settings gave. A project's settings are the run's to write,
// and do not count.

/** How some programs are told whom to trust. */
interface TrustSetting {
  variable: string;
  /** With nothing set: its file replaces the system's authorities, adds to them, or the variable is best left unset. */
  unset: "system" | "none" | "leave";
  /** The variables that those programs turn to next, in order. */
  next?: string[];
  /** The key in their own settings, and the files that may have it. */
  key?: string;
  files?(environment: Environment): string[];
  /** The key can be set for single hosts or profiles, so the usual authorities are needed as well. */
  perHost?: boolean;
}

const PYTHON_REQUESTS = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"];

function npmFiles({ PATH = "" }: Environment): string[] {
  const node = Bun.which("node", { PATH });
  return ["~/.npmrc", ...(node ? [resolve(realpathSync(node), "../../etc/npmrc")] : [])];
}

export const TRUST_SETTINGS: TrustSetting[] = [
  { variable: "SSL_CERT_FILE", unset: "system" },
  { variable: "CURL_CA_BUNDLE", unset: "system", next: ["SSL_CERT_FILE"] },
  { variable: "REQUESTS_CA_BUNDLE", unset: "system", next: PYTHON_REQUESTS },
  {
    variable: "GIT_SSL_CAINFO",
    unset: "system",
    next: ["SSL_CERT_FILE"],
    key: "sslCAInfo",
    files: ({ GIT_CONFIG_GLOBAL = "~/.gitconfig", XDG_CONFIG_HOME = "~/.config" }) => [
      GIT_CONFIG_GLOBAL,
      `${XDG_CONFIG_HOME}/git/config`,
      "/etc/gitconfig",
    ],
    perHost: true,
  },
  {
    variable: "PIP_CERT",
    unset: "system",
    next: PYTHON_REQUESTS,
    key: "cert",
    files: ({ PIP_CONFIG_FILE = "~/.pip/pip.conf", XDG_CONFIG_HOME = "~/.config" }) => [
      PIP_CONFIG_FILE,
      `${XDG_CONFIG_HOME}/pip/pip.conf`,
      "/etc/pip.conf",
    ],
  },
  {
    variable: "CARGO_HTTP_CAINFO",
    unset: "system",
    next: ["SSL_CERT_FILE"],
    key: "cainfo",
    files: ({ CARGO_HOME = "~/.cargo" }) => [`${CARGO_HOME}/config.toml`],
  },
  {
    variable: "AWS_CA_BUNDLE",
    unset: "system",
    next: ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"],
    key: "ca_bundle",
    files: ({ AWS_CONFIG_FILE = "~/.aws/config" }) => [AWS_CONFIG_FILE],
    perHost: true,
  },
  { variable: "NODE_EXTRA_CA_CERTS", unset: "none" },
  { variable: "DENO_CERT", unset: "none" },
  // npm has no default file, and stops reading NODE_EXTRA_CA_CERTS once it is given one.
  { variable: "npm_config_cafile", unset: "leave", next: ["NPM_CONFIG_CAFILE"], key: "cafile", files: npmFiles },
  { variable: "NPM_CONFIG_CAFILE", unset: "leave" },
];

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
/** In a folder of authorities, OpenSSL reads only the files that are named by a hash. */
const HASHED_NAME = /^[0-9a-f]{8}\.\d+$/;

function certificatesIn(path: string, setting: string): string[] {
  try {
    const hashed = (): string[] =>
      readdirSync(path).flatMap((name) => (HASHED_NAME.test(name) ? join(path, name) : []));
    const files = statSync(path).isDirectory() ? hashed().filter((file) => existsSync(file)) : [path];
    return files.flatMap((file) => readFileSync(file, "latin1").match(CERTIFICATE) ?? []);
  } catch (error) {
    throw new Refusal(`cannot read ${path}, which ${setting} names: ${causeOf(error)}`, "Correct it or unset it.");
  }
}

/** The text of a file of settings. One that a program could not read sets nothing. */
export function settingsIn(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** The certificates in the files that lines such as `KEY = "FILE"` name. */
export function configuredAuthorities(key: string, files: string[], { HOME = "/" }: Environment): string[] {
  const expanded = (path = ""): string => path.replace(/^~(?=\/)/, () => HOME);
  const line = new RegExp(`^[ \\t]*${key}[ \\t]*[=:][ \\t]*["']?(.+?)["']?(?:[ \\t]+[#;].*)?[ \\t]*$`, "gim");
  return files
    .flatMap((file) => [...settingsIn(expanded(file)).matchAll(line)].map(([, path]) => expanded(path)))
    .flatMap((path) => (existsSync(path) ? certificatesIn(path, key) : []));
}

/** The certificates that a setting gives today. Undefined if its variable is to stay unset. */
export function authoritiesOf(setting: TrustSetting, environment: Environment, system: string[]): string[] | undefined {
  const { variable, unset, next = [], key, files, perHost } = setting;
  const named = (name?: string): string[] | undefined =>
    name ? certificatesIn(environment[name] ?? "", name) : undefined;
  if (environment[variable]) return named(variable);
  const configured = key && files ? configuredAuthorities(key, files(environment), environment) : [];
  const following = named(next.find((name) => environment[name]));
  if (configured.length) return [...configured, ...(following ?? (perHost ? system : []))];
  return following ?? { system, none: [], leave: undefined }[unset];
}
