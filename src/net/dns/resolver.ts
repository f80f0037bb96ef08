import type { Layer } from "../../compile/layer.ts";
import type { Asker, Engine } from "../../engine/engine.ts";
import type { Firing } from "../../evaluate/operation.ts";
import { type Address, formatAddress } from "../../policy/endpoint.ts";
import { Judge } from "./judge.ts";
import type { KnownNames } from "./known-names.ts";
import { type DnsReply, Query, RCODE } from "./message.ts";
import { parseResolver, type ResolverSettings } from "./settings.ts";
import { socketsOf } from "./sockets.ts";
import type { Client } from "./stub.ts";
import type { SystemFiles } from "./system-file.ts";
import { ask } from "./upstream.ts";

/** What the resolver needs of a run. */
interface ResolverParts {
  engine: Pick<Engine, "askersOf">;
  files: SystemFiles;
  knownNames: KnownNames;
  layers(): Layer[];
  layerOf(id: number): Layer | undefined;
  report(asker: Asker, firings: Firing[]): Promise<void>;
}

const LOOPBACK_NAME = /(^|\.)localhost$/;
const MOST_PENDING = 512;
/** One lookup is several queries: for each type of address, search domain and server. Clients retry after longer. */
const ONE_LOOKUP_MS = 900;

/** Does the work once for all the queries of one lookup. */
function shared<Result>(recent: Map<string, Result>, key: string, work: () => Result): Result {
  return recent.getOrInsertComputed(key, () => {
    setTimeout(() => recent.delete(key), ONE_LOOKUP_MS).unref();
    return work();
  });
}

/** Answers a run's DNS queries. One goes to a server only if every process that can have sent it may ask it. */
export class Resolver {
  private pending = 0;
  /** The latest names that a server has said do not exist. */
  private readonly absent = new Set<string>();
  private readonly reported = new Map<string, Promise<void>>();
  private readonly asked = new Map<string, Promise<DnsReply>>();

  constructor(private readonly parts: ResolverParts) {}

  async answer(bytes: Buffer, client: Client): Promise<Buffer | undefined> {
    const query = Query.parse(bytes);
    if (!query || this.pending >= MOST_PENDING) return undefined;
    if (!query.served) return query.reply(RCODE.notImplemented);
    if (LOOPBACK_NAME.test(query.name)) return query.loopbackReply();
    this.pending++;
    try {
      return await this.resolve(query, client);
    } catch {
      return query.reply(RCODE.serverFailure);
    } finally {
      this.pending--;
    }
  }

  private async resolve(query: Query, client: Client): Promise<Buffer | undefined> {
    const { engine, files, knownNames, layerOf, layers } = this.parts;
    const { askers, servers } = await engine.askersOf(socketsOf(client));
    if (askers.length === 0) return undefined;
    const settings = parseResolver(files.resolver());
    const judges = askers.map((asker) => {
      const stack = asker.snapshot.layers.flatMap(({ id }) => layerOf(id) ?? []);
      return new Judge(asker, stack, settings);
    });
    const names = [query.name];
    for (const judge of judges) {
      const { allowed, denial, stem, completes } = judge.name(query.name, (name) => this.absent.has(name));
      if (denial) await this.report(judge.asker, denial.firings, stem);
      if (!allowed) return query.reply(RCODE.noSuchName);
      if (completes) names.push(stem);
    }
    const { reply, believed } = await Promise.any(
      servers.map((server) => this.consult(server, query, client, judges, settings)),
    );
    if (believed && reply.absent) {
      this.absent.add(query.name);
      if (this.absent.size > MOST_PENDING) this.absent.delete(this.absent.keys().next().value as string);
    }
    if (believed && reply.addresses.length) {
      for (const name of [...reply.aliases, ...names]) await knownNames.learn(name, reply.addresses, layers());
    }
    return reply.bytes;
  }

  private async consult(
    server: Address,
    query: Query,
    { protocol, port }: Client,
    judges: Judge[],
    { servers }: ResolverSettings,
  ): Promise<{ reply: DnsReply; believed: boolean }> {
    let believed = true;
    for (const judge of judges) {
      const ruling = judge.server(server);
      if (ruling.verdict.firings.length) await this.report(judge.asker, ruling.verdict.firings, server);
      if (ruling.verdict.denied) throw new Error("the server is off limits");
      believed &&= ruling.believed;
    }
    const hostname = servers.get(server) ?? formatAddress(server).replace(/[[\]]/g, "");
    // A client that sends one query to all its servers would otherwise have each copy go to all of them.
    const key = `${server} ${protocol} ${port} ${query.reply(RCODE.ok).toString("hex")}`;
    return { reply: await shared(this.asked, key, () => ask(hostname, protocol, query)), believed };
  }

  private report(asker: Asker, firings: Firing[], subject: string): Promise<void> {
    return shared(this.reported, `${asker.actor.pid} ${subject}`, () => this.parts.report(asker, firings));
  }
}
