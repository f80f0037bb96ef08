/** Works out a repository's test suites: the commands that run each, and the files that make its pass stale. */
import { dirname, extname } from "node:path";
import { escapeGlob } from "../policy/glob.ts";
import { type Instructions, readInstructions } from "./instructions.ts";
import { namedTest } from "./named-test.ts";
import { type ScannedProject, within } from "./repository.ts";
import type { Task, Tasks } from "./task.ts";
import { findRunners, type TaskRunner } from "./task-runners.ts";
import { findToolchains, type Toolchain } from "./toolchains.ts";

interface Code {
  /** Patterns. */
  code: string[];
  ignore: string[];
  /** A file that they match. */
  sample: string;
}

export interface Suite extends Code {
  /** Any of these counts as running it. */
  commands: [Task, ...Task[]];
  /** Empty for a suite of the whole repository. */
  folder: string;
}

export interface Survey {
  suites: Suite[];
  tasks: Tasks;
  toolchains: Toolchain[];
  defaultBranch?: string;
  /** The files that instruct agents in prose. */
  instructions: string[];
  /** The usual test commands that those files forbid. */
  forbidden: string[];
}

/** Past this many, source folders are not listed one by one. */
const MAX_FOLDERS = 16;
const MAX_SUBPROJECTS = 16;
const SUBPROJECT =
  /^([^/]+\/){1,2}(package\.json|pyproject\.toml|Cargo\.toml|go\.mod|pom\.xml|settings\.gradle(\.kts)?|Gemfile|[\w.-]+\.slnx?)$/;
const NOT_CODE = /^(\.[^/]*|docs?|examples?|samples?|website)\//;
const USUAL = /^(src|lib|include|bin|tests?)\//;
const FIXTURES = /(^|\/)(tests?|testdata|fixtures|templates?)\//;
const SOURCE_EXTENSIONS =
  "c h cc cpp cxx hpp s S sh bats py js ts go rs java kt scala rb php pl lua zig swift cs hs ml ex exs erl".split(" ");

/** A name as a test's step gives it. A control character cannot stand in a policy, so `?` stands for it. */
export const literalName = (name: string): string =>
  escapeGlob(name)
    .replace(/^[~!$]/, "./$&")
    .replace(/(?! )[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\ufffd]/gu, "?");

/** The pattern for a name. What could be taken for a slip of the keyboard goes in brackets. */
export const literalPattern = (name: string): string =>
  literalName(name).replace(/\\[\\*]|[,;|'`‘“]|(?<![\p{L}\p{N}]) | (?![\p{L}\p{N}])/gu, "[$&]");

const unique = <T>(items: T[]): T[] => [...new Set(items)];
const extensionOf = (file: string): string => extname(file).slice(1);
const anyOf = (texts: string[]): string => (texts.length > 1 ? `{${texts.join(",")}}` : texts.join(""));
const topFolders = (files: string[]): string[] => unique(files.flatMap((file) => /^([^/]+)\//.exec(file)?.[1] ?? []));

const sourcesOf = (project: ScannedProject, extensions: string[]): string[] =>
  project.files.filter((file) => extensions.includes(extensionOf(file)) && !NOT_CODE.test(file));

/** Everything in a source folder counts, since tests also depend on data, templates and styles. */
function codeOfToolchain(project: ScannedProject, toolchain: Toolchain): Code {
  const sources = sourcesOf(project, toolchain.extensions);
  const used = sources.length > 0 ? unique(sources.map(extensionOf)).sort() : toolchain.extensions.slice(0, 1);
  const folders = sources.length > 0 ? topFolders(sources) : ["src"];
  const listed = folders.length <= MAX_FOLDERS;
  const code = [
    ...(listed ? folders.map((folder) => `${literalPattern(folder)}/**`) : []),
    `*.${anyOf(used)}`,
    ...toolchain.manifests.filter((file) => project.files.includes(file)).map((file) => `./${file}`),
  ];
  const sample = sources.find((file) => file.includes("/")) ?? `main.${used[0]}`;
  // What the repository keeps under version control is no build output, whatever its folder is called.
  const kept = (pattern: string) => sources.some((file) => `./${file}`.includes(pattern.replace(/^(?=\w)/, "/")));
  return { code, ignore: toolchain.ignore.filter((pattern) => !kept(pattern)), sample };
}

/** A Makefile may put its output anywhere, so only files of the kinds already there count. */
function codeOfRunner(project: ScannedProject, runner: TaskRunner): Code {
  const sources = sourcesOf(project, SOURCE_EXTENSIONS);
  const usual = project.files.filter((file) => (sources.length > 0 ? USUAL.test(file) : !NOT_CODE.test(file)));
  const folders = topFolders([...sources, ...usual]);
  const inFolders = project.files.filter((file) => folders.includes(file.split("/")[0] ?? ""));
  const kinds = unique([...sources, ...inFolders].map(extensionOf)).filter((kind) =>
    /^(?!(md|o|a|d|log)$)\w+$/.test(kind),
  );
  if (kinds.some((kind) => /^c(c|pp|xx)?$/.test(kind))) kinds.push("h");
  const files = `*.${anyOf(unique(kinds).sort())}`;
  const places = folders.length <= MAX_FOLDERS ? [...folders.map((name) => `${literalPattern(name)}/**/`), "./"] : [""];
  const scripts = inFolders.filter((file) => !extensionOf(file)).slice(0, MAX_FOLDERS);
  const code = [...(kinds.length > 0 ? places.map((place) => place + files) : []), ...scripts.map(literalPattern)];
  return { code: [...code, `./${runner.file}`], ignore: [], sample: sources[0] ?? runner.file };
}

function rootSuites(repository: ScannedProject, toolchains: Toolchain[], runner: TaskRunner | undefined): Suite[] {
  const viaRunner = runner?.tasks.test;
  const suites = toolchains.flatMap((toolchain): Suite[] => {
    const [first, ...others] = [viaRunner, toolchain.tasks.test].filter((command) => command !== undefined);
    if (!first || !toolchain.tasks.test) return [];
    return [{ ...codeOfToolchain(repository, toolchain), commands: [first, ...others], folder: "" }];
  });
  if (suites.length > 0 || !runner || !viaRunner) return suites;
  const ignore = unique(toolchains.flatMap((toolchain) => toolchain.ignore));
  return [{ ...codeOfRunner(repository, runner), ignore, commands: [viaRunner], folder: "" }];
}

/** Projects in subfolders whose tests no command at the root runs. */
function nestedSuites(repository: ScannedProject, covered: Toolchain[]): Suite[] {
  const manifests = repository.files.filter(
    (file) => SUBPROJECT.test(file) && !NOT_CODE.test(file) && !FIXTURES.test(file),
  );
  const folders = unique(manifests.map((file) => dirname(file)));
  const outermost = folders.filter((folder) => !folders.includes(dirname(folder))).slice(0, MAX_SUBPROJECTS);
  return outermost.flatMap((folder) => {
    const project = within(repository, folder);
    return findToolchains(project).flatMap((toolchain): Suite[] => {
      const { test } = toolchain.tasks;
      if (!test || covered.some(({ name, tasks }) => name === toolchain.name && tasks.test)) return [];
      const { code, ignore, sample } = codeOfToolchain(project, toolchain);
      const below = (pattern: string) =>
        `${literalPattern(folder)}/${pattern.replace(/^\*/, "**/*").replace(/^\.\//, "")}`;
      return [
        {
          code: code.map(below),
          ignore: ignore.map((each) => (each.startsWith("./") ? below(each) : each)),
          sample: `${folder}/${sample}`,
          commands: [test],
          folder,
        },
      ];
    });
  });
}

/**
 * Puts the first test command that the instructions name for each toolchain, and for the whole repository, in the
 * place of the usual one, and takes out what they forbid. Returns the commands that were taken out.
 */
function followInstructions(
  { named, forbids }: Instructions,
  repository: ScannedProject,
  toolchains: Toolchain[],
  runners: TaskRunner[],
): string[] {
  const tests = named.flatMap((words) => namedTest(words, repository, toolchains, runners) ?? []);
  const forbidden = [...runners, ...toolchains].flatMap(({ tasks }) => {
    const typed = tasks.test?.typed;
    if (!typed || !forbids(typed)) return [];
    delete tasks.test;
    return typed;
  });
  for (const toolchain of toolchains) {
    const { task } = tests.find((test) => test.toolchain === toolchain) ?? {};
    if (task && task.typed !== toolchain.tasks.test?.typed) toolchain.tasks.test = task;
  }
  const { task } = tests.find(({ toolchain }) => !toolchain) ?? {};
  if (task) {
    const [program = ""] = task.words;
    const runner = runners.find((each) => each.program === program);
    runners.unshift({
      file: program.replace(/^\.\//, ""),
      program,
      targets: [],
      ...runner,
      tasks: { ...runner?.tasks, test: task },
    });
  } else if (tests.length) for (const { tasks } of runners) delete tasks.test;
  return forbidden;
}

export function surveyRepository(repository: ScannedProject): Survey {
  const toolchains = findToolchains(repository);
  const runners = findRunners(repository);
  const instructions = readInstructions(repository);
  const nested = nestedSuites(repository, toolchains).filter(
    ({ commands }) => !instructions.forbids(commands[0].typed),
  );
  const forbidden = followInstructions(instructions, repository, toolchains, runners);
  const runner = runners.find(({ tasks }) => tasks.test) ?? runners[0];
  return {
    suites: [...rootSuites(repository, toolchains, runner), ...(runner?.tasks.test ? [] : nested)],
    tasks: Object.assign({}, ...toolchains.map(({ tasks }) => tasks).reverse(), runner?.tasks),
    toolchains,
    defaultBranch: repository.defaultBranch,
    instructions: instructions.files,
    forbidden,
  };
}
