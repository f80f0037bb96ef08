/** Tells git's settings that can name a program from those that cannot. An unknown one is taken to. */
import { splitAtNul } from "./files.ts";
import { runGit } from "./program.ts";

const HARMLESS_SECTIONS = `user author committer branch init pull push fetch merge rebase color advice gc pack index status
  log tag commit rerere extensions feature apply checkout column blame grep format stash worktree lfs gui maintenance
  transfer receive clean add am repack splitindex submodule remotes i18n gitflow github versionsort`;
const HARMLESS_CORE = `autocrlf eol safecrlf worktree sharedrepository excludesfile attributesfile whitespace abbrev
  commentchar checkstat logallrefupdates untrackedcache hidedotfiles`;
const oneOf = (names: string): string => `(${names.split(/\s+/).join("|")})`;

/** Keys are as `git config --list` prints them, with the first and last part in lower case. */
const HARMLESS_KEY = new RegExp(
  [
    `${oneOf(HARMLESS_SECTIONS)}\\..*`,
    `core\\.${oneOf(HARMLESS_CORE)}`,
    "diff\\.(algorithm|renames|colormoved|colormovedws|submodule|ignoresubmodules|.*\\.(xfuncname|wordregex))",
    "remote\\..*\\.(url|pushurl|fetch|push|tagopt|partialclonefilter|followremotehead|gh-resolved|glab-resolved.*)",
    "gpg\\.(format|ssh\\.allowedsignersfile)",
    "credential\\.(.*\\.)?username",
    "protocol\\.(file|https|ssh)\\.allow",
  ]
    .map((key) => `^${key}$`)
    .join("|"),
  "s",
);
/** Within the harmless sections. */
const PROGRAM_KEY =
  /^(merge\..*\.driver|lfs\.(customtransfer|extension)\..*|init\.templatedir|.*(cmd|command|hook|tool))$/s;
/** A shell command, or the address of a remote helper. */
const PROGRAM_VALUE = /^(!|[\w+.-]+::)/;
const SWITCH = /^(true|false|yes|no|on|off|\d+[kmg]?|)$/i;
/** An alias for a command that is given no program to run. */
const PLAIN_ALIAS = /^(status|log|diff|show|checkout|switch|branch|commit|add|stash|restore|reset)( [\w =.-]*)?$/;

function canNameProgram(key: string, value: string): boolean {
  // With this, a mistyped name runs a command that no rule has seen.
  if (key === "help.autocorrect") return !/^(false|off|no|0|never|show)$/i.test(value);
  if (/^(core\.hookspath|include\.path|includeif\..*)$/s.test(key)) return true;
  if (/^(core\.pager|pager\..*)$/s.test(key) && value === "cat") return false;
  if (key.startsWith("alias.")) return !PLAIN_ALIAS.test(value);
  return !SWITCH.test(value) && (!HARMLESS_KEY.test(key) || PROGRAM_KEY.test(key) || PROGRAM_VALUE.test(value));
}

/** Each such setting of a config file, as its key, a newline and its value. Throws if git cannot read the text. */
export async function gitProgramSettings(config: Buffer): Promise<string[]> {
  const listing = ["config", "--null", "--list", "--no-includes", "--file", "-"];
  return splitAtNul(await runGit(listing, { input: config, environment: {} })).filter((entry) => {
    const [key = "", value = ""] = entry.split(/\n(.*)/s);
    return canNameProgram(key, value);
  });
}
