export interface Task {
  /** As a person types it. */
  typed: string;
  /** The program and arguments that a rule waits for. */
  words: string[];
}

export type TaskName = "test" | "lint" | "format" | "generate";
export type Tasks = Partial<Record<TaskName, Task>>;

/** `prefix` is typed before the command, and starts it. */
export const task = (command: string, prefix = ""): Task => ({ typed: prefix + command, words: command.split(" ") });

/** Names of scripts and targets, the most usual first. */
const TASK_NAMES: Record<TaskName, string[]> = {
  test: ["test", "tests", "test:unit"],
  lint: ["lint"],
  format: ["format", "fmt"],
  generate: ["generate", "codegen", "gen"],
};

export function tasksAmong(names: string[], command: (name: string) => string): Tasks {
  const found = Object.entries(TASK_NAMES).flatMap(([key, candidates]) => {
    const name = candidates.find((candidate) => names.includes(candidate));
    return name ? [[key, task(command(name))]] : [];
  });
  return Object.fromEntries(found);
}
