import type { Layer } from "../compile/layer.ts";
import { HEADER, USES } from "../compile/layout.ts";
import type { Asker, Engine } from "../engine/engine.ts";
import type { Firing } from "../evaluate/operation.ts";
import type { Reporter } from "../feedback/reporter.ts";
import type { KnownNames } from "../net/dns/known-names.ts";
import type { Resolver } from "../net/dns/resolver.ts";
import { openSystemFiles } from "../net/dns/system-file.ts";
import type { Address } from "../policy/endpoint.ts";
import { namedTexts } from "../policy/lines.ts";
import { NAMES_RULE } from "../policy/policy.ts";
import { sendSignal } from "../system/process-control.ts";
import { SIGNAL } from "../system/signals.ts";
import { Refusal } from "../text/refusal.ts";
import type { DomainTree } from "./domain-tree.ts";

const uses =
  (bit: number) =>
  (layer: Layer): boolean =>
    Boolean((layer.words[HEADER.uses] ?? 0) & bit);

/** `USES.network` alone does not tell: the built-in rules set it to watch a build server's port. */
const judgesLookups = (layer: Layer): boolean =>
  uses(USES.network)(layer) && layer.clauses.some(({ rule }) => rule.name === NAMES_RULE);

/** A run's part in name resolution. It begins with the first layer that has a pattern for IP endpoints. */
export class NameResolution {
  private readonly files = openSystemFiles();
  private known: Promise<KnownNames> | undefined;
  private resolver: Promise<Resolver> | undefined;
  private redirecting = false;
  /** On their way to the engine, and so perhaps not yet in the tree. */
  private coming: Layer[] = [];

  constructor(private readonly parts: { engine: Engine; tree: DomainTree; reporter: Reporter }) {}

  /** Must have resolved before these layers bind any process. */
  async prepare(layers: Layer[]): Promise<void> {
    const named = layers.filter(uses(USES.names));
    for (const layer of named) await requireReadableProxy(layer);
    this.coming = named;
    if (!this.redirecting && layers.some(judgesLookups)) {
      const { openStub } = await import("../net/dns/stub.ts");
      const port = await openStub(async (query, client) => (await this.openResolver()).answer(query, client));
      await this.parts.engine.redirectLookups(port);
      this.redirecting = true;
    }
    if (named.length === 0) return;
    const { parseHosts } = await import("../net/dns/settings.ts");
    await (await this.knownNames()).revise(parseHosts(this.files.hosts()), this.layers());
  }

  /** From now on the rules know the address by this name too. */
  async learn(name: string, address: Address): Promise<void> {
    await (await this.knownNames()).learn(name, [address], this.layers());
  }

  private layers(): Layer[] {
    return [...new Set([...this.parts.tree.inForce().map(({ layer }) => layer), ...this.coming])];
  }

  knownNames(): Promise<KnownNames> {
    this.known ??= import("../net/dns/known-names.ts").then(({ KnownNames }) => new KnownNames(this.parts.engine));
    return this.known;
  }

  private openResolver(): Promise<Resolver> {
    const { engine, tree } = this.parts;
    this.resolver ??= import("../net/dns/resolver.ts").then(
      async ({ Resolver }) =>
        new Resolver({
          engine,
          files: this.files,
          knownNames: await this.knownNames(),
          layers: () => this.layers(),
          layerOf: (id) => tree.layer(id),
          report: (asker, firings) => this.report(asker, firings),
        }),
    );
    return this.resolver;
  }

  private async report({ actor, snapshot }: Asker, firings: Firing[]): Promise<void> {
    const { engine, tree, reporter } = this.parts;
    const spared = actor.harness && tree.root.agent !== undefined;
    const deadly = !spared && firings.some(({ denies, effect }) => denies && effect === "kill");
    // Unlike a denied call, a query does not keep its sender alive, and so its pid, until the verdict.
    const kills = deadly && (await engine.actors()).some(({ pid }) => pid === actor.pid);
    reporter.report({ kind: "rules", actor, firings, snapshot, kills });
    if (kills) sendSignal(actor.pid, SIGNAL.SIGKILL);
  }
}

/** The relay reads what a proxy is asked for, unless that is said in SOCKS or inside TLS. */
async function requireReadableProxy({ policy }: Layer): Promise<void> {
  const { proxiesOf } = await import("../compile/proxies.ts");
  const proxy = proxiesOf(policy, process.env).find(({ readable, trusted }) => !readable && !trusted);
  if (!proxy) return;
  const { variable, endpoint } = proxy;
  const files = namedTexts(policy);
  throw new Refusal(
    `${variable} sends connections through a proxy that is no http:// one, where the rules on host names cannot see them`,
    endpoint
      ? `Unset it, or add \`trust endpoint "${endpoint}"\` to ${files[0] ?? "the policy"} if the proxy limits the hosts itself.`
      : "Its value is no URL: correct it or unset it.",
  );
}
