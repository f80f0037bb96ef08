import type { SecureContextOptions } from "node:tls";
import type { Reading } from "../../evaluate/requests.ts";
import type { Host } from "./request-target.ts";
import type { Secret } from "./secrets.ts";

/** The reason for a denial, which has been reported. Undefined if the rules allow it. */
export type DenialReason = string | undefined;

/** How to stand between a client and a host whose requests the rules must see. */
export interface Decryption {
  /** A certificate for the host, from the run's own authority, and its key. */
  identity: Pick<SecureContextOptions, "cert" | "key">;
  /** The authorities that the real server's certificate may come from. */
  trusted: string[];
}

/** What the relay asks of the run about one connection. */
export interface Gatekeeper {
  /** The connection is to a proxy, which is spoken to in HTTP and nothing else. */
  readonly isProxy: boolean;
  /** The client names this host, at the address and port that the connection leads to. */
  judgeName(name: string): Promise<DenialReason>;
  /** The client wants a host that cannot be told. `cause` says why not. */
  judgeHidden(cause: string): Promise<DenialReason>;
  /** The client asks a proxy for this host. If it may, the connection leads there from now on. */
  judgeProxied(host: Required<Host>): Promise<DenialReason>;
  /** The proxy has opened a tunnel to that host. */
  intoTunnel(): Gatekeeper;
  /** `names` are all the hosts that the request and its connection name. There may be none. */
  judgeRequest(names: string[], readings: Reading[]): Promise<DenialReason>;
  decryptionFor(name: string): Promise<Decryption | undefined>;
  secretsFor(name: string): Secret[];
  /** Reports a connection that is ended for another cause than a rule, and returns the reason. */
  refuse(cause: string): string;
}
