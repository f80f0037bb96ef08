import type { Question, QuestionAnswer } from "../../engine/engine.ts";
import type { Firing } from "../../evaluate/operation.ts";
import { formatReason } from "../../feedback/reason.ts";
import { Relay } from "../../net/relay/relay.ts";
import { isLoopbackAddress } from "../../policy/endpoint.ts";
import type { SocketEnd } from "../../system/tcp-diagnostics.ts";
import type { Run } from "../run.ts";
import { ConnectionJudge, judgeAs, type RelayedConnection } from "./connection-judge.ts";

/** Port 0 of loopback refuses every connection. */
const REFUSING_PORT = 0;

const relay = new Relay();

/** A process is about to connect to an endpoint where a rule on names applies. Says where to lead it. */
export async function leadToRelay(
  run: Run,
  { actor, snapshot, peer }: Pick<Question, "actor" | "snapshot" | "peer">,
  isProxy: boolean,
  allows: (run: Run, question: Question, found: Firing[]) => Promise<boolean>,
): Promise<QuestionAnswer> {
  // Nothing leaves another network namespace but through a process of the run, whose own connections are judged.
  if (!peer?.dialling || peer.isolated) return true;
  const { engine, withheld } = run.parts;
  const { cookie, blocking } = peer.dialling;
  const destination = { address: peer.address, port: peer.port };
  const knownNames = await run.names.knownNames();
  if (!isProxy && isLoopbackAddress(peer.address)) {
    // Where the rules admit this machine whatever it is called, its servers are reached directly.
    const { firings, asks } = judgeAs(run, snapshot, destination, []);
    const read = knownNames.of(peer.address).some((name) => withheld.interception?.decrypts(name));
    if (firings.length + asks.length === 0 && !read) return true;
  }
  const showAs = (shown: SocketEnd): Promise<void> => engine.showRelayedAs(cookie, shown);
  // The engine is gone once the run has ended.
  const onEnd = (): void => void engine.showRelayedAs(cookie).catch(() => {});
  const enforce: RelayedConnection["enforce"] = async ({ firings, asks }, state) => {
    if (await allows(run, { actor, snapshot: state, asks }, firings)) return undefined;
    const reasons = run.parts.reporter.word({ kind: "rules", actor, firings, snapshot: state, kills: false });
    return (
      reasons.map((reason) => formatReason(reason)).join("\n") || "actplane: blocked. `actplane why` gives the reason."
    );
  };
  const gatekeeper = new ConnectionJudge({ run, knownNames, actor, snapshot, showAs, enforce }, destination, isProxy);
  return { relayPort: (await relay.expect({ cookie, destination, blocking, gatekeeper, onEnd })) ?? REFUSING_PORT };
}
