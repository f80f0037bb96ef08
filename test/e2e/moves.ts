import { existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Exec, FileRef, Operation } from "../../src/evaluate/operation.ts";
import { connect, exec } from "../model/operations.ts";
import { randomCommand, randomPath } from "../model/policies.ts";
import type { Random } from "../model/random.ts";
import type { Order } from "./puppet.ts";

/** An order for a puppet, and the operation that it is to the model. */
export interface Move {
  order: Order;
  operation: Operation;
  /** The file whose last name it removes. */
  ends?: string;
}

export function fileAt(path: string): FileRef {
  const stat = lstatSync(path, { throwIfNoEntry: false });
  const ancestors: string[] = [];
  for (let above = dirname(path); above !== "/"; above = dirname(above)) {
    const { dev, ino } = statSync(above);
    ancestors.push(`${dev}:${ino}`);
  }
  return { path, id: stat && `${stat.dev}:${stat.ino}`, folder: stat?.isDirectory(), ancestors };
}

const lastName = ({ path = "", id, folder }: FileRef) =>
  id && (folder || lstatSync(path).nlink === 1) ? id : undefined;

const reading = (file: FileRef): Move => ({
  order: ["read", `${file.path}`],
  operation: { op: "open", file, read: true, write: false, create: false },
});

/** Draws moves that the kernel would allow on the files as they now are, so that only the policy can refuse one. */
export class Moves {
  constructor(
    private readonly random: Random,
    private readonly top: string,
    private readonly ports: number[],
  ) {}

  next(): Move {
    const kinds = [
      "read",
      "read",
      "read",
      "write",
      "write",
      "write",
      "exec",
      "exec",
      "exec",
      "entry",
      "entry",
      "move",
      "move",
      "connect",
    ] as const;
    for (;;) {
      const move = this[this.random.pick(kinds)]();
      if (move) return move;
    }
  }

  private file(kind: "file" | "folder"): FileRef {
    for (;;) {
      const path = `${this.top}/${this.random.chance(0.9) ? "project" : "elsewhere"}/${randomPath(this.random, kind)}`;
      if (existsSync(dirname(path))) return fileAt(path);
    }
  }

  private read(): Move | undefined {
    const file = this.file("file");
    return file.id ? reading(file) : undefined;
  }

  readInProject(name: string): Move {
    return reading(fileAt(`${this.top}/project/${name}`));
  }

  mapInProject(name: string): Move & { operation: { op: "open" } } {
    const file = fileAt(`${this.top}/project/${name}`);
    return { order: ["map", `${file.path}`], operation: { op: "open", file, read: true, write: true, create: false } };
  }

  private write(): Move {
    const file = this.file("file");
    return {
      order: ["write", `${file.path}`],
      operation: { op: "open", file, read: false, write: true, create: !file.id },
    };
  }

  private entry(): Move | undefined {
    const kind = this.random.pick(["file", "folder", "folder"] as const);
    const file = this.file(kind);
    const path = `${file.path}`;
    if (!file.id) return kind === "folder" ? { order: ["mkdir", path], operation: { op: "create", file } } : undefined;
    if (this.random.chance(0.3)) return { order: ["chmod", path], operation: { op: "change", file } };
    if (file.folder && readdirSync(path).length) return undefined;
    return { order: ["remove", path], operation: { op: "unlink", file }, ends: lastName(file) };
  }

  private move(): Move | undefined {
    const [from, to] = [this.file("file"), this.file("file")];
    if (!from.id || from.id === to.id) return undefined;
    const paths = [`${from.path}`, `${to.path}`];
    if (!to.id && this.random.chance(0.3)) return { order: ["link", ...paths], operation: { op: "link", from, to } };
    return {
      order: ["rename", ...paths],
      operation: { op: "rename", from, to, replaces: Boolean(to.id), exchange: false },
      ends: lastName(to),
    };
  }

  moveFolder(): Move | undefined {
    const [from, to] = [this.file("folder"), this.file("folder")];
    if (!from.id || to.id || to.path?.startsWith(`${from.path}/`)) return undefined;
    return {
      order: ["rename", `${from.path}`, `${to.path}`],
      operation: { op: "rename", from, to, replaces: false, exchange: false },
    };
  }

  /** The programs in `forged` were renamed there by the run. */
  private exec(): Move {
    const origin: Exec["origin"] = this.random.chance(0.2) ? "forged" : "outside";
    const [name, ...args] = randomCommand(this.random);
    const argv = [`${this.top}/${origin === "forged" ? "forged" : "bin"}/${name}`, ...args];
    return { order: ["exec", ...argv], operation: exec(argv, { origin, cwd: `${this.top}/project` }) };
  }

  private connect(): Move {
    const port = this.random.pick(this.ports);
    return { order: ["connect", port], operation: connect("127.0.0.1", port) };
  }
}
