import { namesIn } from "../policy/endpoint.ts";
import { type Clause, NAMES_RULE, type Pattern, type Policy, type Rule } from "../policy/policy.ts";
import { decryptedHosts } from "../policy/requests.ts";
import { survey } from "../policy/survey.ts";
import type { Events } from "./events.ts";
import { all, any, builtIn, type Formula, not } from "./formula.ts";
import type { AddClause } from "./guard.ts";
import { proxiesOf } from "./proxies.ts";
import { builtInPattern, BUILT_IN_SPAN as span } from "./table-globs.ts";

/** Where servers offer HTTP/3. QUIC encrypts the name of the host, and a client that it fails for goes on with TCP. */
const QUIC = "*:{443,8443}";

/** Which of a layer's connections the relay must see, to learn the host that their client really asks for. */
export class RelayedConnections {
  /** Holds for a proxy that the relay reads. The rules judge what it is asked for, and not its own address. */
  readonly throughProxy: Formula = false;
  private readonly toTrustedProxy: Formula = false;
  /** The hosts whose requests it reads. */
  private readonly decrypted: Pattern[];

  constructor(
    private readonly events: Events,
    policy: Policy,
  ) {
    this.decrypted = decryptedHosts(policy).map(({ name, subdomains }) =>
      builtInPattern(subdomains ? `*.${name}` : name),
    );
    const reads = this.decrypted.length > 0;
    if (!reads && !survey(policy).endpoints.some(({ pattern }) => namesIn(pattern).length)) return;
    const proxies = proxiesOf(policy, events.site.environment).filter(({ readable }) => readable);
    const { false: read, true: trusted } = Object.groupBy(proxies, (each) => `${each.trusted && !reads}`);
    const reaches = (some = proxies): Formula =>
      events.matches(
        "connect",
        some.map(({ endpoint = "" }) => builtInPattern(endpoint)),
        "relaxes",
      );
    if (read) this.throughProxy = all(reaches(read), not(builtIn("datagram")));
    if (trusted) this.toTrustedProxy = reaches(trusted);
  }

  /** Call once the layer's rules are compiled. */
  add(addClause: AddClause): void {
    const { events, throughProxy } = this;
    const { tables } = events;
    const hostNames = [...events.hostNames, ...this.decrypted.map((pattern) => ({ pattern, polarity: "restricts" }))];
    if (hostNames.length === 0 && !throughProxy) return;
    const named = events.matches(
      "connect",
      hostNames.map(({ pattern }) => pattern),
      "relaxes",
    );
    // A client can ask for a forbidden host at any address. A loopback address is relayed only if it has such a name.
    const anywhere = hostNames.some(({ polarity }) => polarity === "restricts");
    const remote = anywhere && not(events.matches("connect", [builtInPattern("localhost")], "relaxes"));
    const concerned = all(any(named, remote), not(this.toTrustedProxy));
    const everywhere = [builtInPattern("*")];
    const dialling = builtIn("dialling");
    events.add(
      "connect",
      everywhere,
      "restricts",
      tables.ask(all(dialling, throughProxy), { kind: "relay", proxy: true }),
    );
    const direct = all(dialling, concerned, not(throughProxy));
    events.add("connect", everywhere, "restricts", tables.ask(direct, { kind: "relay", proxy: false }));

    const include = [builtInPattern(QUIC)];
    const rule: Rule = { name: NAMES_RULE, clauses: [], span };
    const clause: Clause = { effect: "block", event: { op: "connect", patterns: { include, except: [] }, span }, span };
    events.add("connect", include, "restricts", addClause(rule, clause, all(builtIn("datagram"), concerned)));
  }
}
