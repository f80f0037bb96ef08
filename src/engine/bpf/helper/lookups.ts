import { USES } from "../../../compile/layout.ts";
import { ownNetwork } from "../../../system/socket.ts";
import type { Asker, Asking } from "../../engine.ts";
import { LookupSockets } from "../../lookup-sockets.ts";
import { LOOKUP, REPORT } from "../abi.ts";
import type { Cgroup } from "./cgroup.ts";
import type { DomainTree } from "./domain-tree.ts";
import { ensureAttached } from "./loader.ts";
import { actorOf } from "./reports.ts";
import type { StateReader } from "./snapshot.ts";
import type { RunState } from "./state.ts";

/** The cgroup programs of `bpf/divert.h`, with their `enum bpf_attach_type`. */
const PROGRAMS = {
  connect4: 10,
  connect6: 11,
  sendmsg4: 14,
  sendmsg6: 15,
  recvmsg4: 19,
  recvmsg6: 20,
  getpeername4: 29,
  getpeername6: 30,
} as const;
const REMEMBERED_ASKERS = 1024;

/** Who sends what the kernel leads to the launcher's stub resolver. */
export class Lookups {
  readonly #sockets = new LookupSockets<number>();
  /** By tgid, each as it was when it last sent. */
  readonly #askers = new Map<number, Asker>();
  /** The programs cost every connect and datagram as much again as the rules do, so they wait until one is needed. */
  #undiverted: Cgroup | undefined;

  constructor(
    private readonly state: RunState,
    private readonly domains: DomainTree,
    private readonly reader: StateReader,
  ) {}

  redirect(cgroup: Cgroup, port: number): void {
    const { state } = this;
    if (state.get("stubPort")) throw new Error("the run has its stub resolver already");
    ensureAttached(state.pins, USES.network);
    this.#undiverted = cgroup;
    state.set("stubNetwork", ownNetwork());
    // From now on the security hooks hold each lookup until `note` has seen it.
    state.set("stubPort", port);
    state.advanceEpoch();
  }

  /** The sender is waiting, so its state is that of the send. */
  note(record: Buffer): void {
    this.attachDiversion();
    const head = REPORT.decode(record);
    const stack = this.domains.stackOf(this.domains.all.get(head.domain));
    const server = LOOKUP.get(record, 0, "server");
    const named = server.some(Boolean) ? server.toString("hex") : undefined;
    this.#sockets.note(Number(LOOKUP.get(record, 0, "socket")), head.tgid, named, head.code !== 0);
    this.#askers.delete(head.tgid);
    if (stack.length)
      this.#askers.set(head.tgid, { actor: actorOf(head), snapshot: this.reader.snapshot(head.tgid, stack) });
    if (this.#askers.size > REMEMBERED_ASKERS) this.#askers.delete(this.#askers.keys().next().value as number);
  }

  askersOf(inodes: number[]): Asking {
    const { senders, servers } = this.#sockets.find(inodes);
    const askers = senders.flatMap((tgid) => this.#askers.get(tgid) ?? []);
    return { askers: askers.length === senders.length ? askers : [], servers };
  }

  /** Must come before any socket is to be led to the stub resolver or the relay. */
  attachDiversion(): void {
    if (!this.#undiverted) return;
    for (const [hook, type] of Object.entries(PROGRAMS))
      this.#undiverted.attach(this.state.pins.program(`network__${hook}`), type);
    this.#undiverted = undefined;
  }
}
