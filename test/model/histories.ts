import type { Operation } from "../../src/evaluate/operation.ts";
import { connect, exec, file, read, rename, write } from "./operations.ts";
import { randomCommand, randomPath } from "./policies.ts";
import type { Random } from "./random.ts";

export const PORTS = [80, 443];

/** Any operation on the vocabulary of random policies. A file is known by the name that it was first given. */
export function randomOperation(random: Random): Operation {
  const path = () => random.pick(["", "", "", "", "", "/w/", "/elsewhere/", ".git/"]) + randomPath(random, "file");
  const disguised = (name: string) => ({ ...file(name), id: file(path()).id });
  const command = () => {
    const operation = exec(randomCommand(random), {
      origin: random.pick(["outside", "outside", "outside", "installed", "forged"]),
    });
    return { ...operation, program: { ...operation.program, id: random.chance(0.1) ? file(path()).id : undefined } };
  };
  return random.pick<() => Operation>([
    command,
    command,
    command,
    command,
    () => read(path()),
    () => read(path()),
    () => write(path()),
    () => write(path()),
    () => ({ op: "open", file: disguised(path()), read: true, write: random.chance(0.5), create: random.chance(0.2) }),
    () => ({ op: random.pick(["held", "change", "create", "unlink"] as const), file: file(path()) }),
    () => ({ ...rename(path(), path()), replaces: random.chance(0.5) }),
    () => ({ op: "link", from: file(path()), to: { ...file(path()), id: undefined } }),
    () => ({ ...connect(random.pick(["127.0.0.1", "::1"]), random.pick(PORTS)), recv: random.chance(0.5) }),
  ])();
}

export function describe(operation: Operation): string {
  if (operation.op === "exec")
    return `exec ${operation.argv.join(" ")} (${operation.origin} ${operation.program.id ?? ""})`;
  return JSON.stringify(operation, (_, value) => (value === false ? undefined : value));
}
