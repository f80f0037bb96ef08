import { statSync } from "node:fs";
import type { Site } from "../compile/layer.ts";
import { fileMatcher } from "../evaluate/file-matcher.ts";
import { toBytes } from "../evaluate/operation.ts";
import { escapeGlob } from "../policy/glob.ts";
import type { Pattern, Patterns, Policy } from "../policy/policy.ts";
import { filesUnder } from "../project/matching-files.ts";

// An engine judges the file that a path leads to. So where `src/.env` is a symlink, a pattern `.env` must also cover
// that link's target, which only a search of the project can find.

/** A pattern for single files by their name. One for a whole folder says nothing of where its links lead. */
const isByName = ({ value }: Pattern): boolean => !/\/(\*\*)?$|^\*\*$|^[~/]/.test(value) && /^[^/]*$|[*?[]/.test(value);

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The policy, with the targets of the symlinks that its file sources and its rules on reading match. */
export function withLinkedFiles(policy: Policy, site: Site, linksIn: () => Map<string, string>): Policy {
  const widen = (patterns: Patterns): Patterns => {
    const include = patterns.include.filter(isByName);
    const [first] = include;
    if (!first || linksIn().size === 0) return patterns;
    const matches = fileMatcher({ ...patterns, include }, site);
    const targets = [...linksIn()].flatMap(([link, target]) => (matches(toBytes(link)) ? target : []));
    const more = [...new Set(targets)].map((target) => ({ value: escapeGlob(target), span: first.span }));
    return { ...patterns, include: [...patterns.include, ...more] };
  };
  return {
    ...policy,
    sources: policy.sources.map((each) => (each.kind === "file" ? { ...each, patterns: widen(each.patterns) } : each)),
    rules: policy.rules.map((rule) => ({
      ...rule,
      clauses: rule.clauses.map((clause) => {
        const { event } = clause;
        const reads = event.op === "read" || event.op === "open";
        return reads ? { ...clause, event: { ...event, patterns: widen(event.patterns) } } : clause;
      }),
    })),
  };
}

/** The project's symlinks to regular files, with where each leads. */
export function findLinks(site: Site): Map<string, string> {
  const links = filesUnder(site.root, "links").filter(isFile);
  return new Map(links.map((path) => [path, site.resolve(path)]));
}
