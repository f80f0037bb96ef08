// The packs that ask for a command to pass before a commit, a push or the end of a turn. They differ only in words.

const CHECKS = {
  tests: { parameter: "test", usual: '"npm" "test"', rule: "untested", subject: "tests", mend: "fix what fails" },
  lint: {
    parameter: "lint",
    usual: '"npm" "run" "lint"',
    rule: "unlinted",
    subject: "linter",
    mend: "fix what it reports",
  },
  format: {
    parameter: "format",
    usual: '"npm" "run" "format"',
    rule: "unformatted",
    subject: "formatter",
    mend: "keep what it changes",
  },
};

/** `steps` bring what was written to the event, in a test. */
const EVENTS = {
  commit: { what: "that a commit changes", afterwards: "then commit", steps: "commit" },
  push: { what: "that a push changes", afterwards: "commit, then push", steps: "commit\n  push" },
  finish: { what: "that a turn has changed", afterwards: "or tell the user what is left", steps: "finish" },
};

function pack(check: keyof typeof CHECKS, event: keyof typeof EVENTS): [name: string, text: string] {
  const { parameter, usual, rule, subject, mend } = CHECKS[check];
  const { what, afterwards, steps } = EVENTS[event];
  const text = `# The ${subject} must have passed on the code ${what}.

# The ${parameter} command: a program and its arguments.
let ${parameter} = ${usual}
# The files that it must have passed on.
let code = $source-files
# Build output and installed packages, which do not count as code.
let ignore = "node_modules/" ".venv/" "venv/" ".tox/" "target/" "dist/" "build/" "coverage/" ".next/"

rule ${rule}:
  block ${event} if changes $code except $ignore unless passed $${parameter} on $code except $ignore
  because "Run the ${subject} in full after your last edit, ${mend}, ${afterwards}."

test "only the whole command, on the code as it is, is a pass":
  write "README.md"
  ${steps} => allow
  write "src/app.ts"
  exec ${usual} exits 1
  exec ${usual} "--" "src/other.ts" exits 0
  ${steps} => block
  exec ${usual} exits 0
  write "dist/app.js"
  ${steps} => allow
  write "src/app.ts"
  ${steps} => block
`;
  return [`${check}-before-${event}`, text];
}

export const CHECK_PACKS: Record<string, string> = Object.fromEntries([
  ...(["format", "lint", "tests"] as const).flatMap((check) => [pack(check, "commit"), pack(check, "finish")]),
  pack("tests", "push"),
]);
