/** Globs by plain backtracking over the pattern's text. Nothing here is shared with the compiler. */

/** In a path only `**` crosses a `/`. In an argument every wildcard does. */
type Subject = "path" | "argument";

/** `a{b,c}` is `ab` and `ac`. Braces without a comma are plain text, as in a shell. */
export function expandBraces(pattern: string): string[] {
  for (let open = 0; open < pattern.length; open++) {
    if (pattern[open] === "\\") open++;
    else if (pattern[open] === "{") {
      const cuts = cutsOfGroup(pattern, open);
      if (cuts.length < 3) continue;
      const [before, after] = [pattern.slice(0, open), pattern.slice((cuts.at(-1) ?? 0) + 1)];
      return cuts.slice(1).flatMap((cut, n) => expandBraces(before + pattern.slice((cuts[n] ?? 0) + 1, cut) + after));
    }
  }
  return [pattern];
}

/** The positions of a group's opening brace, its own commas and its closing brace. */
function cutsOfGroup(pattern: string, open: number): number[] {
  const cuts = [open];
  for (let at = open + 1, depth = 0; at < pattern.length; at++) {
    if (pattern[at] === "\\") at++;
    else if (pattern[at] === "{") depth++;
    else if (pattern[at] === "," && depth === 0) cuts.push(at);
    else if (pattern[at] === "}" && depth-- === 0) return [...cuts, at];
  }
  return [];
}

/** Whether a glob without braces matches the whole of `text`. */
export function matchesAlternative(pattern: string, text: string, subject: Subject): boolean {
  const [glob, characters] = [[...pattern], [...text]];
  const crosses = (character?: string) => subject === "argument" || character !== "/";

  const from = (g: number, t: number): boolean => {
    const head = glob[g];
    if (head === undefined) return t === characters.length;
    if (head === "*") {
      let next = g;
      while (glob[next] === "*") next++;
      const spans = next - g > 1;
      const noFolder = spans && subject === "path" && glob[next] === "/" && (g === 0 || glob[g - 1] === "/");
      if (noFolder && from(next + 1, t)) return true;
      for (let end = t; ; end++) {
        if (from(next, end)) return true;
        if (end === characters.length || !(spans || crosses(characters[end]))) return false;
      }
    }
    const character = characters[t];
    if (character === undefined) return false;
    if (head === "?") return crosses(character) && from(g + 1, t + 1);
    if (head === "[") {
      const negated = glob[g + 1] === "!" || glob[g + 1] === "^";
      const first = g + (negated ? 2 : 1);
      const close = glob.indexOf("]", first + 1);
      return crosses(character) && inSet(glob.slice(first, close), character) !== negated && from(close + 1, t + 1);
    }
    if (head === "\\") return glob[g + 1] === character && from(g + 2, t + 1);
    return head === character && from(g + 1, t + 1);
  };
  return from(0, 0);
}

function inSet(members: string[], character: string): boolean {
  const point = (member = "") => member.codePointAt(0) ?? 0;
  for (let at = 0; at < members.length; at++) {
    const low = point(members[at]);
    if (members[at + 1] === "-" && at + 2 < members.length) at += 2;
    if (low <= point(character) && point(character) <= point(members[at])) return true;
  }
  return false;
}

export function matchesGlob(pattern: string, text: string, subject: Subject): boolean {
  return expandBraces(pattern).some((alternative) => matchesAlternative(alternative, text, subject));
}
