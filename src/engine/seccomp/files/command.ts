import type { Bytes, Exec, Origin, Program } from "../../../evaluate/operation.ts";
import { AT, PATH_MAX } from "../../../system/constants.ts";
import { readStrings } from "../../../system/proc.ts";
import { statPath } from "../../../system/stat.ts";
import { Failure } from "../failure.ts";
import type { Call } from "../notify/call.ts";
import type { PathResolver } from "./resolve.ts";
import type { Target } from "./target.ts";

/** The files that an exec runs. */
export type Chain = Pick<Exec, "program" | "script" | "origin">;

export interface Strings {
  argv(): Bytes[];
  environment(): Bytes[];
}

const isSameList = (a: Bytes[], b: Bytes[] | undefined): boolean =>
  a.length === b?.length && a.every((each, at) => each === b[at]);

/**
 * An exec whose arguments, environment and working folder are fetched when a rule looks at them, which must be before
 * its call is answered. What no rule looked at cannot have changed the verdict, and so need not be checked either.
 */
export class Command implements Exec {
  readonly op = "exec";
  readonly program: Program;
  readonly script: Exec["script"];
  readonly origin: Origin;
  private arguments: Bytes[] | undefined;
  private variables: Bytes[] | undefined;
  private folder: Target | undefined;
  private scripts: Map<Bytes, Bytes | undefined> | undefined;

  constructor(
    private readonly resolver: PathResolver,
    private readonly call: Call,
    { program, script, origin }: Chain,
    private readonly strings: Strings,
  ) {
    this.program = program;
    this.script = script;
    this.origin = origin;
    // Only the arguments show which script an interpreter was given.
    if (script) this.arguments = strings.argv();
  }

  get argv(): Bytes[] {
    this.arguments ??= this.strings.argv();
    return this.arguments;
  }

  get cwd(): Bytes {
    this.folder ??= this.resolver.findOpen(this.call, AT.FDCWD);
    return this.folder.path ?? this.folder.seen;
  }

  environment(): Bytes[] {
    this.variables ??= this.strings.environment();
    return this.variables;
  }

  /** Where a script named in the arguments lies. Remembered, since every layer asks about the same few. */
  locate(script: Bytes): Bytes | undefined {
    this.scripts ??= new Map();
    return this.scripts.getOrInsertComputed(script, () => {
      try {
        return script.length < PATH_MAX ? this.resolver.find(this.call, AT.FDCWD, script, true).path : undefined;
      } catch (error) {
        if (error instanceof Failure) return undefined;
        throw error;
      }
    });
  }

  /** Whether the thread now runs this command, in every part that a rule looked at. The file may have another name. */
  isRunBy(tid: number): boolean {
    return (
      statPath(`/proc/${tid}/exe`)?.id === this.program.id &&
      (!this.arguments || isSameList(this.arguments, readStrings(tid, "cmdline"))) &&
      (!this.folder || statPath(`/proc/${tid}/cwd`)?.id === this.folder.stat.id) &&
      (!this.variables || isSameList(this.variables, readStrings(tid, "environ")))
    );
  }
}
