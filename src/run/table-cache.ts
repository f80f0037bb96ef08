import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type { CompileOptions, Layer, Site } from "../compile/layer.ts";
import type { Policy } from "../policy/policy.ts";
import { writeAtomically } from "../project/files.ts";
import { SELF } from "../system/self.ts";

const KEPT_ENTRIES = 64;
const KEPT_BYTES = 64 << 20;
/** An entry is a checksum of the rest, the lengths of its first two parts, and then its three parts. */
const ENTRY = { checksum: 0, wordsBytes: 8, answersBytes: 12, size: 16 } as const;

/** What the compiler asked of the site. The tables are right for as long as the answers stay the same. */
interface Answers {
  paths: [path: string, resolved: string][];
  variables: [name: string, value: string | null][];
  /** The names of all variables, if it listed them. */
  names?: string[];
}

type Meaning = Pick<Layer, "clauses" | "topics" | "slots" | "dropped">;
type Compile = (policy: Policy, options: CompileOptions) => Layer;

const codec = () => require("bun:jsc") as typeof import("bun:jsc");

/** Compiled layers, kept between launches in a folder that no run can write. Any trouble with it is only a miss. */
export class TableCache {
  constructor(private readonly folder: string) {}

  compile(policy: Policy, options: CompileOptions, compile: Compile): Layer {
    // Run from its sources, the compiler can change while the binary stays the same.
    if (SELF.length > 1) return compile(policy, options);
    const file = join(this.folder, keyOf(policy, options));
    const cached = read(file, policy, options);
    if (cached) return cached;
    const answers: Answers = { paths: [], variables: [] };
    const layer = compile(policy, { ...options, site: recording(options.site, answers) });
    try {
      this.write(file, layer, answers);
    } catch {
      // On a full disk, a half-written entry would take room that the log needs.
      if (existsSync(`${file}.${process.pid}`)) rmSync(`${file}.${process.pid}`);
    }
    return layer;
  }

  private write(file: string, { words, clauses, topics, slots, dropped }: Layer, answers: Answers): void {
    const parts = [
      Buffer.from(words.buffer, words.byteOffset, words.byteLength),
      Buffer.from(JSON.stringify(answers)),
      Buffer.from(codec().serialize({ clauses, topics, slots, dropped } satisfies Meaning)),
    ] as const;
    const entry = Buffer.concat([Buffer.alloc(ENTRY.size), ...parts]);
    entry.writeUInt32LE(parts[0].length, ENTRY.wordsBytes);
    entry.writeUInt32LE(parts[1].length, ENTRY.answersBytes);
    entry.writeBigUInt64LE(checksumOf(entry), ENTRY.checksum);
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    writeAtomically(file, entry, { mode: 0o600 });
    const entries = readdirSync(this.folder).map((name) => join(this.folder, name));
    const newestFirst = entries
      .map((path) => ({ path, stat: statSync(path) }))
      .sort((a, b) => b.stat.mtimeMs - a.stat.mtimeMs);
    let bytes = 0;
    for (const [rank, { path, stat }] of newestFirst.entries()) {
      bytes += stat.size;
      if (rank >= KEPT_ENTRIES || bytes > KEPT_BYTES) rmSync(path, { force: true });
    }
  }
}

const checksumOf = (entry: Buffer): bigint => Bun.hash.xxHash3(entry.subarray(ENTRY.wordsBytes));

function keyOf(policy: Policy, { site, inherited = [], ...options }: CompileOptions): string {
  const { ino, size, ctimeMs } = statSync("/proc/self/exe");
  const above = inherited.map(({ id, slots }) => [id, slots.labels]);
  const inputs = [[ino, size, ctimeMs], policy, options, { ...site, environment: undefined }, above];
  return Bun.SHA256.hash(JSON.stringify(inputs), "hex");
}

function recording(site: Site, answers: Answers): Site {
  const { paths, variables } = answers;
  const asked = new Set<string>();
  const resolve = (path: string): string => {
    if (!asked.has(path)) paths.push([path, site.resolve(path)]);
    asked.add(path);
    return site.resolve(path);
  };
  const get = (_: unknown, name: string): string | undefined => {
    variables.push([name, site.environment[name] ?? null]);
    return site.environment[name];
  };
  const ownKeys = (): string[] => {
    answers.names = Object.keys(site.environment);
    return answers.names;
  };
  return { ...site, resolve, environment: new Proxy<Site["environment"]>(site.environment, { get, ownKeys }) };
}

function read(file: string, policy: Policy, { id, audit = false, site }: CompileOptions): Layer | undefined {
  let entry: Buffer;
  try {
    // Tables come to megabytes, and mapping them is quicker than reading. An entry is replaced, never rewritten.
    entry = Buffer.from(Bun.mmap(file, { shared: false }).buffer);
    if (entry.readBigUInt64LE(ENTRY.checksum) !== checksumOf(entry)) return undefined;
  } catch {
    return undefined;
  }
  const wordsEnd = ENTRY.size + entry.readUInt32LE(ENTRY.wordsBytes);
  const answersEnd = wordsEnd + entry.readUInt32LE(ENTRY.answersBytes);
  const { paths, variables, names }: Answers = JSON.parse(entry.toString("utf8", wordsEnd, answersEnd));
  if (paths.some(([path, resolved]) => site.resolve(path) !== resolved)) return undefined;
  if (variables.some(([name, value]) => (site.environment[name] ?? null) !== value)) return undefined;
  if (names && !Bun.deepEquals(names, Object.keys(site.environment))) return undefined;
  // Only a reason or a change of layers needs these, and most runs have neither.
  let decoded: Meaning | undefined;
  const meaning = (): Meaning => {
    decoded ??= codec().deserialize(entry.subarray(answersEnd)) as Meaning;
    return decoded;
  };
  return {
    id,
    policy,
    root: site.root,
    audit,
    words: new Uint32Array(
      entry.buffer,
      entry.byteOffset + ENTRY.size,
      (wordsEnd - ENTRY.size) / Uint32Array.BYTES_PER_ELEMENT,
    ),
    get clauses() {
      return meaning().clauses;
    },
    get topics() {
      return meaning().topics;
    },
    get slots() {
      return meaning().slots;
    },
    get dropped() {
      return meaning().dropped;
    },
  };
}
