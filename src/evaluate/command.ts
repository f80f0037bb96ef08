import { posix } from "node:path";
import { FACT, HEADER, STEP, TRIGGER, VIEW, VIEW_DEPTH } from "../compile/layout.ts";
import type { Bytes, Exec } from "./operation.ts";
import type { StateReader, Walker } from "./walker.ts";

/**
 * Finds the command patterns that an exec matches. A command has several views, each a program's
 * path with the arguments that follow it, and a pattern must match within one of them.
 */
export class CommandMatcher {
  private environment: Bytes[] | undefined;

  constructor(
    private readonly walker: Walker,
    private readonly exec: Exec,
    private readonly state: StateReader,
  ) {}

  match(): void {
    const { program, script } = this.exec;
    if (script) this.views(script.invoked, script.resolved, script.index, 0, 1);
    this.views(program.invoked, program.resolved, 0, script ? FACT.interpreter : 0, 1);
  }

  /** A program counts both as it was named and as it was found. */
  private views(named: Bytes, found: Bytes | undefined, first: number, facts: number, depth: number): void {
    const given =
      named === found && named[0] === "/" ? named : posix.resolve(named[0] === "/" ? "/" : this.exec.cwd, named);
    this.view(given, first, facts, depth);
    if (found !== undefined && found !== given) this.view(found, first, facts, depth);
  }

  /** `first` is the index of the argument that names the program. */
  private view(path: Bytes, first: number, facts: number, depth: number): void {
    const { walker, exec } = this;
    walker.beginView(facts);
    walker.run(walker.at(HEADER.programs), path);
    const start = walker.takeStep();
    if (walker.builtIn & FACT.wantsArguments) this.readArguments(walker.at(HEADER.plainMode), first);
    const inner = start ? this.readArguments(walker.at(start + STEP.next), first) : undefined;
    if (walker.builtIn & FACT.wantsFolder) walker.run(walker.at(HEADER.folders), exec.cwd);
    if (walker.builtIn & FACT.wantsEnvironment) {
      this.environment ??= exec.environment();
      for (const entry of this.environment) walker.run(walker.at(HEADER.environment), entry);
    }
    for (const trigger of walker.triggers(walker.at(HEADER.viewWord), walker.at(HEADER.viewTriggerEnd))) {
      if (!walker.holds(walker.at(trigger + TRIGGER.condition), this.state)) continue;
      walker.emit(walker.at(trigger + TRIGGER.argument));
    }
    if (!inner || depth === VIEW_DEPTH) return;

    const name = exec.argv[inner.index] as Bytes;
    if (inner.kind !== VIEW.script) {
      const module = inner.kind === VIEW.module ? name : name.slice(name.indexOf("m") + 1);
      this.view(`/${module}`, inner.index, facts & FACT.weak, depth + 1);
      return;
    }
    this.views(name, exec.locate?.(name), inner.index, FACT.weak, depth + 1);
  }

  /** Returns the argument that names another program, if there is one. */
  private readArguments(firstMode: number, first: number): { kind: number; index: number } | undefined {
    const { walker } = this;
    const { argv } = this.exec;
    let inner: { kind: number; index: number } | undefined;
    for (let index = first, mode = firstMode; mode && index < argv.length; index++) {
      const argument = argv[index] as Bytes;
      walker.run(mode, argument);
      const step = walker.takeStep();
      if (!step) break;
      walker.beginArgument();
      walker.run(walker.at(step + STEP.machine), argument);
      const kind = walker.at(step + STEP.view);
      if (kind) inner ??= { kind, index };
      mode = walker.at(step + STEP.next);
    }
    return inner;
  }
}
