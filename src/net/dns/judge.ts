import type { Layer } from "../../compile/layer.ts";
import { type Asker, DNS_PORT } from "../../engine/engine.ts";
import { Monitor, type Process, type Verdict } from "../../evaluate/monitor.ts";
import type { Endpoint } from "../../evaluate/operation.ts";
import { isSameClause } from "../../evaluate/operation.ts";
import { type Address, isLoopbackAddress } from "../../policy/endpoint.ts";
import { matchesOf } from "./patterns.ts";
import type { ResolverSettings } from "./settings.ts";

interface NameRuling {
  allowed: boolean;
  /** The denial to report. A lookup that a resolver makes by itself is refused without one. */
  denial?: Verdict;
  /** The name without its search domain. */
  stem: string;
  /** The stem is a listed name that the search domain completes, so the answer is its answer too. */
  completes?: boolean;
}

interface ServerRuling {
  verdict: Verdict;
  /** The addresses in its answers are taken to belong to the names, when connections are judged. */
  believed: boolean;
}

const REVERSE = /\.(in-addr|ip6)\.arpa$/;

/** Judges the lookups of one process, in the state that it asked in. */
export class Judge {
  private readonly monitor: Monitor;
  private readonly process: Process;
  private readonly matches: (name: string) => string;

  constructor(
    readonly asker: Asker,
    layers: Layer[],
    private readonly settings: ResolverSettings,
  ) {
    ({ monitor: this.monitor, process: this.process } = Monitor.restore(layers, asker.snapshot));
    this.matches = matchesOf(layers);
  }

  /**
   * Clients try a name with each search domain after it. Unless a pattern names the longer form, that counts as
   * a lookup of the stem. So a forbidden name cannot leave this way, and an allowed one causes no reported denial.
   */
  name(name: string, isAbsent: (name: string) => boolean): NameRuling {
    const { search, ownNames, ndots } = this.settings;
    // One domain can end another, as in Kubernetes, so `db.prod.svc.cluster.local` may stand for `db` or `db.prod`.
    const stems = search.flatMap((domain) => (name.endsWith(`.${domain}`) ? name.slice(0, -domain.length - 1) : []));
    const listed = stems.find((each) => this.matches(each));
    const stem = listed ?? stems[0] ?? name;
    const whole = this.judge({ kind: "name", name });
    if (whole.denied && !listed && (REVERSE.test(stem) || ownNames.includes(stem))) return { allowed: false, stem };
    if (stem === name || this.matches(name))
      return { allowed: !whole.denied, denial: whole.denied ? whole : undefined, stem };
    const bare = this.judge({ kind: "name", name: stem });
    if (bare.denied) return { allowed: false, denial: listed || stem.includes(".") ? bare : whole, stem };
    // Clients try a name with enough dots as it is first, and need its variants only if there is no such name.
    const completes = listed !== undefined && (stem.split(".").length <= Math.max(ndots, 1) || isAbsent(stem));
    return { allowed: completes || !whole.denied, stem, completes };
  }

  /**
   * The machine's own servers need no place on an allow-list: only a rule that singles out such a server, or
   * its port, applies. Any other is an endpoint like the rest, and could say that a listed name is anywhere.
   */
  server(address: Address): ServerRuling {
    const verdict = this.judge({ kind: "ip", address, port: DNS_PORT });
    const neighbour = address.slice(0, -1) + (Number.parseInt(address.slice(-1), 16) ^ 1).toString(16);
    const general = this.judge({ kind: "ip", address: neighbour, port: 0 });
    const system = this.settings.servers.has(address);
    if (!system && verdict.denied) return { verdict, believed: false };
    const firings = verdict.firings.filter((firing) => !general.firings.some((other) => isSameClause(firing, other)));
    return {
      verdict: { ...verdict, firings, denied: firings.some(({ denies }) => denies) },
      believed: system || (general.denied && !isLoopbackAddress(address)),
    };
  }

  private judge(endpoint: Endpoint): Verdict {
    return this.monitor.judge(this.process, { op: "network", endpoint, connect: true, recv: true });
  }
}
