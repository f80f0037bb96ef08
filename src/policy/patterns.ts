import { parseEndpoint } from "./endpoint.ts";
import { PolicyError } from "./error.ts";
import { escapeGlob, type Glob, parseGlob, unescapeGlob } from "./glob.ts";
import { LIMITS } from "./limits.ts";
import type { Pattern, Span } from "./policy.ts";
import { type Role, refuseSlips } from "./slips.ts";

export type { Role };

/** Bounds the work that `let` lists and braces can multiply a short policy into. */
export class Budget {
  private patterns = 0;
  private bytes = 0;

  spend(patterns: number, bytes: number, span: Span): void {
    this.patterns += patterns;
    this.bytes += bytes;
    if (this.patterns <= LIMITS.patterns && this.bytes <= LIMITS.patternBytes) return;
    const size = this.bytes > LIMITS.patternBytes ? `${LIMITS.patternBytes >> 20} MiB of` : LIMITS.patterns;
    const message = `with its lists and braces expanded, this policy has more than ${size} patterns`;
    throw new PolicyError(message, span, "replace lists of names with `*` or `**`");
  }
}

/** Throws a PolicyError if the pattern is malformed, or cannot be what its author meant. */
export function checkPattern(pattern: Pattern, role: Role, budget: Budget): void {
  checkForm(pattern, role, budget);
  refuseSlips(pattern, role);
}

function checkForm(pattern: Pattern, role: Role, budget: Budget): void {
  const { value, span } = pattern;
  if (!value && role !== "argument") throw new PolicyError("this pattern is empty", span, "fill it in, or remove it");
  const alternatives = role === "endpoint" ? parseEndpoint(pattern).length : checkGlob(pattern, role);
  budget.spend(alternatives - 1, (alternatives - 1) * value.length, span);
}

/** The same for a name in a test's step, where no character is special. */
export function checkLiteral(name: Pattern, role: Role): void {
  const { value, span } = name;
  const quoted = { value: escapeGlob(unescapeGlob(value)), span };
  const network = role === "endpoint" && !value.startsWith("unix:");
  checkForm(network ? name : quoted, role, new Budget());
  if (network && /[*{/]|^[\d.]+\.(:\d+)?$/.test(value)) {
    throw new PolicyError("a step names one endpoint, not a pattern", span, 'write "example.com:443" or "10.0.0.1:80"');
  }
}

function checkGlob(pattern: Pattern, role: Role): number {
  const globs = parseGlob(pattern);
  if (role === "program") checkProgram(pattern, globs);
  if (role === "program" || role === "file") checkPath(pattern);
  if (role === "environment" && !/^[^=\s]+=/.test(pattern.value)) {
    const fix = `write "${pattern.value.split(/[=\s]/)[0] || "NAME"}=*" for any value`;
    throw new PolicyError(
      "`with` takes entries of the environment, or a tool's arguments, as NAME=GLOB",
      pattern.span,
      fix,
    );
  }
  return globs.length;
}

function checkProgram({ value, span }: Pattern, globs: Glob[]): void {
  if (!globs.some((glob) => glob.some((element) => element.kind === "text" && /\s/.test(element.text)))) return;
  const words = value.trim().split(/\s+/);
  const fix = value.includes("{")
    ? "remove it, and give each argument its own string"
    : `give each word its own string: ${words.map((word) => `"${word}"`).join(" ")}`;
  throw new PolicyError("there is a space in this program name", span, `${fix} (a real space is \`[ ]\`)`);
}

function checkPath({ value, span }: Pattern): void {
  if (value.startsWith("!")) {
    const fix = `write \`except "${value.slice(1)}"\`, or \`\\!\` for a name that starts with it`;
    throw new PolicyError("`!` does not negate a pattern", span, fix);
  }
  const [variable, name] = /^\$\{?([A-Z_]+)\}?(?=\/|$)/.exec(value) ?? [];
  if (variable) {
    const fix = name === "HOME" ? `write "~${value.slice(variable.length)}"` : "write the path itself";
    throw new PolicyError("patterns do not expand environment variables", span, `${fix}, or \`\\$\` for a dollar sign`);
  }
}

/** Whether a string reads like a reason, and not like a pattern. */
export function isProse({ value }: Pattern): boolean {
  return /\s|\p{L}[.!]$/u.test(unescapeGlob(value));
}
