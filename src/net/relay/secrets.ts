import { randomInt } from "node:crypto";
import type { Headers } from "./http-message.ts";

/** A value that the run must not hold, and the one that it holds instead. Both are bytes, and equally long. */
export interface Secret {
  real: string;
  standIn: string;
}

const ALPHABETS = ["0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"];
/**
 * What says which kind of token this is, as `ghp_`, `github_pat_` and `sk-ant-` do. Programs check for it.
 * Several digits or capitals must follow, or these could be the first words of a passphrase.
 */
const KIND = /^([a-z]{2,10}[_-]){1,2}(?=.{16})(?=([^0-9A-Z]*[0-9A-Z]){5})/;

/** A random value with the same kind, length and punctuation, and a digit or letter wherever the real one has one. */
export function standInFor(real: string): string {
  const kind = KIND.exec(real)?.[0] ?? "";
  const rest = real.slice(kind.length);
  // Programs check for hexadecimal too. Where each kind of character stands is part of the secret, and is not kept.
  const alphabet = /^[\d\W_]*$/.test(rest)
    ? (ALPHABETS[0] as string)
    : /^[\da-f\W_]*$/.test(rest)
      ? "0123456789abcdef"
      : ALPHABETS.filter((letters) => [...rest].some((each) => letters.includes(each))).join("");
  return kind + rest.replace(/[^!-/:-@[-`{-~]/g, () => alphabet.charAt(randomInt(alphabet.length)));
}

const toBase64 = (bytes: string): string => Buffer.from(bytes, "latin1").toString("base64");

/** A value as it is, and as URLs and some writers of JSON escape it. A stand-in has the same punctuation to escape. */
const spellingsOf = (bytes: string): string[] => [
  bytes,
  bytes.replace(/[#$%&+,/:;=?@]/g, encodeURIComponent),
  bytes.replace(/["/\\]/g, "\\$&"),
];

/** Swaps the secrets of one host in what goes there, and back in what comes from there. */
export class SecretSwap {
  /** The secrets, and the encoded credentials that they have been sent in. */
  private readonly forms = new Map<string, string>();

  constructor(private readonly secrets: Secret[]) {
    // One secret can be part of another, which would no longer be found once that part is replaced.
    for (const { real, standIn } of secrets.toSorted((a, b) => b.real.length - a.real.length)) {
      const standIns = spellingsOf(standIn);
      for (const [at, spelling] of spellingsOf(real).entries()) this.forms.set(spelling, standIns[at] as string);
    }
  }

  reveal(headers: Headers): Headers {
    const reveal = (text: string): string =>
      this.secrets.reduce((result, { real, standIn }) => result.replaceAll(standIn, () => real), text);
    return headers.map(([name, value]) => {
      const [, scheme, encoded] = /^(basic +)([\w+/=]+)$/i.exec(value) ?? [];
      if (!encoded) return [name, reveal(value)];
      const given = Buffer.from(encoded, "base64").toString("latin1");
      const real = reveal(given);
      if (real === given) return [name, value];
      this.forms.set(toBase64(real), toBase64(given));
      return [name, scheme + toBase64(real)];
    });
  }

  conceal(text: string): string {
    let result = text;
    for (const [real, standIn] of this.forms) result = result.replaceAll(real, () => standIn);
    return result;
  }

  /** Conceals in a stream. Its length stays the same, and only an end that could begin a secret is held back. */
  async *concealAll(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let held = "";
    for await (const chunk of chunks) {
      const text = this.conceal(held + chunk.toString("latin1"));
      // An empty chunk says that the sender has paused, so what is held is all that there is for now.
      const cut = text.length - (chunk.length ? this.openEnd(text) : 0);
      held = text.slice(cut);
      yield Buffer.from(text.slice(0, cut), "latin1");
    }
    yield Buffer.from(held, "latin1");
  }

  /** The length of the longest end of the text that a secret begins with. */
  private openEnd(text: string): number {
    let longest = 0;
    for (const real of this.forms.keys()) {
      for (let length = Math.min(real.length - 1, text.length); length > longest; length--) {
        if (text[text.length - length] === real[0] && real.startsWith(text.slice(-length))) longest = length;
      }
    }
    return longest;
  }
}
