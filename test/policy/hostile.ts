const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join("\n");
const strings = (count, text) => Array.from({ length: count }, (_, index) => `"${text(index)}"`).join(" ");
const terms = (count, term) => Array.from({ length: count }, (_, index) => term(index)).join(" or ");
const MIB = 1 << 20;

/** Policies that ask for far more work than their size: the files, of which `main` is checked, and the refusal. */
export const HOSTILE = {
  "a 1 MiB policy": [{ main: 'block write "a"\n'.repeat(MIB / 16) }, "too large"],
  "too many clauses, just under 1 MiB": [{ main: 'block write "a"\n'.repeat(MIB / 16 - 1) }, "clauses"],
  "one list of 1 MiB": [{ main: `block write ${'"a"'.repeat(MIB / 3 - 10)}` }, "patterns"],
  "an unclosed string of 1 MiB": [{ main: `block finish because "${'\\"'.repeat(MIB / 2 - 20)}` }, "never closed"],
  "nested parentheses": [{ main: `block finish if ${"(".repeat(500_000)}` }, "nested"],
  "nested nots": [{ main: `block finish if ${"not ".repeat(200_000)}true` }, "nested"],
  "nested braces": [{ main: `block write "${"{a,".repeat(1000)}${"}".repeat(1000)}"` }, "nested"],
  "nested lists": [{ main: `${lines(30_000, (i) => `let a${i} = $a${i + 1}`)}\nlet a30000 = "x"` }, "nested"],
  "a list that doubles 60 times": [
    { main: `let a0 = "x"\n${lines(60, (i) => `let a${i + 1} = $a${i} $a${i}`)}` },
    "patterns",
  ],
  "a use cycle": [{ main: 'use "b.ap"', b: 'use "./main.ap"' }, "cycle"],
  "a use that doubles 40 times": [
    Object.fromEntries(
      Array.from({ length: 41 }, (_, i) => [
        i ? `f${i}` : "main",
        `let p = "x"\n${i < 40 ? `use "f${i + 1}.ap" p = $p "a"\nuse "f${i + 1}.ap" p = $p "b"` : ""}`,
      ]),
    ),
    "other parameters",
  ],
  "a brace bomb": [{ main: `block write "${"{a,b}".repeat(40)}"` }, "braces"],
  "many small brace bombs": [
    { main: lines(240, (i) => `block write "${"{a,b}".repeat(10)}${"x".repeat(4000)}${i}"`) },
    "patterns",
  ],
  "an automaton blow-up": [{ main: `rule boom: block write "*a${"?".repeat(40)}"` }, "boom"],
  "many automata that are each near the limit": [
    { main: lines(4000, (i) => `rule boom${i}: block write "*${i % 10}${"?".repeat(11)}${i}*a????????"`) },
    "boom",
  ],
  "100,000 literal names": [{ main: `block write ${strings(100_000, (i) => `f${i}`)}` }, "too large"],
  "1,024 paths of 2,000 folders": [{ main: `block write "${"{a,b}".repeat(10)}${"/a".repeat(2000)}"` }, "too large"],
  "flags for every known program": [
    { main: lines(60, (i) => `block exec "*" without "--${i}${"{a,b}".repeat(10)}"`) },
    "too large",
  ],
  "terms that each repeat a long command": [
    { main: `block exec "git" ${strings(10_000, (i) => `w${i}`)} if ${terms(10_000, (i) => `args "-a${i}"`)}` },
    "too large",
  ],
  "terms that each repeat a label's sources": [
    { main: `${'source A = exec "a"\n'.repeat(10_000)}block finish unless ${terms(100_000, () => "A")}` },
    "too large",
  ],
};
