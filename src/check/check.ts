import { compile } from "../compile/compile.ts";
import type { Site } from "../compile/layer.ts";
import { PolicyError } from "../policy/error.ts";
import { type Diagnostic, SourcedError } from "../policy/format-error.ts";
import type { PolicyText } from "../policy/parse.ts";
import type { Policy } from "../policy/policy.ts";
import { runTests, type TestResult } from "./tests.ts";
import { warningsOf } from "./warnings.ts";

export interface Findings {
  warnings: Diagnostic[];
  tests: TestResult[];
}

/**
 * Compiles a policy as a run would, runs its tests and looks for slips. `sources` are the texts that it was
 * parsed from. Throws a PolicyError if it does not compile.
 */
export function checkPolicy(policy: Policy, site: Site, sources: PolicyText[] = []): Findings {
  try {
    const layer = compile(policy, { id: 1, site, guard: { files: policy.files, folders: [], daemons: [] } });
    const tests = runTests(layer, site);
    return {
      warnings: inOrder([...warningsOf(policy, sources, site), ...tests.flatMap((test) => test.warnings)]),
      tests,
    };
  } catch (error) {
    throw error instanceof PolicyError ? new SourcedError(error, policy.texts) : error;
  }
}

/** By position and without repeats, which a list that is used twice would cause. */
export function inOrder(diagnostics: Diagnostic[]): Diagnostic[] {
  const distinct = new Map(diagnostics.map((each) => [`${each.span?.file} ${each.span?.start} ${each.message}`, each]));
  const byFile = Map.groupBy(distinct.values(), ({ span }) => span?.file);
  return [...byFile.values()].flatMap((group) => group.sort((a, b) => (a.span?.start ?? 0) - (b.span?.start ?? 0)));
}
