import { FACT, TEST } from "./layout.ts";
import type { Writer } from "./writer.ts";

/** Something that an automaton can find out. It gets its number once all of a layer's facts are known. */
export class Fact {
  /** Facts that are set along with it. */
  readonly also: Fact[] = [];
  constructor(public number = 0) {}
}

export interface Test {
  test: number;
  index: number;
  mask: number;
  want: number;
}

export type Formula = boolean | Fact | Test | { all: Formula[] } | { not: Formula };

export const all = (...terms: Formula[]): Formula => ({ all: terms });
export const not = (term: Formula): Formula => (typeof term === "boolean" ? !term : { not: term });
export const any = (...terms: Formula[]): Formula => not({ all: terms.map(not) });

export function bit(test: number, firstWord: number, number: number): Test {
  const mask = (1 << number) >>> 0;
  return { test, index: firstWord + (number >> 5), mask, want: mask };
}

export const slotTest = (test: number, index: number): Test => ({ test, index, mask: 1, want: 1 });

/** One of the facts that the engine sets or reads. */
export const builtIn = (name: keyof typeof FACT): Fact => new Fact(Math.log2(FACT[name]));

export function factsOf(formula: Formula): Fact[] {
  if (formula instanceof Fact) return [formula];
  if (typeof formula === "boolean" || "test" in formula) return [];
  return "not" in formula ? factsOf(formula.not) : formula.all.flatMap(factsOf);
}

/** Writes the nodes that go to `yes` where the formula holds and to `no` elsewhere, and returns the first. */
export function writeFormula(writer: Writer, formula: Formula, yes = 1, no = 0): number {
  if (yes === no) return yes;
  if (typeof formula === "boolean") return formula ? yes : no;
  if (formula instanceof Fact) return writeFormula(writer, bit(TEST.facts, 0, formula.number), yes, no);
  if ("not" in formula) return writeFormula(writer, formula.not, no, yes);
  if ("test" in formula) return writer.record([formula.test, formula.index, formula.mask, formula.want, yes, no]);
  const terms: Formula[] = [];
  conjoin(formula, terms);
  return terms.reduceRight<number>((next, term) => writeFormula(writer, term, next, no), yes);
}

/** Flattens a conjunction, joining neighbouring tests of one word into one mask. */
function conjoin(formula: Formula, terms: Formula[]): void {
  if (typeof formula === "object" && "all" in formula) {
    for (const term of formula.all) conjoin(term, terms);
    return;
  }
  if (formula === true) return;
  const [last, next] = [asTest(terms.at(-1) ?? true), asTest(formula)];
  if (!last || !next || last.test !== next.test || last.index !== next.index || last.mask & next.mask)
    terms.push(formula);
  else terms[terms.length - 1] = { ...last, mask: (last.mask | next.mask) >>> 0, want: (last.want | next.want) >>> 0 };
}

function asTest(formula: Formula): Test | undefined {
  if (typeof formula === "boolean" || "all" in formula) return undefined;
  if (formula instanceof Fact) return bit(TEST.facts, 0, formula.number);
  if ("test" in formula) return formula;
  const test = asTest(formula.not);
  return test && !(test.mask & (test.mask - 1)) ? { ...test, want: (test.want ^ test.mask) >>> 0 } : undefined;
}
