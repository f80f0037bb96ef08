/** Decides `actplane-escape`, by who listens at the other end. */
import { type Firing, fromBytes } from "../../evaluate/operation.ts";
import { findTcpSocket } from "../../system/tcp-diagnostics.ts";
import { isDeadSocket, unixListeners } from "../../system/unix-diagnostics.ts";
import type { Asked } from "../asked.ts";
import { findServers, holdsSocket } from "../outside-servers.ts";
import type { Run } from "../run.ts";

/** An editor only hands out credentials on these, to the git and ssh that run in its terminal. */
const EDITOR_HELPERS = /\/vscode-(git|ssh-auth)-[^/]*$/;
/** Programs that try such a service unasked, and go on without it. */
const UNASKED_CLIENTS = /(^|\/)(java|chrom[^/]*|[^/]*headless.shell|electron)$/;
const MOST_REMEMBERED = 4096;

/** By the inode of a listening socket. */
const verdicts = new Map<number, boolean>();

async function isOutsideServer(run: Run, inode: number, overTcp: boolean): Promise<boolean> {
  if (verdicts.size > MOST_REMEMBERED) verdicts.clear();
  if (!verdicts.has(inode)) {
    const holders = findServers().filter((server) => (server.usesTcp || !overTcp) && holdsSocket(server, inode));
    const inside = holders.length ? (await run.parts.engine.actors()).map(({ pid }) => pid) : [];
    verdicts.set(
      inode,
      holders.some(({ pid }) => !inside.includes(pid)),
    );
  }
  return verdicts.get(inode) === true;
}

async function leadsOut(run: Run, { target, topic, peer }: Asked<"listener">): Promise<boolean> {
  if (peer) {
    const inode = peer.isolated ? 0 : findTcpSocket(peer, { address: peer.address, port: 0 })?.inode;
    return inode ? isOutsideServer(run, inode, true) : false;
  }
  const name = target.replace(/^unix:/, "");
  if (topic.isListed) return !isDeadSocket(name);
  if (EDITOR_HELPERS.test(name)) return false;
  for (const inode of unixListeners(name)) if (await isOutsideServer(run, inode, false)) return true;
  return false;
}

export async function judgeListener(run: Run, asked: Asked<"listener">): Promise<Firing[]> {
  if (!(await leadsOut(run, asked))) return [];
  const { actor, layer, topic, op, target } = asked;
  const program = fromBytes(actor.program);
  // An agent that starts inside tmux asks it about the terminal.
  const isAgentsOwn = /(^|\/)tmux$/.test(program) && run.parts.tree.agentOf(actor.domain)?.owns(actor);
  const quiet = isAgentsOwn || UNASKED_CLIENTS.test(program);
  return [{ layer: layer.id, clause: topic.clause, effect: "block", denies: topic.denies, op, target, quiet }];
}
