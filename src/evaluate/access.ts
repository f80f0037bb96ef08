import { FACT, HEADER, STATE } from "../compile/layout.ts";
import { formatAddress } from "../policy/endpoint.ts";
import { CommandMatcher } from "./command.ts";
import type { Attempt, Bytes, Endpoint, Exec, FileRef, ObjectId, Operation } from "./operation.ts";
import type { StateReader, Walker } from "./walker.ts";

/** One part of an operation, which a layer judges by itself. A rename has several: it reads, deletes and creates. */
export interface Access {
  facts: number;
  op: Attempt;
  target: Bytes;
  object?: ObjectId;
  /** Sets the facts that come from the operation's bytes. */
  walk(walker: Walker, state: StateReader): void;
  /** For a file that moves: the same access under its new name. A trigger that fires on both is not evaded by the move. */
  unless?: Access;
}

const SLASH = 0x2f;
/** Stands for the address in a lookup, which only `*` matches. */
const UNKNOWN_ADDRESS = "x".repeat(32);

function fileAccess(file: FileRef, facts: number, op: Attempt): Access {
  const target = file.path ?? "";
  return {
    facts,
    op,
    target,
    object: file.id,
    walk: (walker) => walker.runAfter(target ? walker.at(HEADER.files) : 0, target, target.lastIndexOf("/") + 1),
  };
}

/** Stands for whatever could lie under `folder`, by the patterns that can match there and not under `other`. */
function beneathAccess(folder: FileRef, other: FileRef, facts: number, op: Attempt): Access {
  const groups = (walker: Walker, automaton: number, { path }: FileRef, emitting: boolean): Uint32Array => {
    const state = path ? walker.walk(automaton, path, SLASH, emitting ? undefined : []) : 0;
    return walker.list(state && walker.at(state + STATE.beneath));
  };
  const walk = (walker: Walker): void => {
    for (const automaton of walker.list(walker.at(HEADER.files))) {
      const unchanged = groups(walker, automaton, other, false);
      for (const group of groups(walker, automaton, folder, true)) if (!unchanged.includes(group)) walker.emit(group);
    }
  };
  return { ...fileAccess(folder, facts | FACT.beneath, op), walk };
}

function moveAccesses(from: FileRef, to: FileRef, leaving: number, arriving: number): Access[] {
  const read = FACT.read | FACT.moved;
  const [gone, come] = [FACT.write | leaving, FACT.write | arriving];
  const [leave, arrive] = [leaving ? "unlink" : "write", arriving ? "create" : "write"] as const;
  const names = [fileAccess(from, gone, leave), fileAccess(to, come, arrive)];
  if (!from.folder) return [{ ...fileAccess(from, read, "read"), unless: fileAccess(to, read, "read") }, ...names];
  return [
    { ...beneathAccess(from, to, read, "read"), unless: beneathAccess(to, to, read, "read") },
    ...names,
    beneathAccess(from, to, FACT.write | FACT.unlink, "unlink"),
    // A source's label stays with what moves, also when only the new name shows that it would be lost.
    { ...beneathAccess(to, from, FACT.write | FACT.create, "create"), object: from.id },
  ];
}

/** An engine may fetch the arguments only when they are asked for, and most commands meet no rule. */
class ExecAccess implements Access {
  readonly op = "exec";
  readonly facts: number;

  constructor(private readonly exec: Exec) {
    this.facts = exec.origin === "outside" ? 0 : FACT[exec.origin];
  }

  get target(): Bytes {
    const { argv, script } = this.exec;
    return argv.slice(script?.index ?? 0).join("\0");
  }

  walk(walker: Walker, state: StateReader): void {
    new CommandMatcher(walker, this.exec, state).match();
  }
}

export const hexPort = (port: number): string => port.toString(16).padStart(4, "0");

/** `names` are those that the address is known by. For a lookup, `port` is the one being tried. */
class EndpointAccess implements Access {
  readonly op: Attempt;

  constructor(
    private readonly endpoint: Endpoint,
    readonly facts: number,
    readonly object: ObjectId | undefined,
    private readonly names: string[],
    private readonly port: number,
  ) {
    this.op = facts & FACT.connect ? "connect" : "recv";
  }

  get target(): Bytes {
    const { endpoint } = this;
    if (endpoint.kind === "unix") return `unix:${endpoint.path}`;
    return endpoint.kind === "name" ? endpoint.name : describeEndpoint(endpoint.address, this.port, this.names.at(-1));
  }

  walk(walker: Walker): void {
    const { endpoint } = this;
    if (endpoint.kind === "unix") {
      walker.run(walker.at(HEADER.sockets), endpoint.path);
      return;
    }
    const [address, port] = [endpoint.kind === "name" ? UNKNOWN_ADDRESS : endpoint.address, hexPort(this.port)];
    walker.runAfter(walker.at(HEADER.addresses), address + port, address.length);
    for (const name of this.names) walker.run(walker.at(HEADER.names), `${name}:${port}`);
  }
}

/** `1.2.3.4:443`, or `example.com:443 (1.2.3.4)` when the run has looked the address up. */
export function describeEndpoint(address: string, port: number, name?: string): Bytes {
  return name ? `${name}:${port} (${formatAddress(address)})` : `${formatAddress(address)}:${port}`;
}

type OperationOf<Op> = Extract<Operation, { op: Op }>;

function openAccess({ file, read, write, create }: OperationOf<"open">): Access {
  const changes = (write || create ? FACT.write | FACT.content : 0) | (create ? FACT.create : 0);
  return fileAccess(file, changes | (read ? FACT.read : 0), create ? "create" : write ? "write" : "read");
}

/** A process that renames a file of its own making over another is saving that one, and deletes nothing. */
function renameAccesses({ from, to, replaces, exchange }: OperationOf<"rename">, drafts: ObjectId[]): Access[] {
  if (exchange) return [...moveAccesses(from, to, 0, 0), ...moveAccesses(to, from, 0, 0)];
  const saves = replaces && from.id !== undefined && drafts.includes(from.id);
  return moveAccesses(from, to, saves ? 0 : FACT.unlink, replaces ? 0 : FACT.create);
}

function networkAccess(operation: OperationOf<"network">, names: Map<string, Set<string>>, lookupPort: number): Access {
  const { endpoint, connect, recv, held, id, outgoing } = operation;
  const facts = (connect ? FACT.connect : 0) | (recv ? FACT.recv : 0) | (held ? FACT.held : 0);
  if (endpoint.kind === "name") return new EndpointAccess(endpoint, facts, id, [endpoint.name], lookupPort);
  if (endpoint.kind === "unix") return new EndpointAccess(endpoint, facts | (endpoint.own ? FACT.own : 0), id, [], 0);
  const known = names.size ? names.get(endpoint.address) : undefined;
  const direction = outgoing ? FACT[outgoing] : 0;
  return new EndpointAccess(endpoint, facts | direction, id, known ? [...known] : [], endpoint.port);
}

const signalAccess = (name: Bytes): Access => ({
  facts: FACT.signal,
  op: "signal",
  target: name,
  walk: (walker) => walker.run(walker.at(HEADER.sockets), name),
});

const FINISH: Access = { facts: 0, op: "finish", target: "", walk: (walker) => walker.emit(walker.at(HEADER.finish)) };

/** `names` are the host names of each address, and `drafts` the files that the process itself created. */
export function accessesOf(
  operation: Operation,
  names: Map<string, Set<string>>,
  lookupPort: number,
  drafts: ObjectId[],
): Access[] {
  switch (operation.op) {
    case "open":
      return [openAccess(operation)];
    case "held":
      return [fileAccess(operation.file, FACT.write | FACT.content | FACT.held, "write")];
    case "change":
      return [fileAccess(operation.file, FACT.write, "write")];
    case "create":
      return [
        fileAccess(operation.file, FACT.write | FACT.create | (operation.file.folder ? FACT.folder : 0), "create"),
      ];
    case "unlink":
      return [fileAccess(operation.file, FACT.write | FACT.unlink, "unlink")];
    case "link":
      return moveAccesses(operation.from, operation.to, 0, FACT.create);
    case "rename":
      return renameAccesses(operation, drafts);
    case "exec":
      return [new ExecAccess(operation)];
    case "network":
      return [networkAccess(operation, names, lookupPort)];
    case "signal":
      return [signalAccess(operation.name)];
    case "finish":
      return [FINISH];
  }
}
