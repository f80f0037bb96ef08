import { expect, test } from "bun:test";
import { exec, read, write } from "../model/operations.ts";
import { compileText, Product } from "../model/product.ts";

const repeated = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => line(index)).join("\n");

test("4,096 clauses each fire on their own, and one more is refused", () => {
  const shapes = [
    (n: number) => [`read "/srv/private${n}/**"`, read(`/srv/private${n}/a`)] as const,
    (n: number) => [`write "**/*.gen${n}"`, write(`a/b.gen${n}`)] as const,
    (n: number) => [`exec "tool${n}" "publish"`, exec(`tool${n} -v publish`)] as const,
    (n: number) => [`exec "git" "push" "branch${n}"`, exec(`git push origin branch${n}`)] as const,
  ];
  const rule = (n: number) => `rule r${n}: block ${shapes[n % 4](n)[0]}`;
  const product = new Product(repeated(4096, rule));
  for (const n of [0, 1, 2, 3, 409, 2050, 4092, 4093, 4094, 4095]) {
    expect(product.inChild([shapes[n % 4](n)[1]]).rules).toEqual([`r${n}`]);
  }
  expect(() => compileText(repeated(4097, rule))).toThrow(/4,?096 clauses/);
});

test("64 labels are kept apart, and one more is refused", () => {
  const label = (n: number) => `source L${n} = file "in${n}"\nrule r${n}: block exec "ship" if L${n}`;
  const product = new Product(repeated(64, label));
  for (const n of [0, 31, 32, 63]) {
    product.inChild([read(`in${n}`), write(`out${n}`)]);
    expect(product.inChild([read(`out${n}`), exec("ship")]).rules).toEqual([`r${n}`]);
  }
  expect(() => compileText(repeated(65, label))).toThrow("64 labels");
});

test("256 gates are kept apart, and one more is refused", () => {
  const gate = (n: number) =>
    `rule r${n}: block exec "ship${n}" unless after exec "check${n}" exits 0 since write "*.src${n}"`;
  const product = new Product(repeated(256, gate));
  for (const n of [0, 32, 254, 255]) product.inChild([exec(`check${n}`)]);
  product.inChild([write("a.src254")]);
  const open = Array.from({ length: 256 }, (_, n) => n).filter(
    (n) => product.inChild([exec(`ship${n}`)]).effect === "allow",
  );
  expect(open).toEqual([0, 32, 255]);
  expect(() => compileText(repeated(257, gate))).toThrow("at most 256");
});

test("a pattern of 4,096 bytes is matched to its last byte, and a longer one is refused", () => {
  const path = `${`/${"d".repeat(254)}`.repeat(16)}/${"é".repeat(7)}a`;
  expect(Buffer.byteLength(path)).toBe(4096);
  const product = new Product(`block read "${path}"\nblock exec "tool" "${path}"`);
  const other = `${path.slice(0, -1)}b`;
  const operations = [read(path), exec(["tool", path]), read(other), exec(["tool", other])];
  expect(operations.map((operation) => product.inChild([operation]).effect)).toEqual([
    "block",
    "block",
    "allow",
    "allow",
  ]);
  expect(() => compileText(`block read "${path}a"`)).toThrow(/4,?096 bytes/);
});

test("32 layers on one process all bind it", () => {
  const product = new Product('rule r1: block write "f1"');
  const { monitor, launched, layers } = product;
  for (let id = 2; id <= 32; id++) {
    layers.push(compileText(`rule r${id}: block write "f${id}" "f1"`, id));
    if (id % 2) monitor.addLayer(launched.domain, layers[id - 1]);
    else monitor.createDomain(launched, [layers[id - 1]]);
  }
  expect(["f1", "f32", "f33"].map((name) => product.inChild([write(name)]).rules.length)).toEqual([32, 1, 0]);
});
