import { AUTOMATON, HEADER, STATE } from "../compile/layout.ts";
import type { Endpoint } from "./operation.ts";
import type { Process } from "./state.ts";
import type { Walker } from "./walker.ts";

// A peer is spelled as the automata read it: 32 hex digits of address, then four of port. In a pattern, `?` is any digit.

export type Peer = Extract<Endpoint, { kind: "ip" }>;
/** The first entry that matches a peer decides. The last one matches all. */
export type PeerList = [pattern: string, chosen: boolean][];

export const ADDRESS_DIGITS = 32;
export const PEER_DIGITS = ADDRESS_DIGITS + 4;
const HEX = [..."0123456789abcdef"];

const peerOf = (digits: string): Peer => ({
  kind: "ip",
  address: digits.slice(0, ADDRESS_DIGITS),
  port: Number.parseInt(digits.slice(ADDRESS_DIGITS), 16),
});

export const matchesPeer = (pattern: string, digits: string): boolean =>
  [...pattern].every((digit, at) => digit === "?" || digit === digits[at]);

/**
 * Sorts all the peers that match `among`, by asking `choose` about one from each class that the layers of the processes
 * can tell apart. A pattern may be shorter than a peer, and has `?` wherever `among` has a digit.
 */
export function sortPeers(processes: Process[], among: string, choose: (peer: Peer) => boolean): PeerList {
  const automata = [...new Set(processes.flatMap(({ domain }) => domain.stack))].flatMap(({ walker }) =>
    [...walker.list(walker.at(HEADER.addresses))].map((automaton): [Walker, number] => [walker, automaton]),
  );
  const known = new Map<string, PeerList>();

  const sort = (digits: string, states: number[], emitted: string): PeerList => {
    const decided = digits.length === PEER_DIGITS || !states.some(Boolean);
    return known.getOrInsertComputed(`${decided || digits.length} ${states} ${emitted}`, () => {
      const rest = among.slice(digits.length).replaceAll("?", "1");
      if (decided) return [["", choose(peerOf(digits + rest))]];
      const fixed = among[digits.length] as string;
      const branches = (fixed === "?" ? HEX : [fixed]).map((digit): [string, PeerList] => {
        let emits = emitted;
        const next = automata.map(([walker, automaton], at) => {
          const from = states[at] as number;
          const state = from && walker.at(from + walker.at(automaton + AUTOMATON.columns + digit.charCodeAt(0)));
          if (state && walker.at(state + STATE.emits)) emits += ` ${at}:${walker.at(state + STATE.emits)}`;
          return state;
        });
        return [digit, sort(digits + digit, next, emits)];
      });
      return join(branches);
    });
  };
  const starts = automata.map(([walker, automaton]) => walker.at(automaton + AUTOMATON.start));
  return sort("", starts, "");
}

/** Joins the lists for each value of the next digit. The commonest list goes last, with `?` for that digit. */
function join(branches: [digit: string, list: PeerList][]): PeerList {
  const groups = [...Map.groupBy(branches, ([, list]) => `${list}`).values()].sort((a, b) => b.length - a.length);
  const [[[, common] = ["", []]] = [], ...others] = groups;
  const [[, usual] = []] = common.length === 1 ? common : [];
  const special = others.flat().flatMap(([digit, list]): PeerList => {
    const needed = list.at(-1)?.[1] === usual ? list.slice(0, -1) : list;
    return needed.map(([pattern, chosen]) => [digit + pattern, chosen]);
  });
  return [...special, ...common.map(([pattern, chosen]): PeerList[number] => [pattern && `?${pattern}`, chosen])];
}
