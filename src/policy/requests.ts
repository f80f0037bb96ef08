import { type NamePattern, namesIn, parseEndpoint } from "./endpoint.ts";
import { PolicyError } from "./error.ts";
import { expandBraces } from "./glob.ts";
import type { Pattern, Policy, RequestEvent } from "./policy.ts";

const FORM = 'write "HOST/PATH", as in "api.github.com/repos/**"';

/** The hosts of a `HOST/PATH` pattern. Throws a PolicyError unless each is a name, with no scheme or port. */
function hostsOfRequest(pattern: Pattern): NamePattern[] {
  const { value, span } = pattern;
  const scheme = /^\w+:\/\//.exec(value)?.[0];
  if (scheme) throw new PolicyError("a request's pattern has no scheme", span, `write "${value.slice(scheme.length)}"`);
  return expandBraces(pattern).flatMap((each) => {
    const host = { value: each.split("/", 1)[0] || "*", span };
    if (/^localhost(:|$)/i.test(host.value)) {
      throw new PolicyError(
        "requests to localhost are not read",
        span,
        'judge its port, as in `connect "localhost:3000"`',
      );
    }
    if (parseEndpoint(host).some((parsed) => parsed.kind !== "name" || parsed.port)) {
      throw new PolicyError("a request's pattern starts with a host name, with no port", span, FORM);
    }
    return namesIn(host);
  });
}

export function checkRequest({ methods, targets }: Pick<RequestEvent, "methods" | "targets">): void {
  for (const { value, span } of methods) {
    if (/^[\w*?{},-]+$/.test(value)) continue;
    throw new PolicyError(
      "a request's method comes first, in a string of its own",
      span,
      'write `request "DELETE" "HOST/PATH"`, or "*" for any method',
    );
  }
  for (const pattern of [...targets.include, ...targets.except]) {
    hostsOfRequest(pattern);
    if (/\?[\w-]+=/.test(pattern.value))
      throw new PolicyError("a request's query is not matched", pattern.span, "end the pattern before the `?`");
  }
}

export function checkVariablePattern({ value, span }: Pattern): void {
  if (value && !/[$=\s]/.test(value)) return;
  throw new PolicyError(
    "this is no name of a variable",
    span,
    `write "${/\w[\w*]*/.exec(value)?.[0] ?? "NAME"}", one to a string`,
  );
}

export function checkSecret(name: Pattern, hosts: Pattern[]): void {
  checkVariablePattern(name);
  if (!/^\w+$/.test(name.value))
    throw new PolicyError("a secret is one variable, not a pattern", name.span, "give each its own `secret`");
  const nameless = hosts.find((host) => parseEndpoint(host).some(({ kind }) => kind !== "name"));
  if (nameless) {
    throw new PolicyError(
      "a secret goes only to a host that proves its name",
      nameless.span,
      'write "api.example.com" or "*.example.com"',
    );
  }
}

/** The hosts whose requests the relay must read for this policy. */
export function decryptedHosts({ rules, secrets }: Pick<Policy, "rules" | "secrets">): NamePattern[] {
  const events = rules.flatMap(({ clauses }) => clauses.map(({ event }) => event));
  return [
    ...secrets.flatMap(({ hosts }) => hosts.flatMap(namesIn)),
    ...events.flatMap((event) => (event.op === "request" ? event.targets.include.flatMap(hostsOfRequest) : [])),
  ];
}
