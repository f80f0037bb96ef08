import { describe, expect, test } from "bun:test";
import { PolicyError } from "../../src/policy/error.ts";
import { LIMITS } from "../../src/policy/limits.ts";
import { formatPolicyError, parsePolicies, parsePolicy } from "../../src/policy/parse.ts";
import { meaning, TOUR, thrownBy } from "./samples.ts";

const packs = {
  gate: 'let test = "npm" "test"\nrule first: block exec "git" unless after exec $test\ntest "t": finish => allow',
  outer: 'let check = "make"\nuse "gate" test = $check "check"',
  ping: 'use "pong"',
  pong: 'use "ping"',
};
const parse = (text, options = {}) => parsePolicy(text, "a.ap", { packs, ...options });
const values = (patterns) => patterns.map(({ value }) => value);
const clauseOf = (text) => parse(text).rules[0].clauses[0];
const textAt = (text, { span }) => text.slice(span.start, span.end);

describe("meaning", () => {
  test("a list is spliced into a command, wherever it is declared", () => {
    const { command } = clauseOf('block exec $t "-v"\nlet t = $go "test"\nlet go = "go"').event;
    expect(values([command.program, ...command.args])).toEqual(["go", "test", "-v"]);
  });

  test("`or` continues a list of events only before an event", () => {
    const { unless } = clauseOf('block finish unless after exec "a" exits 3 or write "b" since read "c" or approved');
    expect(unless.terms.map(({ kind }) => kind)).toEqual(["after", "approved"]);
    expect(unless.terms[0].events.map(({ event, exits }) => [event.op, exits])).toEqual([
      ["exec", 3],
      ["write", undefined],
    ]);
    expect(unless.terms[0].since).toHaveLength(1);
  });

  test("`in` binds to the nearest command", () => {
    expect(values(clauseOf('block exec "a" if after exec "b" in "x/"').if.events[0].event.command.in)).toEqual(["x/"]);
    expect(clauseOf('block exec "a" if after exec "b" and in "x/"').if.terms[1].kind).toBe("in");
  });

  test("a node spans its own lexemes", () => {
    const text = '# é\nrule a:\n\tblock write "x" "y"  # c\n\t\tunless not approved # d\n\n';
    const clause = clauseOf(text);
    expect(clause.span).toMatchObject({ file: "a.ap", line: 3, column: 2 });
    expect([clause.event, clause.unless].map((node) => textAt(text, node))).toEqual(['write "x" "y"', "not approved"]);
  });

  test("unnamed rules are named by their place", () => {
    const { rules } = parse('\nblock exec "a" block exec "b"');
    expect(rules.map(({ name }) => name)).toEqual(["a.ap:2", "a.ap:2:16"]);
  });

  test("a reason is plain text, and may wrap", () => {
    expect(parse('block finish because "Say \\"no\\",\n    then stop."').rules[0].because).toBe('Say "no", then stop.');
  });

  test("lists of files may wrap, and names may be keywords or start like one", () => {
    const text = 'source notes = file "a"\nrule test:\n  block write "a"\n    "b/**" if notes';
    expect(values(clauseOf(text).event.patterns.include)).toEqual(["a", "b/**"]);
  });

  test("a pack takes parameters, prefixes its rules and leaves its tests out", () => {
    const { rules, tests } = parse('use "outer" check = "just"\ntest "mine": approve gate/first finish => allow');
    const { command } = rules[0].clauses[0].unless.events[0].event;
    expect([rules[0].name, ...values([command.program, ...command.args])]).toEqual(["gate/first", "just", "check"]);
    expect(tests.map(({ name }) => name)).toEqual(["mine"]);
    expect(parse('use "gate" use "gate"').rules).toHaveLength(1);
  });

  test("a source for AGENT changes nothing", () => {
    expect(parse('source AGENT = exec "codex" block finish if AGENT and COMMAND').sources).toEqual([]);
  });

  test("the texts of one layer share labels and rule names", () => {
    const first = { text: "rule r: block finish if S", file: "a" };
    expect(parsePolicies([first, { text: 'source S = file "x"', file: "b" }]).sources).toHaveLength(1);
    expect(() => parsePolicies([first, { ...first, file: "b" }])).toThrow("already declared at a:1");
  });

  test.each(['source S = file "x"', 'endorse S by exec "x"', 'declassify S by exec "x"', 'fresh S under exec "x"'])(
    "a later layer may test an inherited label, and may not say %s",
    (line) => {
      expect(parse("block finish if S", { inheritedLabels: ["S"] }).rules).toHaveLength(1);
      expect(() => parse(line, { inheritedLabels: ["S"] })).toThrow("belongs to an outer layer");
    },
  );

  test.each([
    ["a byte order mark", `\uFEFF${TOUR}`],
    ["CRLF", TOUR.replaceAll("\n", "\r\n")],
    ["CR", TOUR.replaceAll("\n", "\r")],
    ["tabs", TOUR.replaceAll("  ", "\t")],
    ["no final newline", TOUR.trimEnd()],
    ["trailing blanks", TOUR.replaceAll("\n", " \t\n")],
    ["every line indented", TOUR.replaceAll("\n", "\n    ")],
  ])("%s means the same", (_, text) => {
    expect(meaning(parsePolicy(text, "a"))).toEqual(meaning(parsePolicy(TOUR, "a")));
  });
});

// The policy, the text that is underlined, and parts of the message and of the suggestion.
const SLIPS = [
  ['source SECRET = file "a"\nblock finish if SECERT', "SECERT", "unknown label", "`SECRET`"],
  ['declassify X by exec "a"', "X", "unknown label", "source X"],
  ['source HARNESS = exec "a"', "HARNESS", "built in", "another name"],
  ['use "gaet"', '"gaet"', "unknown pack", "`gate`"],
  ['use "constructor"', '"constructor"', "unknown pack", "actplane packs"],
  ['use "gate" tset = "a"', "tset", "no parameter", "`test`"],
  ['use "gate" test = "a" test = "b"', "test", "twice", "one list"],
  ['use "gate" use "gate" test = "a"', '"gate"', "other parameters", "once"],
  ['use "ping"', '"ping"', "pack:ping → pack:pong → pack:ping", "remove"],
  ['let code = "a" block write $cod', "$cod", "no list", "`code`"],
  ['let code = "a" block write "$code"', '"$code"', "no quotes", "write $code"],
  ["let a = $b let b = $a", "$a", "contains itself", "remove"],
  ['let a = "x" let a = "y"', "a", "already declared", "rename"],
  ['let a = "x" "y" block finish because $a', "$a", "several strings", "one string"],
  ["rule a: block finish\nrule a: kill finish", "a", "duplicate rule name", "rename"],
  ["rule actplane-self: block finish", "actplane-self", "built-in", "another name"],
  ['block write "a[b"', '"a[b"', "never closed", "\\["],
  ['block write ""', '""', "empty", "remove"],
  ['block write "*" "!keep"', '"!keep"', "does not negate", 'except "keep"'],
  ['block read "$HOME/.ssh/**"', '"$HOME/.ssh/**"', "environment variables", '"~/.ssh/**"'],
  ['block connect "https://example.com/x"', '"https://example.com/x"', "no endpoint", '"example.com"'],
  ['block connect "*" unless target "src/**"', '"src/**"', "no endpoint", "HOST"],
  ['block exec "git push"', '"git push"', "space", '"git" "push"'],
  ['let t = "go test ./..." block exec $t', '"go test ./..."', "space", '"go" "test"'],
  ['block exec "a" with "CI"', '"CI"', "NAME=GLOB", '"CI=*"'],
  ['block exec "a" in "x" in "y"', 'in "y"', "already has", "one list"],
  ['rule a:\n  block exec "git"\n  "No."', '"No."', "argument cannot start a line", "because"],
  ['rule a:\n  block write "x"\n  "Leave it alone"', '"Leave it alone"', "sentence", "because"],
  ['rule a:\n  block exec "a"\nblock exec "b"', 'block exec "b"', "not indented", "rule NAME:"],
  ['rule a:\n  block finish\n  because "x"\n  kill finish', "kill finish", "follows the reason", "above"],
  ['test "t":\n  finish => allow\n  write "a"', 'write "a"', "does not end in `=>`", "=> allow"],
  ['test "t": connect "*" => block', '"*"', "one endpoint", "example.com"],
  ['test "t": approve nope finish => allow', "nope", "no rule", "approved"],
  ["block finish if true and AGENT or HARNESS", "true and AGENT or HARNESS", "needs parentheses", "(A and B)"],
  ['block finish if after write "a" exits 0', "0", "only a command", "remove"],
  ['block finish if after exec "a" exits 256', "256", "at most 255", "exits 0"],
  ['block write "a" if args "x"', 'args "x"', "`exec` clause", "lineage-includes"],
  ['block finish if target "x"', 'target "x"', "no target", "after"],
  ['rule tests\n  block exec "a"', "s", "colon is missing", "add `:`"],
  ['test "t"\n  finish => allow', '"', "colon is missing", "add `:`"],
  ["rule no push: block finish", "push", "one word", "`-`"],
  ['rule "no push": block finish', '"no push"', "no quotes", "no-push"],
  ["block exec “git”", "“", "curly quote", "straight"],
  ['block exec "git” "push"', "”", "curly quote", "straight"],
  ["block exec 'git'", "'", "double quotes", '"'],
  ['block exec "git\nblock exec "rm"', '"git', "never closed", "missing"],
  ['block finish because "No\n  block exec "rm"', '"No', "never closed", "missing"],
  ['block\u00a0exec "a"', "\u00a0", "no-break space", "plain space"],
  ["b\0l\0o\0c\0k\0", "\0", "UTF-16", "UTF-8"],
  ['block write "a", "b"', ",", "not part of the language", "remove"],
  ["// note", "//", "comment", "#"],
  ['blokc exec "a"', "blokc", "cannot stand here", "`block`"],
  ['deny exec "a"', "deny", "cannot stand here", "`block`"],
  ['allow exec "a"', "allow", "cannot stand here", "unless"],
  ["block exec git", "git", "cannot stand here", '"git"'],
  ['block exec "a" except "b"', "except", "cannot stand here", "without"],
  ['block exec "a" unless approved if AGENT', "if", "cannot stand here", "before `unless`"],
  ["block finish if (AGENT", "T", "never closed", ")"],
  ["```ap\nblock finish\n```", "```ap", "Markdown", "remove"],
  ...[
    ["vendor/** ", "ends with a space", '"vendor/**"'],
    [" vendor/", "starts or ends", '"vendor/"'],
    ["a/**, b/**", "several patterns", '"a/**" "b/**"'],
    ["a/**,b/**", "several patterns", '"a/**" "b/**"'],
    ["a/ b/", "several patterns", '"a/" "b/"'],
    ["*.js *.{ts,tsx}", "several patterns", '"*.js" "*.{ts,tsx}"'],
    ["*.js|*.ts", "several patterns", '"*.js" "*.ts"'],
    [".env, .env.local", "several patterns", '".env" ".env.local"'],
    ["{a, b}/**", "space in braces", '"{a,b}/**"'],
    ["*.{js ,ts}", "space in braces", '"*.{js,ts}"'],
    ["*.{js,ts }", "space in braces", '"*.{js,ts}"'],
    ["vendor\\**", "backslash", '"vendor/**"'],
    ["src\\gen", "backslash", '"src/gen"'],
    ["src\\*.go", "backslash", '"src/*.go"'],
    ["src\\\\gen\\\\**", "backslash", '"src/gen/**"'],
    ["ven\u200bdor/", "U+200B", "again"],
    ["vendor/\u200d", "U+200D", "again"],
    ["my\u00a0notes/", "U+00A0", "again"],
    ["'vendor/'", "inner quotes", '"vendor/"'],
  ].map(([pattern, ...said]) => [`block write "${pattern}"`, `"${pattern}"`, ...said]),
  ['block exec "git" "push" "–force"', '"–force"', "U+2013", '"--force"'],
  ['block exec "git" "--no‑verify"', '"--no‑verify"', "U+2011", '"--no-verify"'],
  ['block exec "git" "push "', '"push "', "ends with a space", '"push"'],
  ['block exec "git" "{push, pull}"', '"{push, pull}"', "space in braces", '"{push,pull}"'],
  ["block finish unless", "s", "expected a condition", "after"],
];

describe("slips", () => {
  test.each(SLIPS)("%j", (text, underlined, message, suggestion) => {
    const error = thrownBy(() => parse(text));
    expect(error).toBeInstanceOf(PolicyError);
    expect(error.message).toContain(message);
    expect(error.suggestion).toContain(suggestion);
    expect(textAt(error.texts[error.span.file], error)).toBe(underlined);
  });

  test.each([
    "My Documents/**",
    "* copy.txt",
    "My\\ Documents/**",
    "\\.env",
    "app/\\(auth\\)/**",
    "Smith, John.txt",
    "notes[ ]",
    "a[\\\\]b",
    "app/\\[id\\]/**",
    "2019–2020/",
    "{My Notes,Your Notes}/",
    "*.{js,ts}",
    "{*.js,*.ts,src/**}",
    "👩\u200d💻/",
  ])("%j is no slip", (pattern) => {
    expect(parse(`block write "${pattern}"`).rules).toHaveLength(1);
  });

  test("an error shows its line, underlined by display width, and cannot steer a terminal", () => {
    const error = thrownBy(() => parse('\n\tblock write "日本\x1b[2J]" if Q'));
    expect(formatPolicyError(error).split("\n")).toEqual([
      "a.ap:2:27: error: unknown label `Q`",
      '  2 |   block write "日本\\x1b[2J]" if Q',
      `    | ${" ".repeat(32)}^`,
      '  help: declare it: `source Q = file "PATTERN"`',
    ]);
  });

  test("an error in a long line shows only its surroundings", () => {
    const error = thrownBy(() => parse(`block write ${'"a" '.repeat(5000)} if ${"Q".repeat(5000)}`));
    expect(formatPolicyError(error).length).toBeLessThan(2000);
  });
});

describe("limits", () => {
  const repeat = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join("\n");

  test.each([
    ["clauses", LIMITS.clauses, (count) => repeat(count, (i) => `block write "f${i}"`)],
    ["labels", LIMITS.labels, (count) => repeat(count, (i) => `source L${i} = file "f"`)],
    ["nested", LIMITS.nesting, (count) => `block finish if ${"(".repeat(count)}true${")".repeat(count)}`],
    ["nested", LIMITS.nesting, (count) => `block finish if ${"not ".repeat(count)}true`],
    ["bytes", LIMITS.pathBytes, (count) => `block write "${"a".repeat(count)}"`],
    ["1 MiB", LIMITS.policyBytes - 1, (count) => "#".repeat(count)],
  ])("%s: %d is accepted and one more is refused", (word, most, make) => {
    expect(parse(make(most)).texts["a.ap"]).toBe(make(most));
    expect(() => parse(make(most + 1))).toThrow(word);
  });
});
