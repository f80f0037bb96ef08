import { type Bytes, fromBytes } from "../evaluate/operation.ts";
import { escapeLine } from "../feedback/text.ts";
import { AT, F } from "../system/constants.ts";
import { attempt, call, ERRNO, SystemError } from "../system/libc.ts";
import { CAP, dropCapabilities, execve, exitNow, installFilter, PR } from "../system/process.ts";
import { SIGNAL } from "../system/signals.ts";
import { ask, insideRun } from "./inside.ts";
import type { Answer, Ask, Reply } from "./protocol.ts";
import { EXIT_FAILED, Refusal } from "./refusal.ts";
import { restoreSurroundings, type Surroundings, setInheritable } from "./surroundings.ts";
import { encodeLine, receiveLine, sendLine, writeAll } from "./wire.ts";

/** All that the held process acts on. It inherits no environment, so nothing else can steer it. */
export interface Order {
  argv: Bytes[];
  environment: Bytes[];
  surroundings: Surroundings;
  /** The engine's seccomp filter, in base64. */
  filter?: string;
  /** For a nested `exec`, the child domain to ask for. */
  enter?: Ask<"enter">;
}

export interface Ready {
  listener?: number;
  entered?: Answer<"enter">;
}

/** What could unload an engine, mount over a rule's files, or reach a file or the kernel without a path. */
const FORBIDDEN_CAPABILITIES = Object.values(CAP);

const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";
const EXIT_NOT_FOUND = 127;
const EXIT_CANNOT_START = 126;

/**
 * The process that becomes the command. It takes an order and reports that it is ready; once it is governed it
 * reports whether the probe was denied; and on the last word it runs the command. Any other turn of events ends it.
 */
export function hold(): never {
  const launcher = Number(process.argv[3]);
  const next = <Message>(): Message => receiveLine<Message>(launcher) ?? exitNow(EXIT_FAILED);
  const reply = (message: Reply<unknown>) => sendLine(launcher, message);
  try {
    setInheritable([launcher], false);
    call("prctl", PR.SET_NO_NEW_PRIVS, 1);
    dropCapabilities(FORBIDDEN_CAPABILITIES);
    call("prctl", PR.SET_PDEATHSIG, SIGNAL.SIGKILL);
    const order = next<Order>();
    prepare(order, launcher);
    next();
    const proven = insideRun();
    reply({ value: proven });
    next();
    if (proven) start(order);
  } catch (error) {
    reply({ refused: (error as Error).message, remedy: error instanceof Refusal ? error.remedy : undefined });
  }
  return exitNow(EXIT_FAILED);
}

function prepare({ surroundings, filter, enter }: Order, launcher: number): void {
  restoreSurroundings(surroundings);
  const entered = enter && ask(enter);
  // The listener's number is reserved first, so that the reply is ready before the filter is in force.
  const listener = filter ? call("fcntl", launcher, F.DUPFD_CLOEXEC, 3) : undefined;
  const ready = encodeLine({ value: { entered, listener } } satisfies Reply<Ready>);
  if (filter && listener) installFilter(Buffer.from(filter, "base64"), listener, launcher, ready);
  else writeAll(launcher, ready);
}

function start({ argv, environment }: Order): never {
  const [name = ""] = argv;
  const errno = search(name, argv, environment);
  const missing = errno === ERRNO.ENOENT;
  const what = escapeLine(fromBytes(name));
  const message = missing && !name.includes("/") ? `${what}: command not found` : new SystemError(errno, what).message;
  try {
    writeAll(2, Buffer.from(`actplane: ${message}\n`));
  } finally {
    exitNow(missing ? EXIT_NOT_FOUND : EXIT_CANNOT_START);
  }
}

/** As `execvp`, but along the command's own PATH. Returns the errno that best explains the failure. */
function search(name: Bytes, argv: Bytes[], environment: Bytes[]): number {
  const run = (file: Bytes): number => {
    const errno = execve(file, argv, environment);
    return errno === ERRNO.ENOEXEC ? execve("/bin/sh", ["/bin/sh", file, ...argv.slice(1)], environment) : errno;
  };
  if (name === "" || name.includes("/")) return run(name);
  const path = environment.find((entry) => entry.startsWith("PATH="))?.slice("PATH=".length) ?? DEFAULT_PATH;
  let failure = ERRNO.ENOENT;
  for (const folder of path.split(":")) {
    const file = `${folder || "."}/${name}`;
    const errno = run(file);
    // A folder of PATH that may not be searched says nothing about the command.
    if (errno === ERRNO.EACCES && fileExists(file)) failure = errno;
    else if (![ERRNO.ENOENT, ERRNO.ENOTDIR, ERRNO.EACCES, ERRNO.ELOOP].includes(errno)) return errno;
  }
  return failure;
}

const fileExists = (file: Bytes): boolean =>
  attempt("faccessat", AT.FDCWD, Buffer.from(`${file}\0`, "latin1"), 0) === 0;
