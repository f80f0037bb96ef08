import { gitFolderAt } from "../project/git.ts";
import type { Config } from "./config.ts";

/** Where a URL leads. */
export interface UrlTarget {
  /** The git folder of a repository on this machine. */
  local?: string;
  /** Equal for the URLs of one repository. One host has many names and protocols, so only the path counts. */
  key: string;
}

/** `cwd` is where a relative path starts. */
export function destinationOf(url: string, cwd: string): UrlTarget {
  const remote = /^(?!file:)(?:[\w+.-]+::)?(?:[\w+.-]+:\/\/[^/]*|[^/]*:)(.*)/s.exec(url)?.[1];
  if (remote !== undefined) return { key: remote.replace(/^[/~]+|(\.git)?\/*$/g, "").toLowerCase() };
  const local = gitFolderAt(url, cwd);
  return { local, key: `file:${local ?? url}` };
}

function rewritten(url: string, config: Config, variable: "insteadof" | "pushinsteadof"): string | undefined {
  const rules = config.named("url", variable).filter(([, start]) => url.startsWith(start));
  const [base, start] = rules.sort((a, b) => b[1].length - a[1].length)[0] ?? [];
  return start === undefined ? undefined : base + url.slice(start.length);
}

/** Where a push to the remote, or to the URL, goes. */
export function pushUrlsOf(remote: string, config: Config): string[] {
  const [explicit, urls] = [config.all(`remote.${remote}.pushurl`), config.all(`remote.${remote}.url`)];
  const plain = (url: string): string => rewritten(url, config, "insteadof") ?? url;
  if (explicit.length > 0) return explicit.map(plain);
  return (urls.length > 0 ? urls : [remote]).map((url) => rewritten(url, config, "pushinsteadof") ?? plain(url));
}

/** The keys of all the URLs of a repository's remotes. */
export function remoteKeysOf(config: Config, top: string): string[] {
  const urls = config.named("remote", "url").flatMap(([name, url]) => [url, ...pushUrlsOf(name, config)]);
  return urls.map((url) => destinationOf(url, top).key);
}
