/** The `actplane.yaml` of the research prototype: one `policy:` block, or `rules:` that `domains:` choose from. */

import { PolicyError } from "../policy/error.ts";
import { SourcedError } from "../policy/format-error.ts";
import { normalizeText } from "../policy/lines.ts";
import type { PolicyText } from "../policy/parse.ts";
import { type Entry, isEmpty, YamlFile } from "./document.ts";
import { YamlDomains } from "./domains.ts";

export interface Config {
  sources: PolicyText[];
  /** The domain that was chosen, in the domain form. */
  domain?: string;
  /** Settings of the prototype's runtime, which have no counterpart. */
  settings: Entry[];
}

const SETTINGS = ["runtime", "feedback"];
const KEYS = ["version", "policy", "rules", "domains", "default_domain", ...SETTINGS];

/** Takes the policy text out of a YAML file. Throws a PolicyError. */
export function readConfig(source: PolicyText, asked: string | undefined): Config {
  const whole = { ...source, text: normalizeText(source.text) };
  try {
    const yaml = new YamlFile(whole.text, whole.file);
    const top = yaml.map(yaml.root, KEYS);
    const { blocks, domain } = chooseBlocks(yaml, top, asked);
    return { sources: textsOf(blocks, yaml, whole), domain, settings: SETTINGS.flatMap((key) => top.get(key) ?? []) };
  } catch (error) {
    throw error instanceof PolicyError ? new SourcedError(error, { [whole.file]: whole.text }) : error;
  }
}

function chooseBlocks(yaml: YamlFile, top: Map<string, Entry>, asked?: string): { blocks: Entry[]; domain?: string } {
  const present = (key: string): Entry | undefined => (isEmpty(top.get(key)?.node) ? undefined : top.get(key));
  const [policy, rules, domains, fallback] = ["policy", "rules", "domains", "default_domain"].map(present);
  if (policy && (rules || domains)) {
    const message = "this file mixes a flat `policy:` with `rules:` and `domains:`";
    throw new PolicyError(message, policy.span, "keep one form: move this text into an entry of `rules:`");
  }
  if (policy) return { blocks: [filled(yaml, policy, "`policy:`")] };
  if (!rules || !domains) {
    const fix = "write `policy: |` and the rules under it, or both `rules:` and `domains:`";
    throw new PolicyError("this file has no policy", (rules ?? domains ?? yaml.root).span, fix);
  }
  const bodies = new Map([...yaml.map(rules)].map(([name, rule]) => [name, bodyOf(yaml, rule)]));
  const chosen = new YamlDomains(yaml, domains, new Set(bodies.keys())).select(asked, fallback && yaml.word(fallback));
  return { blocks: chosen.rules.flatMap((name) => bodies.get(name) ?? []), domain: chosen.name };
}

function bodyOf(yaml: YamlFile, rule: Entry): Entry {
  const [body = { ...rule, node: null }, second] = yaml.map(rule, ["ifc", "policy"]).values();
  if (second) throw new PolicyError(`rule \`${rule.name}\` has both \`ifc\` and \`policy\``, second.span, "keep `ifc`");
  return { ...filled(yaml, body, `the body of rule \`${rule.name}\``), name: rule.name };
}

function filled(yaml: YamlFile, entry: Entry, what: string): Entry {
  if (yaml.word(entry).value.trim()) return entry;
  throw new PolicyError(`${what} is empty`, entry.span, "indent its rules under it, after `|`");
}

/** Blocks stay where they are, in a copy of the file with the rest blanked out, so that positions are the file's own. */
function textsOf(blocks: Entry[], yaml: YamlFile, { text, file, path }: PolicyText): PolicyText[] {
  const ranges = new Map<number, number>();
  const others: PolicyText[] = [];
  for (const block of blocks) {
    const range = yaml.block(block, text);
    if (range) ranges.set(...range);
    else others.push({ text: yaml.word(block).value, file: `${file}#${block.name}`, prototype: true });
  }
  let masked = "";
  for (const [start, end] of [...ranges].sort(([a], [b]) => a - b)) {
    masked += text.slice(masked.length, start).replace(/[^\n]/g, " ") + text.slice(start, end);
  }
  return [{ text: masked, whole: text, file, path, prototype: true }, ...others];
}
