import { openSync } from "node:fs";
import type { UnixSocketListener } from "bun";
import type { ControlCaller } from "../engine/engine.ts";
import type { Run } from "../run/run.ts";
import { POLL } from "../system/constants.ts";
import { close } from "../system/libc.ts";
import { pidfdGetfd, pidfdOpen, pollOne } from "../system/pidfd.ts";
import { readProcFile } from "../system/proc.ts";
import { belongsToAnotherUser, setProcessName } from "../system/process-control.ts";
import { ancestry } from "../system/process-tree.ts";
import { isUnixSocket, peerOf } from "../system/unix.ts";
import { MessageSocket } from "./message-socket.ts";
import type { ControlMessage, MessageName } from "./protocol.ts";

/** The process name of every supervisor. Only a process's own threads can change its name. */
const SUPERVISOR_NAME = "actplane-super";
const RUN_CGROUP = "/actplane-run-";
/**
 * Beyond this many open conversations, the oldest is closed, so that no caller can use up the supervisor's descriptors.
 */
const MOST_CONVERSATIONS = 1024;

/** Must come before the command starts. */
export const markSupervisor = (): void => setProcessName(SUPERVISOR_NAME);

/**
 * Whether a peer is the user and in no run, this one or another. A run's processes all descend from its supervisor,
 * which adopts orphans, and which may itself be the peer when it connects for one of them. Those of a supervisor
 * that died can either make no connection or are still in the run's cgroup.
 */
function isPerson(fd: number): boolean {
  const { pid, uid } = peerOf(fd);
  if (pid === 0 || (uid !== process.geteuid?.() && uid !== 0)) return false;
  const ancestors = ancestry(pid);
  // Where /proc hides other users' processes, the list ends at the first of those.
  const top = ancestors.at(-1)?.parent;
  const whole = top === 0 || (top !== undefined && belongsToAnotherUser(top));
  const cgroups = readProcFile(`/proc/${pid}/cgroup`) ?? "";
  return whole && !ancestors.some(({ name }) => name === SUPERVISOR_NAME) && !cgroups.includes(RUN_CGROUP);
}

/** The supervisor's end of the control channel: a socket for people, and descriptors that the engine vouches for. */
export class Server {
  private readonly conversations = new Set<MessageSocket>();
  private listener?: UnixSocketListener<MessageSocket>;
  private onPersonServed?: () => void;

  constructor(private readonly run: () => Run | undefined) {}

  listen(folder: string, name: string): void {
    const socket = MessageSocket.handlers((conversation, fd) =>
      this.greetPeer(conversation, fd).finally(() => this.onPersonServed?.()),
    );
    // A socket's path has room for 107 bytes, and a folder's descriptor is short whatever its path.
    const fd = openSync(folder, "r");
    this.listener = Bun.listen({ unix: `/proc/self/fd/${fd}/${name}`, socket });
  }

  /** If someone is waiting at the socket, settles once they have been served. */
  waitingPerson(): Promise<void> | undefined {
    if (!this.listener || !pollOne((this.listener as unknown as { fd: number }).fd, POLL.IN)) return undefined;
    return new Promise((resolve) => {
      this.onPersonServed = resolve;
    });
  }

  accept(caller: ControlCaller): void {
    const pidfd = pidfdOpen(caller.actor.pid);
    if (pidfd < 0) return;
    const fd = pidfdGetfd(pidfd, caller.fd);
    close(pidfd);
    if (fd < 0) return;
    if (!isUnixSocket(fd)) return void close(fd);
    MessageSocket.adopt(fd).then(
      (conversation) => this.serve(conversation, caller),
      () => {},
    );
  }

  private async greetPeer(conversation: MessageSocket, fd: number): Promise<void> {
    if (isPerson(fd)) return this.serve(conversation);
    const refused = "only a person outside every run can use this socket";
    this.run()?.parts.log.write({ type: "refusal", request: "connect", cause: refused, pid: peerOf(fd).pid });
    conversation.send({ refused });
    conversation.end();
  }

  private async serve(conversation: MessageSocket, caller?: ControlCaller): Promise<void> {
    this.conversations.add(conversation);
    const [oldest] = this.conversations;
    if (oldest && this.conversations.size > MOST_CONVERSATIONS && this.conversations.delete(oldest)) oldest.abort();
    conversation.send({ value: null });
    const ask = await conversation.receive<ControlMessage<MessageName>>().catch(() => undefined);
    const run = this.run();
    if (ask && run) conversation.send(await (await import("./handlers.ts")).answer(run, ask, caller));
    await conversation.end();
    this.conversations.delete(conversation);
  }
}
