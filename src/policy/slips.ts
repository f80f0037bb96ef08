/** Slips of the keyboard that leave a pattern well formed, and make it match nothing that was meant. */
import { PolicyError } from "./error.ts";
import type { Pattern } from "./policy.ts";

/** What a string stands for. */
export type Role = "file" | "program" | "argument" | "environment" | "endpoint";

interface Slip {
  /** Without this, it applies to every kind of pattern. */
  roles?: Role[];
  shape: RegExp;
  message(found: string): string;
  fix(value: string): string;
}

const PATHS: Role[] = ["file", "program"];
const WORDS: Role[] = ["program", "argument"];
const DASHES = "\u2010-\u2015\u2212\ufe58\ufe63\uff0d";
/** A bracket expression, in which any character is taken as meant. */
const BRACKETS = /(\\.)|\[[!^]?\]?(?:\\.|[^\\\]])*\]/gsu;

export const codePointName = (character: string): string =>
  `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

const apart = (value: string): string =>
  value
    .split(/\s*[,;|](?![^{]*\})\s*|\s+/)
    .filter(Boolean)
    .map((part) => `"${part}"`)
    .join(" ");

const SLIPS: Slip[] = [
  {
    // Emoji and some scripts are spelled with joiners and selectors, between characters that are not ASCII.
    shape: /(?! |(?<=[^ -~])(?:\p{Join_Control}|\p{Variation_Selector}))[\p{Z}\p{Default_Ignorable_Code_Point}]/u,
    message: (found) => `this pattern holds an invisible character (${codePointName(found)})`,
    fix: () => "type the pattern again; `?` matches a name that really has one",
  },
  {
    shape: /^\s|\s$/,
    message: () => "this pattern starts or ends with a space",
    fix: (value) => `write "${value.trim()}" (a real space is \`[ ]\`)`,
  },
  {
    shape: /(?<!\\)\{(?=[^{}]*,)(?:[^{}]*,)?\s|(?<!\\)\{[^{}]*(?:\s,|,[^{}]*\s\})/,
    message: () => "a space in braces becomes part of the name beside it",
    fix: (value) => `write "${value.replace(/\s*([{,}])\s*/g, "$1")}" (a real space is \`[ ]\`)`,
  },
  {
    roles: PATHS,
    shape:
      /(?:\*\*|\/)\s|(?:[*/]|\*\.\w+)\s*[,;|](?![^{]*\})|(?<!\\),\s+\S*[*/]|(?:^|\/)\S*\.\w+,?\s+[*.]\S|^\S+\.\w+,\s/,
    message: () => "this string holds several patterns, and is read as one",
    fix: (value) => `give each its own string: ${apart(value)} (a real space or comma is \`[ ]\` or \`[,]\`)`,
  },
  {
    roles: PATHS,
    // Before a space or most other signs, a backslash is the escape that it looks like.
    shape: /(?<!\\)(?:\\\\)*\\(?:[\p{L}\p{N}_]|(?<=\w\\)\.|\*[*.]|\\[*\w]|$)/u,
    message: () => "a backslash does not separate folders",
    fix: (value) => `write "${value.replace(/\\+/g, "/")}" (a real backslash is \`[\\\\]\`, and a real star \`[*]\`)`,
  },
  {
    roles: WORDS,
    shape: new RegExp(`(?<=^-*|[{,])[${DASHES}]|(?<=^[\\w-]+)[${DASHES}](?=[\\w-]+$)`),
    message: (found) => `this is a typographic dash (${codePointName(found)}), as word processors make them`,
    fix: (value) =>
      `write "${value.replace(new RegExp(`^[${DASHES}](?=\\w\\w)`), "--").replace(new RegExp(`[${DASHES}]`, "g"), "-")}"`,
  },
  {
    roles: PATHS,
    shape: /^['`‘“].*['`’”]$/,
    message: () => "the inner quotes become part of this pattern",
    fix: (value) => `write "${value.slice(1, -1)}"`,
  },
];

export function refuseSlips({ value, span }: Pattern, role: Role): void {
  if (/^[\w./*=:-]*$/.test(value)) return;
  const outsideBrackets = value.replace(BRACKETS, (_, escaped) => escaped ?? "_");
  for (const { roles, shape, message, fix } of SLIPS) {
    const found = !roles || roles.includes(role) ? shape.exec(outsideBrackets)?.[0] : undefined;
    if (found) throw new PolicyError(message(found), span, fix(value));
  }
}
