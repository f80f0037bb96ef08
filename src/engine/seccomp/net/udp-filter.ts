import { ACTION, HEADER, USES } from "../../../compile/layout.ts";
import { hexPort } from "../../../evaluate/access.ts";
import type { Monitor, Process, Verdict } from "../../../evaluate/monitor.ts";
import type { ObjectId } from "../../../evaluate/operation.ts";
import {
  ADDRESS_DIGITS,
  matchesPeer,
  PEER_DIGITS,
  type Peer,
  type PeerList,
  sortPeers,
} from "../../../evaluate/peers.ts";
import { assemble, type Block, OP } from "../../../system/classic-bpf.ts";
import { check, close } from "../../../system/libc.ts";
import { pidfdGetfd } from "../../../system/pidfd.ts";
import { attachFilter, IPPROTO, ownAddress, peerAddress, SO, SOCK, socketOption } from "../../../system/socket.ts";
import type { ActiveLayers } from "../active-layers.ts";
import { statOf } from "../failure.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";
import { ipEndpoint } from "./address.ts";
import type { SocketNotes, UdpFilter } from "./socket-notes.ts";

// Anyone can send to a UDP socket, and reading it is not trapped. So each one gets a packet filter, which drops what
// comes from a peer that a rule forbids, or that would bring a label which the socket does not carry yet.

/** Before Linux 6.8, a socket has 20 KiB for its old filter and its new one together. */
const MOST_ADMITTED = 32;
/** The offset at which a socket's filter finds the IP header. */
const IP_HEADER = -0x100000;
const SOURCE = { ipv4: 12, ipv6: 8 } as const;

interface Needs {
  monitor: Monitor;
  layers: ActiveLayers;
  tree: Tree;
  socketNotes: SocketNotes;
}

/** Whether the socket is one that gets a filter under the present rules. */
export function needsUdpFilter(run: Needs, socket: number): boolean {
  if (!(run.layers.uses & USES.recv) || socketOption(socket, SO.TYPE) !== SOCK.DGRAM) return false;
  const protocol = socketOption(socket, SO.PROTOCOL);
  return protocol === IPPROTO.UDP || protocol === IPPROTO.UDPLITE;
}

export function udpFilterOf({ socketNotes }: Needs, id: ObjectId): UdpFilter {
  const udpFilter = socketNotes.get(id)?.udpFilter ?? { holders: [], admitted: [], drops: [["", false]] };
  socketNotes.add(id, { udpFilter });
  return udpFilter;
}

/** The pattern for `sortPeers` of the addresses that start with `prefix`. */
export const amongPeers = (prefix: string, port: number | undefined): string =>
  prefix.padEnd(ADDRESS_DIGITS, "?") + (port ? hexPort(port) : "????");

export function judgeSender({ monitor }: Needs, process: Process, id: ObjectId, endpoint: Peer): Verdict {
  return monitor.judge(process, { op: "network", endpoint, connect: false, recv: true, id });
}

export function bringsNewLabel({ rulings }: Verdict, id: ObjectId): boolean {
  return rulings.some(({ layer, actions }) =>
    actions.some(({ kind, argument }) => kind === ACTION.label && !layer.labels.get(id)?.has(argument)),
  );
}

/** Gives the socket the filter that fits the rules, and the state of its holders, as they are now. */
export function updateUdpFilter(run: Needs, tracee: Tracee, socket: number): void {
  const { id } = statOf(socket);
  const udpFilter = udpFilterOf(run, id);
  udpFilter.holders = [
    tracee,
    ...udpFilter.holders.filter((each) => each !== tracee && run.tree.find(each.pid) === each),
  ];
  const processes = udpFilter.holders.map(({ state }) => state);
  const unwanted = (peer: Peer): boolean =>
    processes.some((process) => {
      const verdict = judgeSender(run, process, id, { ...peer, port: udpFilter.port ?? peer.port });
      return verdict.denied || bringsNewLabel(verdict, id);
    });
  const admitted = udpFilter.admitted.map((peer): PeerList[number] => [peer, false]);
  const named = run.layers.uses & USES.names ? namedDrops(run, processes, unwanted) : [];
  udpFilter.drops = [...admitted, ...named, ...sortPeers(processes, amongPeers("", udpFilter.port), unwanted)];
  if (attachFilter(socket, filterFor(udpFilter.drops)) === 0) return;
  // The list is too long for the kernel.
  udpFilter.drops = [...admitted, ["", true]];
  check(attachFilter(socket, filterFor(udpFilter.drops)), "cannot filter a socket");
}

/** The addresses that the run has looked up are matched by name as well. */
function namedDrops({ monitor }: Needs, processes: Process[], unwanted: (peer: Peer) => boolean): PeerList {
  const layers = processes.flatMap(({ domain }) => domain.stack);
  const ports = [...new Set(layers.flatMap(({ walker }) => [...walker.list(walker.at(HEADER.ports))]))];
  return [...monitor.names.keys()].flatMap((address): PeerList => {
    const drops = (port: number): boolean => unwanted({ kind: "ip", address, port });
    return drops(0) ? [[address, true]] : ports.filter(drops).map((port) => [address + hexPort(port), true]);
  });
}

/** Call once the process has been allowed to send to the peer, and before anything is sent. */
export function admitPeer(run: Needs, tracee: Tracee, socket: number, peer: Peer | undefined): void {
  if (!peer) return;
  const udpFilter = udpFilterOf(run, statOf(socket).id);
  const digits = peer.address + hexPort(peer.port);
  const isDropped = (): boolean => udpFilter.drops.find(([pattern]) => matchesPeer(pattern, digits))?.[1] ?? false;
  // The socket may just have gained the label that the filter was keeping out.
  if (isDropped()) updateUdpFilter(run, tracee, socket);
  if (!isDropped()) return;
  udpFilter.admitted = [digits, ...udpFilter.admitted].slice(0, MOST_ADMITTED);
  updateUdpFilter(run, tracee, socket);
}

/** Call when the rules or the process's labels have changed. With `afresh`, earlier peers must be admitted again. */
export function updateUdpFilters(
  run: Needs,
  tracee: Tracee,
  open: { kind: string; id?: ObjectId; fd?: number }[],
  afresh = false,
): void {
  for (const { kind, id, fd } of open) {
    const socket = kind === "socket" && fd !== undefined ? pidfdGetfd(tracee.pidfd, fd) : -1;
    if (socket < 0) continue;
    try {
      if (!id || !needsUdpFilter(run, socket)) continue;
      const udpFilter = udpFilterOf(run, id);
      const peer = ipEndpoint(peerAddress(socket, ownAddress(socket).length));
      // A connected socket receives only from its peer, which was judged as a connection.
      if (afresh) udpFilter.admitted = peer ? [peer.address + hexPort(peer.port)] : [];
      updateUdpFilter(run, tracee, socket);
    } finally {
      close(socket);
    }
  }
}

/** Stores the sender's address in four cells, an IPv4 one as mapped, and its port in the top half of the fifth. */
function loadSender(): Block {
  const stored = (loads: Block): Block => loads.flatMap((load, cell): Block => [load, [OP.store, 0, 0, cell]]);
  const ipv6 = stored([0, 4, 8, 12].map((offset) => [OP.load, 0, 0, IP_HEADER + SOURCE.ipv6 + offset]));
  const mapped = [0, 0, 0xffff].map((word): Block[number] => [OP.constant, 0, 0, word]);
  const ipv4: Block = [...stored([...mapped, [OP.load, 0, 0, IP_HEADER + SOURCE.ipv4]]), [OP.jump, 0, 0, ipv6.length]];
  return [
    [OP.load, 0, 0, 0],
    [OP.store, 0, 0, 4],
    [OP.loadByte, 0, 0, IP_HEADER],
    [OP.above, ipv4.length, 0, 0x4f],
    ...ipv4,
    ...ipv6,
  ];
}

function filterFor(drops: PeerList): Uint8Array {
  const program = loadSender();
  for (const [pattern, drop] of drops) {
    let block: Block = [[OP.return, 0, 0, drop ? 0 : -1]];
    for (let cell = 0; cell * 8 < PEER_DIGITS; cell++) {
      const digits = pattern.slice(cell * 8, cell * 8 + 8).padEnd(8, "?");
      const mask = Number.parseInt(digits.replace(/[^?]/g, "f").replaceAll("?", "0"), 16);
      const wanted = Number.parseInt(digits.replaceAll("?", "0"), 16);
      if (mask) block = [[OP.recall, 0, 0, cell], [OP.and, 0, 0, mask], [OP.equal, 0, block.length, wanted], ...block];
    }
    program.push(...block);
  }
  return assemble(program);
}
