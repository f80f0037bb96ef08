import { dirname } from "node:path";
import { checkPolicy, inOrder } from "../check/check.ts";
import { explain } from "../check/explain.ts";
import { type CheckReport, diagnosticJson, failuresOf, reportJson, reportText } from "../check/report.ts";
import { PolicyError } from "../policy/error.ts";
import { isWithin } from "../project/files.ts";
import { type Loaded, type LoadOptions, loadSources, policyFilesOr } from "../project/load.ts";
import { findPolicies } from "../project/policy-folders.ts";
import { findSite } from "../project/site.ts";
import { differencesOf } from "../prototype/differences.ts";
import { canReread, labelsOf, loadLayers, outerSources, type PolicySource } from "../run/policies.ts";
import { safeJson } from "../text/display.ts";
import { allOf, type OptionValue, oneOf } from "./arguments.ts";
import { print } from "./print.ts";

interface CheckOptions {
  policy: OptionValue;
  domain: OptionValue;
  json?: boolean;
  explain?: boolean;
}

export async function check(named: string[], options: CheckOptions): Promise<number> {
  try {
    const report = examine([...named, ...allOf("policy", options.policy)], options);
    await print(options.json ? safeJson(reportJson(report), 2) : reportText(report));
    return failuresOf(report).length > 0 ? 1 : 0;
  } catch (error) {
    if (!options.json || !(error instanceof PolicyError)) throw error;
    const failed = { ok: false, errors: [diagnosticJson(error)], warnings: [], notes: [], rules: [], tests: [] };
    await print(safeJson(failed, 2));
    return 1;
  }
}

/** A policy that tests the labels of one above it is checked with that one's sources, and not its rules. */
function loadUnder(above: string[], options: LoadOptions): Loaded {
  try {
    return loadSources(options);
  } catch (error) {
    if (!(error instanceof PolicyError) || !canReread(options)) throw error;
    const others = [
      ...outerSources(),
      ...above.map((file): PolicySource => ({ author: "project", files: [file] })),
    ].filter(({ files }) => !files.some((file) => options.files?.includes(file)));
    const outer = loadLayers(others).map(({ policy }) => policy);
    if (outer.length === 0) throw error;
    const loaded = loadSources({ ...options, inheritedLabels: outer.flatMap(labelsOf) });
    for (const { sources, changes, texts } of outer) {
      loaded.policy.sources.push(...sources);
      loaded.policy.changes.push(...changes);
      loaded.policy.texts = { ...texts, ...loaded.policy.texts };
    }
    return loaded;
  }
}

function examine(named: string[], options: CheckOptions): CheckReport {
  const files = policyFilesOr(named);
  const { project, folders } = named.length ? { project: undefined, folders: [] } : findPolicies(process.cwd());
  const found = [project ?? [], folders].flat();
  const above = (file: string): string[] => found.filter((each) => each !== file && isWithin(file, dirname(each)));
  // An error in any of them would stop a launch.
  for (const file of found) if (!files.includes(file)) loadUnder(above(file), { files: [file] });
  const { policy, sources, configs } = loadUnder(above(files[0] ?? ""), {
    files,
    domain: oneOf("domain", options.domain),
  });
  const site = findSite({ files });
  return {
    ...checkPolicy(policy, site, sources),
    files: [...new Set(sources.filter(({ path }) => path).map(({ file }) => file))],
    root: site.root,
    domain: configs.find((config) => config.domain)?.domain,
    policy,
    notes: configs.length > 0 ? inOrder(differencesOf(policy, configs)) : [],
    explanations: options.explain ? explain(policy, site) : undefined,
  };
}
