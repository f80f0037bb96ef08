import { addressOfHost } from "../../compile/proxies.ts";
import type { Actor } from "../../engine/engine.ts";
import { Monitor, type Verdict } from "../../evaluate/monitor.ts";
import { isSameClause } from "../../evaluate/operation.ts";
import { type Reading, requestFirings } from "../../evaluate/requests.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import { formatReason } from "../../feedback/reason.ts";
import type { KnownNames } from "../../net/dns/known-names.ts";
import { matchesOf } from "../../net/dns/patterns.ts";
import type { Decryption, DenialReason, Gatekeeper } from "../../net/relay/gatekeeper.ts";
import type { Host } from "../../net/relay/request-target.ts";
import type { Secret } from "../../net/relay/secrets.ts";
import { type Address, formatAddress } from "../../policy/endpoint.ts";
import { readStat } from "../../system/proc.ts";
import type { SocketEnd } from "../../system/tcp-diagnostics.ts";
import type { Run } from "../run.ts";

type Findings = Pick<Verdict, "firings" | "asks">;

export interface RelayedConnection {
  run: Run;
  knownNames: KnownNames;
  /** The process that made it, in the state that it was last seen in. */
  actor: Actor;
  snapshot: Snapshot;
  /** Has the engine judge what is sent from now on as going there. */
  showAs(destination: SocketEnd): Promise<void>;
  /** Answers the verdict's questions and reports its firings, as for an operation that an engine holds. */
  enforce(verdict: Findings, snapshot: Snapshot): Promise<DenialReason>;
}

/** In the range that RFC 6666 keeps for traffic that goes nowhere. It stands for a host whose address only a proxy knows. */
const placeholderFor = (name: string): Address => `0100000000000000${Bun.SHA256.hash(name, "hex").slice(0, 16)}`;

const unnamed = ({ port }: SocketEnd): SocketEnd => ({ address: placeholderFor(""), port });

/** The verdict on connecting to a destination that goes by these names and no other. */
export function judgeAs(run: Run, snapshot: Snapshot, destination: SocketEnd, names: string[]): Findings {
  const { monitor, process } = Monitor.restore(run.parts.tree.layersIn(snapshot), snapshot);
  for (const name of names) monitor.learnName(name, [destination.address]);
  const { firings, asks } = monitor.judge(process, {
    op: "network",
    endpoint: { kind: "ip", ...destination },
    connect: true,
    recv: true,
  });
  // Any other question is about the socket, and has been answered.
  return {
    firings,
    asks: asks.filter(({ layer, topic }) => run.parts.tree.layer(layer)?.topics[topic]?.kind === "approval"),
  };
}

/** Applies a run's rules to what the relay reads on one connection. */
export class ConnectionJudge implements Gatekeeper {
  /** The host name that was last judged and allowed on this connection. */
  private allowedName?: string;
  /** The server that gets the client's bytes: the one that it dialled, or the one behind the launch's proxy. */
  private receiver: SocketEnd;

  /** `destination` is where the connection leads: for a proxy, the host that it was last asked for. */
  constructor(
    private readonly connection: RelayedConnection,
    private destination: SocketEnd,
    public isProxy: boolean,
  ) {
    this.receiver = destination;
  }

  async judgeName(name: string): Promise<DenialReason> {
    // The address itself names no other site than the one that the engine has judged.
    if (name === this.allowedName || addressOfHost(name) === this.destination.address) return undefined;
    const denial = await this.judgeInstead([name], `${name}:${this.destination.port}`);
    if (!denial) this.allowedName = name;
    return denial;
  }

  judgeHidden(cause: string): Promise<DenialReason> {
    const { run, knownNames } = this.connection;
    const names = knownNames.of(this.destination.address);
    const decrypted = names.find((name) => run.parts.withheld.interception?.decrypts(name));
    if (decrypted) return Promise.resolve(this.refuse(`the rules must read requests to ${decrypted}, and ${cause}`));
    return this.judgeInstead([], `${formatAddress(this.destination.address)}:${this.destination.port} (${cause})`);
  }

  async judgeProxied({ name, port }: Required<Host>): Promise<DenialReason> {
    const { run, showAs } = this.connection;
    const literal = addressOfHost(name);
    const destination = { address: literal ?? placeholderFor(name), port };
    if (Bun.deepEquals(destination, this.destination)) return undefined;
    const denial = await this.enforce(`${name}:${port}`, (snapshot) =>
      judgeAs(run, snapshot, destination, literal ? [] : [name]),
    );
    if (denial) return denial;
    if (!literal) await run.names.learn(name, destination.address);
    try {
      await showAs(destination);
      // Only a proxy that the launch named is taken to pass the data on. Any other server may keep it.
      if (!this.isProxy)
        await showAs(this.couldExcuseLabel(name, this.receiver) ? unnamed(this.receiver) : this.receiver);
    } catch (error) {
      return this.refuse((error as Error).message);
    }
    if (this.isProxy) this.receiver = destination;
    [this.destination, this.allowedName] = [destination, name];
    return undefined;
  }

  intoTunnel(): Gatekeeper {
    this.isProxy = false;
    return this;
  }

  async judgeRequest(names: string[], readings: Reading[]): Promise<DenialReason> {
    const { run, knownNames } = this.connection;
    // A server that is asked for no site of its own answers as its default one, which could be any that it has.
    const { address } = this.destination;
    const namesOwnSite = names.some((name) => knownNames.resolves(name, address));
    for (const host of new Set(namesOwnSite ? names : [...names, ...knownNames.of(address)])) {
      if (!run.parts.withheld.interception?.decrypts(host)) continue;
      const denial = await this.enforce(undefined, (snapshot) => ({
        firings: requestFirings(run.parts.tree.layersIn(snapshot), snapshot, host, readings),
        asks: [],
      }));
      if (denial) return denial;
    }
    return undefined;
  }

  async decryptionFor(name: string): Promise<Decryption | undefined> {
    return this.connection.run.parts.withheld.interception?.decryptionFor(name);
  }

  secretsFor(name: string): Secret[] {
    return this.connection.run.parts.withheld.interception?.secretsFor(name, this.destination.port) ?? [];
  }

  refuse(cause: string): string {
    const { run, actor } = this.connection;
    const target = `${this.allowedName ?? formatAddress(this.destination.address)}:${this.destination.port}`;
    const report = { kind: "fault", actor, op: "connect", target, cause } as const;
    run.parts.reporter.report(report);
    return run.parts.reporter
      .word(report)
      .map((reason) => formatReason(reason))
      .join("\n");
  }

  /** The engine has allowed the connection by the names of its address. The client wants it under these instead. */
  private async judgeInstead(names: string[], target: string): Promise<DenialReason> {
    const { connection, destination } = this;
    const { run, knownNames, snapshot, showAs } = connection;
    const known = knownNames.of(destination.address);
    const [name = ""] = names;
    if (known.length === 1 && known[0] === name) return undefined;
    const already = judgeAs(run, snapshot, destination, known);
    const verdict = judgeAs(run, snapshot, destination, names);
    const firings = verdict.firings.filter(
      (each) => each.denies || !already.firings.some((other) => isSameClause(each, other)),
    );
    const asks = known.includes(name) ? [] : verdict.asks;
    const denial = await connection.enforce(retargeted({ firings, asks }, target), snapshot);
    if (!denial && this.couldExcuseLabel(name, destination)) await showAs(unnamed(destination));
    return denial;
  }

  /**
   * Whether a rule on a label that the process gains later could take this connection for one to another site at the
   * same address, and so allow it.
   */
  private couldExcuseLabel(name: string, { address }: SocketEnd): boolean {
    const { run, knownNames, snapshot } = this.connection;
    const [layers, known] = [run.parts.tree.layersIn(snapshot), knownNames.of(address)];
    const hasLabels = layers.some(({ slots }) => slots.labels.length > 0);
    return hasLabels && !known.includes(name) && known.some(matchesOf(layers));
  }

  /** Judges in the state that the process is in now, or if it has ended, in the last that is known. */
  private async enforce(target: string | undefined, judge: (snapshot: Snapshot) => Findings): Promise<DenialReason> {
    const { connection } = this;
    const now = await connection.run.parts.engine.snapshot(connection.actor.pid);
    if ((readStat(connection.actor.pid)?.state ?? "Z") !== "Z") connection.snapshot = now;
    const verdict = judge(connection.snapshot);
    return connection.enforce(target ? retargeted(verdict, target) : verdict, connection.snapshot);
  }
}

const retargeted = ({ firings, asks }: Findings, target: string) => ({
  firings: firings.map((firing) => ({ ...firing, target })),
  asks: asks.map((ask) => ({ ...ask, target })),
});
