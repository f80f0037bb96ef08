/** Recognises a project's secrets in text: the values in its `.env` files, and tokens of well-known shapes. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { readSmallFile } from "./files.ts";

/** Each has a fixed start and a bounded length, so a search takes linear time. */
const TOKENS: Record<string, RegExp> = {
  "an AWS access key": /\b(?:AKIA|ASIA)[A-Z2-7]{16}\b/g,
  "a GitHub token": /\b(?:gh[pousr]_[A-Za-z0-9]{36,255}|github_pat_\w{60,255})/g,
  "a GitLab token": /\bglpat-[\w-]{20,255}/g,
  "an Anthropic or OpenAI key": /\bsk-(?:(?:ant|proj|svcacct|admin)-[\w-]{32,255}|[A-Za-z0-9]{48}\b)/g,
  "a Google API key": /\bAIza[\w-]{35}/g,
  "a Slack token": /\bxox[abprs]-\d{6,20}-[\w-]{16,255}/g,
  "a Stripe key": /\b[sr]k_live_[A-Za-z0-9]{20,255}/g,
  "an npm token": /\bnpm_[A-Za-z0-9]{36}\b/g,
  "a PyPI token": /\bpypi-AgE[\w-]{50,400}/g,
  "a Hugging Face token": /\bhf_[A-Za-z]{34}\b/g,
  "a SendGrid key": /\bSG\.[\w-]{22}\.[\w-]{43}/g,
  // Code that only names the header has more on its line, and no key after it.
  "a private key":
    /-----BEGIN (?:[A-Z]{2,9} )?PRIVATE KEY(?: BLOCK)?-----(?:\s{0,9}$|\\n[A-Za-z0-9+/]{40}[\w+/=\\]{0,9999})/g,
};

const PLACEHOLDER = /example|x{6}|0{8}|your[-_]|change[-_]?me|placeholder|^(password|postgres|secret|test(ing)?)\d*$/i;
const ENV_FILE = /^\.env(\..+)?$/;
const SAMPLE_FILE = /\.(example|sample|template|dist|defaults|test)$/;
const SECRET_NAME = /KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|PRIVATE|SALT|DSN|WEBHOOK/i;
const PUBLIC_NAME = /PUBLIC|PUBLISHABLE|_(FILE|PATH|DIR|NAME|HEADER|ALGORITHM|TTL|EXPIRY)$/i;
const URL_PASSWORD = /^[\w+]+:\/\/[^:/@]*:([^@]+)@/;
const SKIPPED_FOLDERS = /^(\.|node_modules$|vendor$|target$)/;
const DEEPEST_FOLDER = 2;
const MOST_FOLDERS = 200;
const LONGEST_FILE = 1 << 20;

/** Whether a value is unlikely to turn up in a file by chance. */
function isDistinctive(value: string, shortest: number): boolean {
  const isMixed = /\p{L}/u.test(value) && /\d/.test(value);
  return !PLACEHOLDER.test(value) && value.length >= (isMixed ? shortest : Math.max(shortest, 16));
}

function secretsOf(name: string, value: string): string[] {
  const password = URL_PASSWORD.exec(value)?.[1];
  if (password) return isDistinctive(password, 6) ? [password] : [];
  if (PUBLIC_NAME.test(name)) return [];
  const lines = value.split("\n").filter((line) => !line.startsWith("-----"));
  if (SECRET_NAME.test(name)) return lines.filter((line) => isDistinctive(line, 6));
  return lines.filter((line) => /^(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+/=]{24,}$/.test(line) && !line.startsWith("/"));
}

const ASSIGNMENT = /^(?:export\s+)?["']?([\w.-]+)["']?\s*[=:]\s*(?![=/])["']?(.+?)["']?,?(?:\s+#.*)?$/;
/** Commands name these whatever they have read. */
const LOCAL_PLACE = /^(\w+:\/\/)?(localhost|127\.0\.0\.1)\b|^\.{0,2}\//;

/** The distinctive values in a file that is secret as a whole, whether it has settings or only a key. */
export function valuesIn(text: string): string[] {
  return text.split("\n").flatMap((written) => {
    const line = written.trim();
    const [, name = "", value = line] = (line.length < 4096 && ASSIGNMENT.exec(line)) || [];
    return line.startsWith("#") || LOCAL_PLACE.test(value) ? [] : secretsOf(`SECRET_${name}`, value);
  });
}

/** Those at the top, and in the packages of a monorepo. */
function envFiles(root: string): string[] {
  const files: string[] = [];
  const folders: [string, number][] = [[root, 0]];
  for (const [folder, depth] of folders) {
    try {
      for (const entry of readdirSync(folder, { withFileTypes: true })) {
        const isSearched = depth < DEEPEST_FOLDER && folders.length < MOST_FOLDERS && !SKIPPED_FOLDERS.test(entry.name);
        if (ENV_FILE.test(entry.name)) files.push(join(folder, entry.name));
        else if (isSearched && entry.isDirectory()) folders.push([join(folder, entry.name), depth + 1]);
      }
    } catch {
      // What the launcher cannot list, the run cannot either.
    }
  }
  return files;
}

/** Words for the kind of token that the line holds, if it holds one. */
export const findToken = (line: string): string | undefined =>
  Object.entries(TOKENS).find(([, shape]) => line.match(shape)?.some((token) => !PLACEHOLDER.test(token)))?.[0];

export class Secrets {
  /** Each value, with words for it that do not give it away. */
  private readonly values = new Map<string, string>();

  constructor(private readonly root: string) {}

  /** Adds the values that the `.env` files have now. Those that they once had stay secret. */
  learn(): this {
    const entriesOf = (file: string) =>
      Object.entries(parseEnv(readSmallFile(file, LONGEST_FILE).replace(/^\ufeff/, "")));
    const { samples = [], real = [] } = Object.groupBy(envFiles(this.root), (file) =>
      SAMPLE_FILE.test(file) ? "samples" : "real",
    );
    // A value that was copied from a sample is no secret, unless it was known before the sample had it.
    const published = new Set(samples.flatMap(entriesOf).map(([, value]) => value));
    for (const file of real) {
      for (const [name, value = ""] of entriesOf(file).filter(([, value]) => !published.has(value))) {
        const words = `the value of ${name} in ${file.slice(this.root.length + 1)}`;
        for (const secret of secretsOf(name, value)) this.values.set(secret, words);
      }
    }
    return this;
  }

  /** Words for a secret that the line holds, if it holds one. */
  find(line: string): string | undefined {
    for (const [value, words] of this.values) if (line.includes(value)) return words;
    return findToken(line);
  }

  redact(text: string): string {
    return [...this.values.keys(), ...Object.values(TOKENS)].reduce<string>(
      (rest, secret) => rest.replaceAll(secret, "[secret]"),
      text,
    );
  }
}

const byRoot = new Map<string, Secrets>();

/** A project's secrets, as they were when this process first asked. `learn` brings them up to date. */
export const secretsIn = (root: string): Secrets => byRoot.getOrInsertComputed(root, () => new Secrets(root).learn());
