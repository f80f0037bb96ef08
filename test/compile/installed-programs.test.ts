// The program table against what the installed programs say of themselves.
import { expect, test } from "bun:test";
import { parseOptions } from "../../src/compile/options.ts";
import { git } from "../../src/compile/programs/git.ts";
import { exec } from "../model/operations.ts";
import { Product } from "../model/product.ts";
import { createProject } from "../support/project.ts";

const project = await createProject({ ordinaryUser: false, env: { PATH: process.env.PATH ?? "" } });
const printed = (command: string) => project.shell(`${command} 2>&1 || true`);

/** The options of a help text, each with a value if the text shows one. */
const optionsInHelp = (help: string): string[][] =>
  [
    ...help.matchAll(/^ {2,8}((?:--?[\w-]+(?:\.\.\.)?,? ?)+?)(?:[ =](<[^>]+>|[A-Z_]{2,}|string|list)\S*)?(?: {2}|$)/gm),
  ].flatMap(([, names, value]) => (names.match(/--?[\w-]+/g) ?? []).map((name) => (value ? [name, "value"] : [name])));

async function npmOptions(): Promise<string[][]> {
  const settings = Object.entries(JSON.parse(await project.shell("npm config ls --long --json")));
  // A setting that is unset by default may be of either kind.
  return settings.flatMap(([name, value]) => [
    ...(typeof value === "boolean" ? [[`--${name}`], [`--${name}`, "false"], [`--no-${name}`]] : []),
    ...(typeof value === "boolean" || name === "color" ? [] : [[`--${name}`, value === null ? "true" : "value"]]),
  ]);
}

async function gitOptions(): Promise<string[][]> {
  const usage = (await printed("git -h")).split("\n\n")[0];
  return [...usage.matchAll(/[[ ](--?[\w-]+)([ =]<)?/g)].map(([, name, value]) => (value ? [name, "value"] : [name]));
}

const fromHelp = (command: string) => async () => optionsInHelp(await printed(command));

/** A program, a subcommand of it, and its own list of the options that may come first. */
const PROGRAMS = [
  ["git", "push", gitOptions],
  ["npm", "publish", npmOptions],
  ["cargo", "publish", fromHelp("/usr/bin/cargo --help")],
  ["pip", "install", fromHelp("/usr/bin/python3 -m pip --help")],
  // scripts/test does not install these, so they are compared only where they happen to be.
  ...[
    ["pnpm", "publish", fromHelp("pnpm help -a")],
    ["yarn", "publish", fromHelp("yarn --help")],
    ["uv", "publish", fromHelp("uv --help")],
    ["docker", "push", fromHelp("docker --help")],
  ].filter(([name]) => Bun.which(name)),
];

test.each(PROGRAMS)("no option of %s hides its subcommand", async (name, subcommand, list) => {
  const options = await list();
  const product = new Product(`block exec "${name}" "${subcommand}"`);
  const hides = (option: string[]) => product.inChild([exec([name, ...option, subcommand])]).effect !== "block";
  expect(options.length).toBeGreaterThan(8);
  expect(options.filter(hides)).toEqual([]);
});

test("every word that npm takes for a publishing command is one in the table", async () => {
  const listed = `const { aliases, commands, deref } = require(process.argv[1] + "/../../lib/utils/cmd-list.js");
    const starts = [...commands, ...Object.keys(aliases)].flatMap((name) => [...name].map((_, at) => name.slice(0, at + 1)));
    const isStartOfOne = (word) => commands.filter((name) => name.startsWith(word));
    const meaning = deref ?? ((word) => (isStartOfOne(word).length === 1 ? isStartOfOne(word)[0] : aliases[word]));
    console.log(starts.filter((word) => /^(publish|unpublish|deprecate)$/.test(meaning(word))).join(" "))`;
  const words = (await project.shell(`node -e '${listed}' "$(realpath "$(command -v npm)")"`)).trim().split(" ");
  const product = new Product('block exec "npm" "{publish,unpublish,deprecate}"');
  expect(words).toContain("pub");
  expect(words.filter((word) => product.inChild([exec(["npm", word])]).effect !== "block")).toEqual([]);
});

test("the table skips a value only after the options of git that take one", async () => {
  const wrong = [];
  for (const [subcommand, list] of Object.entries(git.commands ?? {})) {
    const own = (await printed(`git ${subcommand} --git-completion-helper-all`)).split(/\s+/);
    const skipping = parseOptions(list).flatMap(({ spellings, value }) => (value === "needed" ? spellings : []));
    wrong.push(...skipping.filter((name) => own.includes(name)).map((name) => `${subcommand} ${name}`));
  }
  // These two take a value, which git leaves out of that list.
  expect(wrong.filter((each) => each !== "merge --file" && each !== "tag --points-at")).toEqual([]);
});
