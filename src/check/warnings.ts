import type { Site } from "../compile/layer.ts";
import type { Diagnostic } from "../policy/format-error.ts";
import { normalizeText, PACK_PREFIX } from "../policy/lines.ts";
import type { PolicyText } from "../policy/parse.ts";
import type { Command, Expr, Policy, Rule } from "../policy/policy.ts";
import { readTree } from "../policy/read-tree.ts";
import { survey } from "../policy/survey.ts";
import { whyNeverFires } from "./never-fires.ts";
import { splitValues } from "./option-values.ts";
import { pathWarnings } from "./path-warnings.ts";
import { trackedSources } from "./tracked-sources.ts";

/** What is valid, and very likely not what its author meant. Nothing is said about the text of a built-in pack. */
export function warningsOf(policy: Policy, sources: PolicyText[], site: Site): Diagnostic[] {
  const { terms, commands, files } = survey(policy);
  const own = files.filter(({ pattern }) => !isInPack(pattern));
  const distinct = new Map(own.map((use) => [`${use.op} ${use.pattern.span.start} ${use.pattern.span.file}`, use]));
  const empty = [policy.rules, policy.sources, policy.trusts, policy.hidden, policy.secrets].every(
    (list) => list.length === 0,
  );
  return [
    ...(empty ? [{ message: "this policy has no rules", suggestion: "`actplane packs` lists ready-made ones" }] : []),
    ...policy.rules.flatMap(deadClauses),
    ...terms.flatMap(narrowSince),
    ...commands.flatMap(joinedWords),
    ...commands.flatMap(splitValues),
    ...pathWarnings([...distinct.values()], site),
    ...trackedSources(policy, site),
    ...sources.flatMap(unusedLists),
  ].filter((warning) => !isInPack(warning));
}

const isInPack = ({ span }: Pick<Diagnostic, "span">): boolean => Boolean(span?.file.startsWith(PACK_PREFIX));

function deadClauses({ name, clauses }: Rule): Diagnostic[] {
  return clauses.flatMap((clause) => {
    const why = whyNeverFires(clause);
    if (!why) return [];
    const message = `${clauses.length > 1 ? "this clause of " : ""}rule ${name} can never fire: ${why}`;
    return [{ message, span: clause.span, suggestion: "correct it, or remove it" }];
  });
}

function narrowSince(expr: Expr): Diagnostic[] {
  if (!("terms" in expr)) return [];
  return expr.terms.flatMap((term, index) => {
    const before = expr.terms[index - 1];
    if (term.kind !== "after" || term.since.length === 0 || before?.kind !== "after" || before.since.length > 0)
      return [];
    // Parentheses around the last term show that its author knows what `since` covers.
    if (index === expr.terms.length - 1 && expr.span.end > term.span.end) return [];
    const message = "this `since` covers only the last `after`: the one before it never goes stale";
    return [
      {
        message,
        span: term.span,
        suggestion: "give each `after` its own `since`, or end with this one in parentheses",
      },
    ];
  });
}

/** A string such as "push --force", or a reason on the clause's own line, is one argument that no command has. */
function joinedWords({ args }: Command): Diagnostic[] {
  return args.flatMap(({ value, span }, index) => {
    const isValue = args[index - 1]?.value.startsWith("-");
    if (/^\p{Lu}\S*( \S+)+[.!]$/u.test(value) && !/^-\w$|^--message$/.test(args[index - 1]?.value ?? "")) {
      return [
        { message: "this is an argument, and reads like a reason", span, suggestion: "write `because` before it" },
      ];
    }
    if (isValue || !/^[\w-]+( [\w-]+)* --?\w[\w-]*$/.test(value)) return [];
    const suggestion = `give each word its own string: "${value.replaceAll(" ", '" "')}"`;
    return [{ message: "this matches only a single argument with spaces in it", span, suggestion }];
  });
}

function unusedLists({ text, file }: PolicyText): Diagnostic[] {
  if (!/\blet\s/.test(text)) return [];
  const { declarations } = readTree(normalizeText(text), file);
  const used = new Set<string>();
  JSON.stringify(declarations, (key, value) => (key === "list" ? void used.add(value) : key === "span" ? 0 : value));
  return declarations.flatMap((declaration) => {
    if (declaration.type !== "let" || used.has(declaration.name.value)) return [];
    const { value, span } = declaration.name;
    const suggestion = `write \`$${value}\` where it is meant; a pack takes it as \`use "PACK" ${value} = $${value}\``;
    return [{ message: `the list \`${value}\` is never used`, span, suggestion }];
  });
}
