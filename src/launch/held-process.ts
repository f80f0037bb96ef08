import { existsSync } from "node:fs";
import { encodeLine, receiveLine, sendLine } from "../control/blocking-messages.ts";
import { ask, insideRun } from "../control/inside.ts";
import type { Answer, ControlMessage, Reply } from "../control/protocol.ts";
import { REQUEST, REQUEST_PRCTL } from "../engine/engine.ts";
import { type Bytes, fromBytes } from "../evaluate/operation.ts";
import { duplicate, setInheritable, writeAll } from "../system/descriptors.ts";
import { enterLandlockDomain } from "../system/landlock.ts";
import { ERRNO, SystemError } from "../system/libc.ts";
import { CAP, dropCapabilities, execve, exitNow, installFilter } from "../system/process.ts";
import { dieWithParent, forbidNewPrivileges, reservedPrctl } from "../system/process-control.ts";
import { escapeLine } from "../text/display.ts";
import { EXIT_FAILED, Refusal } from "../text/refusal.ts";
import { type InheritedState, restoreInheritedState } from "./inherited-state.ts";

/** All that the held process acts on. It inherits no environment, so nothing else can steer it. */
export interface HeldCommand {
  argv: Bytes[];
  environment: Bytes[];
  inheritedState: InheritedState;
  /** The engine's seccomp filter, in base64. */
  filter?: string;
  /** For a nested `exec`, the child domain to ask for. */
  enter?: ControlMessage<"enter">;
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
 * The process that becomes the command. It takes its instructions and reports that it is ready; once it is governed it
 * reports whether the probe was denied; and on the last word it runs the command. Any other turn of events ends it.
 */
export function hold(): never {
  const launcher = Number(process.argv[3]);
  const next = <Message>(): Message => receiveLine<Message>(launcher) ?? exitNow(EXIT_FAILED);
  const reply = (message: Reply<unknown>) => sendLine(launcher, message);
  try {
    setInheritable([launcher], false);
    forbidNewPrivileges();
    dropCapabilities(FORBIDDEN_CAPABILITIES);
    dieWithParent();
    const instructions = next<HeldCommand>();
    prepare(instructions, launcher);
    next();
    const proven = insideRun();
    if (reservedPrctl(REQUEST_PRCTL, REQUEST.separate) === 0) separate();
    reply({ value: proven });
    next();
    if (proven) start(instructions);
  } catch (error) {
    reply({ refused: (error as Error).message, remedy: error instanceof Refusal ? error.remedy : undefined });
  }
  return exitNow(EXIT_FAILED);
}

function prepare({ inheritedState, filter, enter }: HeldCommand, launcher: number): void {
  restoreInheritedState(inheritedState);
  const entered = enter && ask(enter);
  // The listener's number is reserved first, so that the reply is ready before the filter is in force.
  const listener = filter ? duplicate(launcher) : undefined;
  const ready = encodeLine({ value: { entered, listener } } satisfies Reply<Ready>);
  if (filter && listener) installFilter(Buffer.from(filter, "base64"), listener, launcher, ready);
  else writeAll(launcher, ready);
}

function separate(): void {
  try {
    enterLandlockDomain();
  } catch (error) {
    const remedy = "Landlock domains nest 16 deep. Launch the outermost run with `--reserve reads`, which needs none.";
    throw new Refusal((error as Error).message, remedy);
  }
}

function start({ argv, environment }: HeldCommand): never {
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
    if (errno === ERRNO.EACCES && existsSync(Buffer.from(file, "latin1"))) failure = errno;
    else if (![ERRNO.ENOENT, ERRNO.ENOTDIR, ERRNO.EACCES, ERRNO.ELOOP].includes(errno)) return errno;
  }
  return failure;
}
