/** Decides whether a command that a project's instructions name runs its tests, and can still be run. */
import type { ScannedProject } from "./repository.ts";
import type { Task } from "./task.ts";
import type { TaskRunner } from "./task-runners.ts";
import { scriptsOf, type Toolchain } from "./toolchains.ts";

interface NamedTest {
  task: Task;
  /** The toolchain whose tests it runs. A task runner or a script has none. */
  toolchain?: Toolchain;
}

const TEST_NAME = /^(run[-_]?)?(unit[-_]?)?tests?([:_-](unit|all|ci|run|fast|quick|once))?(\.sh|\.py)?$/;
/** Arguments that pick some tests, or never end. */
const PARTIAL = /^(-k|-t|-run|-Dtest|--(watch|filter|tests|grep|package)|-p)(=|$)|::|path\/to|\.\w{2,3}$/;
const PYTHON_RUNNER = /^(uv|poetry|pdm|pipenv) run /;

const OWN_COMMANDS: Record<Toolchain["name"], RegExp> = {
  node: /^bun test\b|^npx (vitest run|jest)\b/,
  python: /^(python3? -m (pytest|unittest)|pytest|tox|nox)\b/,
  cargo: /^cargo (test|nextest run)\b/,
  go: /^go test .*\.\/\.\.\./,
  maven: /^(\.\/mvnw|mvn) (.* )?(test|verify)\b/,
  gradle: /^(\.\/gradlew|gradle) (.* )?(test|check)\b/,
  cmake: /^ctest\b/,
  ruby: /^(bundle exec |bin\/)?(rspec|(rake|rails) (test|spec))\b/,
  dotnet: /^dotnet test\b/,
};

/** A rule waits for the program that does the work, whatever starts it. */
function taskOf(typed: string): Task {
  const command = typed.replace(PYTHON_RUNNER, "").replace(/^(python3? -m|npx) /, "");
  return { typed, words: command.split(" ") };
}

export function namedTest(
  words: string[],
  repository: ScannedProject,
  toolchains: Toolchain[],
  runners: TaskRunner[],
): NamedTest | undefined {
  const [program = "", ...args] = words;
  const typed = words.join(" ");
  if (args.some((argument) => PARTIAL.test(argument))) return undefined;
  const task = taskOf(typed);
  const name = args.find((argument) => argument !== "run" && !argument.startsWith("-")) ?? "";
  const toolchain = toolchains.find((each) =>
    each.name === "node" && each.manager === program && TEST_NAME.test(name) && scriptsOf(repository).includes(name)
      ? true
      : OWN_COMMANDS[each.name].test(typed.replace(PYTHON_RUNNER, "")),
  );
  if (toolchain) return { task, toolchain };
  const isTarget = runners.some((runner) => runner.program === program && runner.targets.includes(name));
  const isScript = program.includes("/") && repository.files.includes(program.replace(/^\.\//, ""));
  return TEST_NAME.test(isScript ? (program.split("/").at(-1) ?? "") : isTarget ? name : "") ? { task } : undefined;
}
