/** Every kind of rule, none of which fires on the benchmarks. */
const SHAPES: ((n: number) => string)[] = [
  (n) => `block write "**/*.generated${n}"`,
  (n) => `block read "/opt/credentials${n}/**"`,
  (n) => `block exec "publish${n}" "--force"`,
  (n) => `block connect "127.8.${n >> 8}.${n & 255}" if SECRET`,
  (n) => `block unlink "archive${n}/**"`,
  (n) => `kill exec "release${n}" unless after exec "verify${n % 32}" exits 0 since write "*.lang${n % 32}"`,
  (n) => `notify create "**/third_party${n}/**"`,
  (n) => `block exec "query${n}" unless lineage-includes exec "migrate${n % 16}"`,
];

/** A file that the first rule protects, for proving that a measured run is enforced. */
export const PROTECTED_FILE = "canary.generated0";

/** A policy of `count` rules that inherits the label SECRET. */
export function nestedPolicy(count: number): string {
  const rule = (n: number) => `rule r${n}:\n  ${SHAPES[n % SHAPES.length](n)}\n  because "Reason ${n}."\n`;
  return Array.from({ length: count }, (_, n) => rule(n)).join("");
}

/** As many rules, but none on reading and no label, so that the seccomp engine traps no open for reading. */
export function policyWithoutReads(count: number): string {
  return nestedPolicy(count).replaceAll("block read", "block write").replaceAll(" if SECRET", "");
}

export function rootPolicy(count: number): string {
  return `source SECRET = file ".env"\n${nestedPolicy(count)}`;
}
