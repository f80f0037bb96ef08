/**
 * How a program reads its arguments. A list of options has one entry for each option, with its
 * spellings joined by `|`. A last `=` says that it takes a value, and `?` that it takes one only when attached.
 */

export interface Program {
  /** Globs for its file's name. A pattern that matches one of the literal names matches them all. */
  names: string;
  /** Options that come before the subcommand, and unless `strictOrder` also after it. */
  options: string;
  /**
   * Globs for further flags that take no value before the subcommand. After an option that is listed nowhere, any
   * operand may be the subcommand.
   */
  switches?: string;
  /** Operands that turn off the flag before them, as in `--dry-run false`. */
  switchesOff?: string;
  strictOrder?: boolean;
  /** Globs for operands that may stand before the subcommand. With a last `=`, one more operand belongs to it. */
  prefixes?: string;
  /** The options of each subcommand, which outrank the shared ones. Without this, the program has no subcommands. */
  commands?: Record<string, string>;
  /** Each line lists, between commas, the words that name one command. */
  synonyms?: string[];
  /** `run NAME` runs a script; with "bare", so does `NAME` if it is no subcommand. */
  scripts?: "run" | "bare";
  /** A long option may be cut short. */
  abbreviates?: boolean;
  /** Flags that stand for several others, in the subcommands that list them. */
  shorthands?: Record<string, string[]>;
  /** `-abc` is one option, not three. */
  singleDash?: boolean;
  /** Called as `NAME-SUB`, it runs that subcommand. */
  dispatches?: boolean;
  /** Flags with which it does no work, beside `IDLE`, and those that mean this only before the subcommand. */
  idle?: string;
  idleFirst?: string;
  /** Options that change the folder it works in. */
  moves?: string;
  /** Environment variables that do the same. */
  movedBy?: string;
  /** Subcommands whose files count as installed. */
  installs?: string;
  /** The subcommands that each one runs as part of its own work. */
  internal?: Record<string, string>;
  /** Globs for an operand that is a script it runs. */
  runs?: string;
}
