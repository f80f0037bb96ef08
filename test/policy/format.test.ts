import { expect, test } from "bun:test";
import { formatPolicy } from "../../src/policy/format.ts";
import { TOUR } from "./samples.ts";

test("a tidy policy is left as it is", () => {
  expect(formatPolicy(TOUR, "a")).toBe(TOUR);
  expect(formatPolicy("", "a")).toBe("");
  expect(formatPolicy("# only this", "a")).toBe("# only this\n");
});

test("layout is mended, and comments and chosen line breaks stay", () => {
  const messy = [
    "\uFEFF\r\n\r\n   # head  \r",
    'let a="x""y"let b=$a$a',
    "# about r",
    'rule   r :block exec"git"   "a  #b"#tail',
    "# why",
    '\tunless( approved or not( AGENT ) ) kill finish because "é"',
    '      # block write "old"',
    "# about t",
    'test "t":write "a"=>allow',
    "",
    "",
    "",
    'block write $b because "x"',
    "",
  ];
  expect(formatPolicy(messy.join("\n"), "a")).toBe(`# head
let a = "x" "y"
let b = $a $a

# about r
rule r:
  block exec "git" "a  #b"  #tail
    # why
    unless (approved or not (AGENT))
  kill finish
  because "é"
  # block write "old"

# about t
test "t":
  write "a" => allow

block write $b
  because "x"
`);
});
