import { expect, test } from "bun:test";
import { formatPolicyError } from "../../src/policy/parse.ts";
import { loadSources } from "../../src/project/load.ts";
import { differencesOf } from "../../src/prototype/differences.ts";
import { thrownBy } from "../policy/samples.ts";
import { folderWith } from "./tree.ts";

const load = (text, domain) => loadSources({ files: ["p.yaml"], domain, cwd: folderWith({ "p.yaml": text }) });
const placed = (text, domain) => load(text, domain).policy.rules.map(({ name, span }) => `${name}@${span.line}`);

const RULES = `rules:
  tags:
    ifc: |  # a "comment"
      rule tags: block exec "git" "tag"
  net:
    ifc: |
      rule net: block connect endpoint "*"
  docs:
    policy: 'rule docs: block write file "docs/**"'
`;
const BASE = "  base:\n    bind: [{rule: tags, mode: locked}, {rule: net, mode: default}]\n";
const DOMAINS = `${RULES}domains:\n${BASE}  audit: {parent: base, disable: [net], bind: [{rule: docs, mode: default}]}\n`;

test("a flat policy keeps the file's own lines, with any line ends", () => {
  const text = 'version: 1\npolicy: |\n  rule a:\n  block exec "x"\n\n  rule b: kill finish\nfeedback: {path: x}';
  expect(placed(text)).toEqual(["a@3", "b@6"]);
  expect(placed(`\uFEFF${text.replaceAll("\n", "\r\n")}`)).toEqual(["a@3", "b@6"]);
  expect(formatPolicyError(thrownBy(() => load(text.replace("kill", "kil"))))).toContain("p.yaml:6:11: error");
});

test("`and` and `or` apply from left to right", () => {
  const { if: condition } = load("policy: block finish if AGENT or HARNESS and true").policy.rules[0].clauses[0];
  expect([condition.kind, ...condition.terms.map(({ kind }) => kind)]).toEqual(["and", "or", "true"]);
});

test("a domain is chosen by flag, by default_domain, as session, or as the only one", () => {
  expect(placed(DOMAINS, "audit")).toEqual(["tags@4", "docs@1"]);
  expect(placed(`${DOMAINS}default_domain: audit`, "base")).toEqual(["tags@4", "net@7"]);
  expect(placed(`${DOMAINS}default_domain: audit`)).toEqual(["tags@4", "docs@1"]);
  expect(placed(DOMAINS.replaceAll("base", "session"))).toEqual(["tags@4", "net@7"]);
  expect(placed(`${RULES}domains:\n${BASE}`)).toEqual(["tags@4", "net@7"]);
});

test.each(
  [
    ["ambiguous", DOMAINS],
    ["unknown domain `bass`", DOMAINS, "bass"],
    ["mixes", `${DOMAINS}policy: block finish`],
    ["unknown rule `dogs`", DOMAINS.replace("rule: docs", "rule: dogs")],
    ["a parent has locked it", DOMAINS.replace("[net]", "[tags]")],
    ["not an inherited default", DOMAINS.replace("[net]", "[docs]")],
    ["cycle: base → audit → base", DOMAINS.replace("  base:\n", "  base:\n    parent: audit\n")],
    ["rule `net` is empty", DOMAINS.replace(/rule net.*/, "")],
    ["needs a rule and a mode", DOMAINS.replace("locked", "lock")],
    ["unknown key `disabled`", DOMAINS.replace("disable", "disabled")],
    ["`policy` is given twice", "policy: block finish\npolicy: kill finish"],
    ["must be text", "policy: [a]"],
    ["must be a mapping", "just text"],
    ["has no policy", ""],
    ["not valid YAML", "policy: |\n  block finish\n---\npolicy: kill finish"],
    ["`--domain` needs", "policy: block finish", "x"],
  ].map(([cause, text, domain]) => ({ cause, text, domain })),
)("refused: $cause", ({ cause, text, domain }) => {
  expect(() => load(text, domain)).toThrow(cause);
});

test("each place that meant something else is named, and no other", () => {
  const { policy, configs } = load(`policy: |
  source COMMAND = exec "**"
  source AGENT = exec "**/codex"
  rule same: block write file "/srv/**" if AGENT
  rule paths: block unlink file "logs/**"
  rule args: kill exec "bin/git" "push"
  rule hosts: block connect endpoint "example.com" unless target "127."
runtime: {}`);
  const notes = differencesOf(policy, configs).map(({ span }) => policy.texts[span.file].slice(span.start, span.end));
  expect(notes.sort()).toEqual([
    '"bin/git"',
    '"example.com"',
    '"logs/**"',
    '"push"',
    'kill exec "bin/git" "push"',
    "runtime",
    'source AGENT = exec "**/codex"',
    'unlink file "logs/**"',
  ]);
});
