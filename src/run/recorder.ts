import type { CommandKind } from "../compile/topics.ts";
import { DNS_PORT, type Observation, RANKING_PORT } from "../engine/engine.ts";
import { type Firing, fromBytes } from "../evaluate/operation.ts";
import type { Log } from "../feedback/log.ts";
import { commandText, hostOf, targetText } from "../feedback/phrases.ts";
import { shorten } from "../text/display.ts";
import type { DomainTree } from "./domain-tree.ts";

/** How many records of each sort a run's log gets. Tests open ports on loopback without end. */
const MOST = { commands: 20_000, hosts: 2000, "ports on loopback": 100 };
const LONGEST_COMMAND = 500;
/** A command that is of several kinds is recorded as the first. */
const KINDS: CommandKind[] = ["push", "commit", "install", "check", "retry"];
const LOOPBACK = /^(127\.|\[::1\]|localhost:)/;
/** What the C library connects to as it looks a name up. */
const LOOKUP = new RegExp(`:(${[DNS_PORT, ...Object.values(RANKING_PORT)].join("|")})$`);
const CREDENTIALS_IN_URL = /(?<=\w:\/\/)[^/@\s]+@/g;

/** Logs the hosts that a run reaches and how its notable commands end. No operation waits for this. */
export class Recorder {
  private readonly hosts = new Set<string>();
  private readonly counts = { commands: 0, hosts: 0, "ports on loopback": 0 };
  private readonly denied = new Set<string>();
  private lastCommand = "";

  constructor(
    private readonly log: Log,
    private readonly tree: DomainTree,
  ) {}

  observe({ asks, status = 0 }: Observation): void {
    const observed = asks.map((ask) => ({ ...ask, topic: this.tree.layer(ask.layer)?.topics[ask.topic] }));
    for (const { topic, target } of observed) if (topic?.kind === "host") this.host(hostOf(fromBytes(target)));
    for (const kind of KINDS) {
      const ask = observed.find(({ topic }) => topic?.kind === "command" && topic.command === kind);
      if (!ask) continue;
      const text = commandText(targetText("exec", ask.target));
      if (kind !== "retry" || this.denied.delete(text)) this.command(kind, text, status);
      return;
    }
  }

  /** A command that was denied is recorded if it runs after all. */
  noteDenials(firings: Firing[]): void {
    for (const { op, denies, target } of firings) {
      if (op !== "exec" || !denies) continue;
      this.lastCommand = "";
      if (this.denied.size < MOST.commands) this.denied.add(commandText(targetText(op, target)));
    }
  }

  warnings(): string[] {
    const over = Object.entries(MOST).filter(([sort, most]) => this.counts[sort as keyof typeof MOST] > most);
    return over.map(([sort, most]) => `the log has only the first ${most} ${sort}`);
  }

  private admits(sort: keyof typeof MOST): boolean {
    return ++this.counts[sort] <= MOST[sort];
  }

  private host(host: string): void {
    if (this.hosts.has(host) || LOOKUP.test(host)) return;
    if (!this.admits(LOOPBACK.test(host) ? "ports on loopback" : "hosts")) return;
    this.hosts.add(host);
    this.log.write({ type: "host", host });
  }

  /** A command that ends as it did just before, with no other between, is not recorded again. */
  private command(kind: CommandKind, text: string, status: number): void {
    const command = shorten(text.replace(CREDENTIALS_IN_URL, ""), LONGEST_COMMAND);
    const key = `${status} ${command}`;
    if ((key === this.lastCommand && kind !== "commit") || !this.admits("commands")) return;
    this.lastCommand = key;
    this.log.write({ type: "command", kind, command, status });
  }
}
