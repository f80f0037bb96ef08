import { isAlias, isMap, isScalar, isSeq, Lexer, type Node, parseDocument, Scalar } from "yaml";
import { PolicyError } from "../policy/error.ts";
import { LIMITS } from "../policy/limits.ts";
import { spanFinder } from "../policy/lines.ts";
import type { Span } from "../policy/policy.ts";
import { didYouMean, listOf } from "../policy/suggest.ts";
import type { Name } from "../policy/syntax.ts";

/** A value in a YAML file. `span` is that of its key, or its own for an item of a list. */
export interface Entry {
  name: string;
  node: unknown;
  span: Span;
}

/** The YAML parser's time and memory grow with a file's lexemes, and not with its size. */
const MOST_LEXEMES = 1 << 18;

/** Reads typed values from a YAML file, and reports a value of the wrong type where it stands. */
export class YamlFile {
  readonly root: Entry;
  private readonly resolve: (node: unknown) => unknown;
  private readonly span: (start: number, end: number) => Span;

  constructor(text: string, file: string) {
    this.span = spanFinder(file, text);
    if (!new Lexer().lex(text).drop(MOST_LEXEMES).next().done) {
      throw new PolicyError(`${file} has too many YAML entries`, undefined, "move its rules to an AGENTS.ap");
    }
    // Duplicates are found in `map`: the library's own search is quadratic.
    const document = parseDocument(text, { schema: "failsafe", uniqueKeys: false, prettyErrors: false });
    const [error] = document.errors;
    if (error) throw new PolicyError(`this is not valid YAML: ${error.message}`, this.span(error.pos[0], error.pos[1]));
    let aliases = 0;
    this.resolve = (node) => {
      if (!isAlias(node)) return node;
      if (++aliases > LIMITS.nesting) throw new PolicyError(`${file} has more than ${LIMITS.nesting} aliases`);
      return node.resolve(document);
    };
    this.root = { name: file, node: document.contents, span: this.span(0, 0) };
  }

  /** A mapping, which may be missing or empty. With `keys`, no other key is allowed. */
  map(entry: Entry | undefined, keys?: string[]): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    if (!entry || isEmpty(entry.node)) return entries;
    if (!isMap(entry.node)) throw wrongType(entry, "a mapping of keys to values");
    for (const { key, value } of entry.node.items) {
      const { value: name, span } = this.word(this.entry("a key", key));
      if (entries.has(name)) throw new PolicyError(`\`${name}\` is given twice`, span, "join the two, or rename one");
      if (keys && !keys.includes(name)) {
        throw new PolicyError(`unknown key \`${name}\``, span, didYouMean(name, keys, `write ${listOf(keys, "or")}`));
      }
      entries.set(name, { name, node: this.resolve(value), span });
    }
    return entries;
  }

  list(entry: Entry | undefined): Entry[] {
    if (!entry || isEmpty(entry.node)) return [];
    if (!isSeq(entry.node)) throw wrongType(entry, "a list");
    return entry.node.items.map((item) => this.entry(entry.name, item));
  }

  word(entry: Entry): Name {
    if (!entry.node) return { value: "", span: entry.span };
    if (!isScalar(entry.node)) throw wrongType(entry, "text");
    return { value: String(entry.node.value ?? ""), span: this.spanOf(entry.node) };
  }

  /** Where the lines of a `|` block stand in the file: they are its value, indented. */
  block({ node }: Entry, text: string): [start: number, end: number] | undefined {
    if (!isScalar(node) || node.type !== Scalar.BLOCK_LITERAL || !node.range) return undefined;
    return [text.indexOf("\n", node.range[0]) + 1, node.range[1]];
  }

  private entry(name: string, node: unknown): Entry {
    return { name, node: this.resolve(node), span: this.spanOf(node as Node | null) };
  }

  private spanOf(node: Node | null): Span {
    return this.span(node?.range?.[0] ?? 0, node?.range?.[1] ?? 0);
  }
}

export function isEmpty(node: unknown): boolean {
  return !node || (isScalar(node) && node.type === Scalar.PLAIN && /^(|~|null)$/.test(String(node.value ?? "")));
}

function wrongType({ name, span }: Entry, type: string): PolicyError {
  return new PolicyError(`\`${name}\` must be ${type}`, span, "check its indentation");
}
