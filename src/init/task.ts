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
