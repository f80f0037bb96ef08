import type { Layer } from "../../compile/layer.ts";
import { type Firing, toBytes } from "../../evaluate/operation.ts";
import { readSmallFile } from "../../project/files.ts";
import { matchingFiles } from "../../project/matching-files.ts";
import { valuesIn } from "../../project/secrets.ts";
import type { Asked } from "../asked.ts";
import { siteOf } from "../domain-tree.ts";
import type { Run } from "../run.ts";

const LONGEST_FILE = 1 << 20;
/** Searching a project takes too long to do for every command. */
const LISTING_LIFE_MS = 10_000;

/** The value as it is, in hexadecimal, and in base64 at each of the three places where a group of bytes can start. */
function spellingsOf(value: string): string[] {
  const bytes = Buffer.from(value);
  const groups = [0, 1, 2].map((skipped) => bytes.subarray(skipped, bytes.length - ((bytes.length - skipped) % 3)));
  const encoded = groups
    .filter(({ length }) => length >= 6)
    .flatMap((each) => [each.toString("base64"), each.toString("base64url")]);
  return [toBytes(value), bytes.toString("hex"), bytes.toString("hex").toUpperCase(), ...encoded];
}

/** The values that a label's source files have held. */
class SourceValues {
  private readonly spellings = new Set<string>();
  private readonly texts = new Map<string, string>();
  private files: string[] = [];
  private listedMs = -Infinity;

  constructor(private readonly list: () => string[]) {}

  isIn(text: string): boolean {
    if (performance.now() - this.listedMs > LISTING_LIFE_MS)
      [this.files, this.listedMs] = [this.list(), performance.now()];
    for (const file of this.files) {
      const content = readSmallFile(file, LONGEST_FILE);
      if (content === this.texts.get(file)) continue;
      this.texts.set(file, content);
      for (const spelling of valuesIn(content).flatMap(spellingsOf)) this.spellings.add(spelling);
    }
    // Tools that print base64 or hexadecimal break it into lines.
    const joined = text.replaceAll("\n", "");
    return this.spellings.values().some((spelling) => joined.includes(spelling));
  }
}

const known = new WeakMap<Layer, Map<number, SourceValues>>();

/** A command is about to start without a label. If it is handed a value from the label's files, it keeps the label. */
export async function judgeFresh(
  run: Run,
  { actor, layer, topic, target, command }: Asked<"fresh">,
): Promise<Firing[]> {
  const { tree, engine } = run.parts;
  const list = (): string[] => {
    const input = tree.inForce().find((each) => each.layer.id === layer.id)?.input;
    const label = layer.slots.labels[topic.slot]?.meaning;
    return layer.policy.sources.flatMap((source) =>
      input && source.kind === "file" && source.label === label ? matchingFiles(source.patterns, siteOf(input)) : [],
    );
  };
  const values = known.getOrInsert(layer, new Map()).getOrInsertComputed(topic.slot, () => new SourceValues(list));
  if (values.isIn([target, ...(command?.environment ?? [])].join("\0")))
    await engine.keepLabel(actor.pid, layer.id, topic.slot);
  return [];
}
