import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Site } from "../compile/layer.ts";
import type { Diagnostic } from "../policy/format-error.ts";
import { unescapeGlob } from "../policy/glob.ts";
import type { PatternUse } from "../policy/survey.ts";
import { listFiles } from "../project/listing.ts";
import { locate } from "../project/literal.ts";

const MOST_FILES = 100_000;
const WILD = /(?<!\\)[*?[{]/;

/** A pattern's leading names, up to the first that has a special character. */
function literalPart(value: string): string {
  const at = value.search(WILD);
  return unescapeGlob(at < 0 ? value : value.slice(0, value.lastIndexOf("/", at) + 1));
}

/** File patterns that the files on disk show to be slips. */
export function pathWarnings(uses: PatternUse[], site: Site): Diagnostic[] {
  const written = new Set(uses.map(({ pattern }) => pattern.value));
  let names: Set<string> | undefined;
  const isName = (name: string): boolean => {
    names ??= new Set(
      listFiles(site.root, MOST_FILES).files.flatMap((file) => file.slice(site.root.length).split("/")),
    );
    return names.has(name);
  };
  return uses.flatMap(
    (use) => strayRoot(use, site) ?? literalBrackets(use, site, isName) ?? bareFolder(use, site, written) ?? [],
  );
}

function strayRoot({ pattern: { value, span } }: PatternUse, { root }: Site): Diagnostic | undefined {
  if (!value.startsWith("/")) return undefined;
  const literal = literalPart(value);
  const stray = [literal, literal.split("/", 2).join("/")].find(
    (path) => !existsSync(path) && existsSync(join(root, path)),
  );
  if (!stray) return undefined;
  const message = `${stray} does not exist, but .${stray} does: a leading \`/\` is the root of the file system`;
  return { message, span, suggestion: `write ".${value}" to start from the project root` };
}

function literalBrackets(
  { pattern }: PatternUse,
  site: Site,
  isName: (name: string) => boolean,
): Diagnostic | undefined {
  const { value, span } = pattern;
  const parts = value.split("/");
  const index = parts.findIndex((part) => /(?<!\\)\[/.test(part));
  const name = parts[index];
  if (!name) return undefined;
  const path = locate(unescapeGlob(parts.slice(0, index + 1).join("/")), site);
  const searched = !/^[/~]/.test(value) && (index === 0 || WILD.test(parts.slice(0, index).join("/")));
  if (!existsSync(path) && !(searched && isName(name))) return undefined;
  const message = `${name} exists under that very name, but in a pattern the brackets match a single character`;
  return { message, span, suggestion: `write "${value.replace(/(?<!\\)[[\]]/g, "\\$&")}"` };
}

function bareFolder(
  { pattern: { value, span }, op }: PatternUse,
  site: Site,
  written: Set<string>,
): Diagnostic | undefined {
  // Creating, deleting or working in the folder itself is a sensible thing to mean.
  if (op === "create" || op === "unlink" || op === "in" || value.endsWith("/") || WILD.test(value)) return undefined;
  if (written.has(`${value}/`) || written.has(`${value}/**`)) return undefined;
  const path = locate(unescapeGlob(value), site);
  if (!existsSync(path) || !statSync(path).isDirectory()) return undefined;
  const message = `${value} is a folder, and this pattern does not match the files in it`;
  return { message, span, suggestion: `write "${value}/"` };
}
