import type { Bytes } from "../evaluate/operation.ts";
import { exactArguments } from "../launch/inherited-state.ts";
import { Refusal } from "../text/refusal.ts";

/** cac gives a repeated option as a list. */
export type OptionValue = string | boolean | (string | boolean)[] | undefined;

export function allOf(name: string, value: OptionValue): string[] {
  const values = [value ?? []].flat();
  if (values.some((each) => typeof each === "boolean" || each === "")) throw new Refusal(`--${name} needs a value`);
  return values.map(String);
}

export function oneOf(name: string, value: OptionValue): string | undefined {
  const [first, second] = allOf(name, value);
  if (second !== undefined) throw new Refusal(`--${name} can be given only once`);
  return first;
}

/** The arguments after `--`, byte for byte. */
export function commandAfterDashes(): Bytes[] {
  const all = exactArguments();
  const dashes = all.indexOf("--");
  return dashes < 0 ? [] : all.slice(dashes + 1);
}

export interface RunFlag {
  run: OptionValue;
}
