import { join, relative } from "node:path";
import type { Site } from "../compile/layer.ts";
import { fileMatcher } from "../evaluate/file-matcher.ts";
import { fromBytes, toBytes } from "../evaluate/operation.ts";
import { readRegularFile } from "../git/files.ts";
import { hashNameOf } from "../git/git.ts";
import { forEachIndexEntry, INDEX_FIELD } from "../git/index-entries.ts";
import type { Diagnostic } from "../policy/format-error.ts";
import { PACK_PREFIX } from "../policy/lines.ts";
import type { Policy } from "../policy/policy.ts";
import { findRepository } from "../project/git.ts";
import { findLinks, withLinkedFiles } from "../run/linked-files.ts";
import { S } from "../system/constants.ts";
import { quoteWord } from "../text/display.ts";

/** Git's history holds a copy of each file that it tracks, and `git show` reads that copy without gaining the label. */
export function trackedSources(policy: Policy, site: Site): Diagnostic[] {
  const repository = policy.sources.some(({ kind }) => kind === "file") ? findRepository(site.root) : undefined;
  const index = repository && readRegularFile(join(repository.own, "index"));
  if (!index) return [];
  const tracked: string[] = [];
  forEachIndexEntry(index, hashNameOf(repository.common), (path, start) => {
    // Of a symlink, git holds only where it leads.
    if ((index.readUInt32BE(start + INDEX_FIELD.mode) & S.IFMT) === S.IFREG)
      tracked.push(`${toBytes(repository.top)}/${path}`);
  });
  const links = findLinks(site);
  return withLinkedFiles(policy, site, () => links).sources.flatMap((source) => {
    const path = source.kind === "file" && tracked.find(fileMatcher(source.patterns, site));
    if (!path) return [];
    const name = relative(site.root, fromBytes(path));
    return {
      message: `git tracks ${name}, so its content can be read from the history without the label ${source.label}`,
      span: source.span.file.startsWith(PACK_PREFIX) ? undefined : source.span,
      suggestion: `if it is secret, run \`git rm --cached ${quoteWord(name)}\` and change what it holds`,
    };
  });
}
