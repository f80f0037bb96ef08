import { type EndpointPattern, parseEndpoint } from "../policy/endpoint.ts";
import { literalOf, parseGlob } from "../policy/glob.ts";
import type { Pattern } from "../policy/policy.ts";
import type { Fact } from "./formula.ts";
import type { Site } from "./layer.ts";
import { USES } from "./layout.ts";
import { addPlace, anywhere, hasSlash, type Polarity, placesOf } from "./paths.ts";
import { ANY_BYTE, ANYTHING, argumentPieces, END, one, oneOf, type Piece, utf8 } from "./pieces.ts";
import type { Tables } from "./tables.ts";

const HEX = "0123456789abcdef";
const ANY_DIGIT = one(ANY_BYTE);

/**
 * Makes the endpoint machines set `fact` for every endpoint that one of the patterns matches. They read
 * an address as 32 hex digits and a name up to a colon, and then the port as four hex digits.
 */
export function addEndpoints(tables: Tables, patterns: Pattern[], site: Site, polarity: Polarity, fact: Fact): void {
  for (const pattern of patterns) {
    for (const endpoint of parseEndpoint(pattern)) {
      if (endpoint.kind === "unix") {
        addSocket(tables, endpoint.path, site, polarity, fact);
        continue;
      }
      const port = endpoint.port === undefined ? [] : [endpoint.port.toString(16).padStart(4, "0") + END];
      if (endpoint.port && (endpoint.kind === "name" || !endpoint.bits)) tables.ports.add(endpoint.port);
      tables.uses |= USES.network | (endpoint.kind === "name" ? USES.names : 0);
      if (endpoint.kind === "range") tables.addresses.add([...rangePieces(endpoint), ...port], { fact }, pattern.span);
      else
        tables.names.add(
          [...(endpoint.subdomains ? [ANYTHING, "."] : []), `${endpoint.name}:`, ...port],
          { fact },
          pattern.span,
        );
    }
  }
}

/** The kernel keeps this many bytes of a process's name. */
const NAME_BYTES = 15;

/** The name of a process that is signalled is read by the machine for unix sockets. `FACT.signal` tells the two apart. */
export function addProcessNames(tables: Tables, patterns: Pattern[], fact: Fact): void {
  for (const pattern of patterns) {
    for (const glob of parseGlob(pattern)) {
      const literal = literalOf(glob);
      const pieces = literal === undefined ? argumentPieces(glob) : [utf8(literal).slice(0, NAME_BYTES) + END];
      tables.sockets.add(pieces, { fact }, pattern.span);
    }
  }
}

function rangePieces({ address, bits, port }: Extract<EndpointPattern, { kind: "range" }>): Piece[] {
  const whole = bits >> 2;
  const pieces: Piece[] = [address.slice(0, whole)];
  const loose = 4 - (bits & 3);
  const first = (HEX.indexOf(address.charAt(whole)) >> loose) << loose;
  if (bits & 3) pieces.push(one(oneOf(HEX.slice(first, first + (1 << loose)))));
  // Without a port, a match is known as soon as the prefix has been read.
  const digits = port === undefined ? Number(!bits) : 32 - Math.ceil(bits / 4);
  return [...pieces, ...Array<Piece>(digits).fill(ANY_DIGIT)];
}

function addSocket(tables: Tables, pattern: Pattern, site: Site, polarity: Polarity, fact: Fact): void {
  for (const glob of parseGlob(pattern)) {
    const abstract = literalOf(glob.slice(0, 1))?.startsWith("@");
    if (abstract || !hasSlash(glob)) tables.sockets.add(argumentPieces(glob), { fact }, pattern.span);
    if (abstract) continue;
    // A name for a socket is the user's way of pointing at a service, so its links are followed either way.
    const places = hasSlash(glob)
      ? placesOf(glob, polarity === "relaxes" ? { ...site, worktrees: [] } : site, "restricts")
      : [anywhere(glob)];
    for (const place of places) addPlace(tables.sockets, place, fact, false, pattern);
  }
}
