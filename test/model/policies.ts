import type { Random } from "./random.ts";

/** What random policies talk about. It is little, so that rules and operations often meet. */
export const PROGRAMS = ["alpha", "beta", "gamma"];
export const ARGUMENTS = ["one", "two", "-f"];
export const FOLDER_NAMES = ["a", "b"];
export const FILE_NAMES = ["x.go", "x.md"];

export const FILE_PATTERNS = [
  "a/**",
  "b/**",
  "a/b/**",
  "b/",
  "*.go",
  "x.md",
  "./x.go",
  "a/*.go",
  "b/x.md",
  "a/**/x.md",
  "*/x.go",
];

export interface PolicyShape {
  /** Starts the name of every rule and label, so that layers do not clash. */
  prefix?: string;
  /** The labels of the layers above. */
  inherited?: string[];
  /** With ports, there are rules and sources for loopback endpoints. */
  ports?: number[];
  approvals?: boolean;
  /** Whether the events of gates may have `by`. */
  doers?: boolean;
  /** For a real engine, which may choose when an endpoint source gives its label. */
  real?: boolean;
  /** Whether file events may have several patterns, `except` or `target`. */
  exceptions?: boolean;
}

export interface RandomPolicy {
  declarations: string[];
  rules: string[];
  labels: string[];
  text: string;
}

export function randomPolicy(random: Random, shape: PolicyShape = {}): RandomPolicy {
  const { prefix = "R", inherited = [], ports = [], exceptions = true } = shape;
  const maybe = (probability: number, text: () => string) => (random.chance(probability) ? text() : "");
  const pattern = () => `"${random.pick(FILE_PATTERNS)}"`;
  const files = () =>
    `${random.some(1, exceptions ? 2 : 1, pattern).join(" ")}${maybe(exceptions ? 0.2 : 0, () => ` except ${pattern()}`)}`;
  const endpoint = () => `"${random.pick(["*", "localhost", "127.0.0.1"])}:${random.pick(ports)}"`;
  const command = () => `exec "${random.pick(PROGRAMS)}"${maybe(0.3, () => ` "${random.pick(ARGUMENTS)}"`)}`;
  const fileEvent = () => `${random.pick(["read", "write", "write", "open", "create", "unlink"])} ${files()}`;
  const event = () =>
    random.pick([command, command, fileEvent, fileEvent, ports.length ? () => `connect ${endpoint()}` : fileEvent])();
  const happened = () =>
    random
      .some(1, 2, () => (random.chance(0.4) ? `${command()} exits ${random.pick([0, 0, 1])}` : event()))
      .map(
        (text) =>
          text + (shape.doers ? maybe(0.25, () => ` by ${random.pick(["HARNESS", command(), command()])}`) : ""),
      )
      .join(" or ");

  const labels = random.some(0, 3, (index) => `${prefix}_${"ABC"[index]}`);
  const declarations = labels.flatMap((label) => {
    const source = () =>
      `source ${label} = ${random.pick([command(), `file ${files()}`, ports.length && !shape.real && random.chance(0.5) ? `endpoint ${endpoint()}` : `file ${files()}`])}`;
    if (random.chance(0.2)) return [`endorse ${label} by ${command()}`];
    return [
      ...random.some(1, 2, source),
      maybe(0.3, () => `declassify ${label} by ${command()}`),
      maybe(0.3, () => `fresh ${label} under ${command()}`),
    ];
  });
  declarations.push(maybe(0.15, () => `trust exec "${random.pick(PROGRAMS)}"`));

  const term = (subject: string, depth: number): string => {
    const after = () => `(after ${happened()}${maybe(0.7, () => ` since ${happened()}`)})`;
    const label = () => random.pick([...labels, ...labels, ...inherited, "HARNESS", "AGENT"]);
    const terms = [after, after, label, label, label, () => `(lineage-includes ${command()})`];
    if (shape.approvals) terms.push(() => "approved");
    if (exceptions && /^(read|write|open|create|unlink)/.test(subject))
      terms.push(() => `(target ${maybe(0.3, () => "not ")}${pattern()})`);
    if (depth < 2) {
      terms.push(() => `not ${term(subject, depth + 1)}`);
      terms.push(() => `(${random.some(2, 3, () => term(subject, depth + 1)).join(random.pick([" and ", " or "]))})`);
    }
    return random.pick(terms)();
  };
  const clause = () => {
    const subject = event();
    const effect = random.pick(["notify", "notify", "block", "block", "block", "kill"]);
    return `${effect} ${subject}${maybe(0.7, () => ` if ${term(subject, 0)}`)}${maybe(0.5, () => ` unless ${term(subject, 0)}`)}`;
  };
  const rules = random.some(
    2,
    6,
    (index) =>
      `rule ${prefix.toLowerCase()}${index}:\n  ${random.some(1, random.chance(0.2) ? 2 : 1, clause).join("\n  ")}`,
  );
  return { declarations, rules, labels, text: [...declarations, ...rules].filter(Boolean).join("\n") };
}

/** A path from the project root, up to three names deep. */
export function randomPath(random: Random, kind: "file" | "folder"): string {
  const folders = random.some(0, kind === "file" ? 2 : 1, () => random.pick(FOLDER_NAMES));
  return [...folders, random.pick(kind === "file" ? FILE_NAMES : FOLDER_NAMES)].join("/");
}

export const randomCommand = (random: Random) => [
  random.pick(PROGRAMS),
  ...random.some(0, 2, () => random.pick(ARGUMENTS)),
];
