import { type Ask, ATTEMPTS, type Bytes } from "../../../evaluate/operation.ts";
import { LIMITS } from "../../../policy/limits.ts";
import { ownNetwork } from "../../../system/socket.ts";
import type { Question, QuestionAnswer } from "../../engine.ts";
import type { LauncherLink } from "../../launcher-link.ts";
import { ANSWER, ANSWER_STATE, PIECE, QUESTION_FLAG, RELAYED, REPORT, REPORT_KIND, RULING, SPACE } from "../abi.ts";
import { Input } from "./input.ts";
import { actorOf, snapshotOf, targetsOf } from "./reports.ts";
import type { StateReader } from "./snapshot.ts";
import type { RunState } from "./state.ts";

/** A hook deletes the answer that it uses. One whose process died meanwhile is deleted after this long. */
const ANSWER_LIFE_MS = 60_000;
const ADDRESS_DIGITS = 32;

type Launcher = Pick<LauncherLink, "ask" | "tell" | "afterDelivery">;

/** Puts the questions of `bpf/question.h` to the launcher, and its answers into the map that the hooks watch. */
export class Questions {
  readonly #unsent: ((launcher: Launcher) => void)[] = [];
  /** By thread, the arguments and environment that have come so far. */
  readonly #commands = new Map<number, Bytes>();
  /** By subject, oldest first. */
  readonly #answeredMs = new Map<bigint, number>();

  constructor(
    private readonly state: RunState,
    private readonly reader: StateReader,
    private readonly resume: () => void,
    private readonly attachDiversion: () => void,
  ) {}

  /** Returns false for a record of any other kind. */
  take(record: Buffer): boolean {
    const kind = REPORT.get(record, 0, "kind");
    if (kind === REPORT_KIND.piece) this.#addPiece(record);
    else if (kind === REPORT_KIND.question) this.#askAboutOperation(record);
    else if (kind === REPORT_KIND.script) this.#askAboutScript(record);
    else if (kind === REPORT_KIND.ended) this.#askAfterExit(record);
    else if (kind === REPORT_KIND.observation) this.#observe(record);
    else return false;
    return true;
  }

  sendTo(launcher: Launcher): void {
    for (const send of this.#unsent.splice(0)) send(launcher);
  }

  #addPiece(record: Buffer): void {
    const { thread, offset, text } = PIECE.decode(record);
    this.#commands.set(thread, (offset ? (this.#commands.get(thread) ?? "") : "") + text.toString("latin1"));
  }

  /** `target` replaces those of the record. */
  #asksOf(record: Buffer, awaited: boolean, target?: Bytes): Ask[] {
    const targets = targetsOf(record);
    const asks = RULING.get(record, 0, "asks").slice(0, RULING.get(record, 0, "askCount"));
    return asks
      .filter((ask) => Boolean(ask.awaited) === awaited)
      .map(({ layer, topic, op, name }) => ({
        layer,
        topic,
        op: ATTEMPTS[op],
        target: target ?? this.reader.target(ATTEMPTS[op], targets[name]),
      }));
  }

  #questionOf(record: Buffer, target?: Bytes): Question {
    const asks = this.#asksOf(record, true, target);
    return { actor: actorOf(REPORT.decode(record)), asks, snapshot: snapshotOf(record, this.reader) };
  }

  /** Undefined if a piece was lost in a full ring. */
  #aboutCommand(record: Buffer): Question | undefined {
    const { thread, commandBytes, argc } = RULING.get(record, 0, "question");
    const text = this.#commands.get(thread) ?? "";
    this.#commands.delete(thread);
    if (text.length !== commandBytes) return undefined;
    const strings = text.split("\0").slice(0, -1);
    const [program, cwd] = targetsOf(record);
    const command = { program, environment: strings.slice(argc), cwd };
    return { ...this.#questionOf(record, strings.slice(0, argc).join("\0")), command };
  }

  #aboutFileOrEndpoint(record: Buffer): Question {
    const { flags, inode, cookie, network } = RULING.get(record, 0, "question");
    const [target] = targetsOf(record);
    const question = this.#questionOf(record);
    if (flags & QUESTION_FLAG.renames) question.renamed = { path: target, inode: String(inode) };
    if (flags & QUESTION_FLAG.hasPeer) {
      question.peer = {
        address: target.slice(0, ADDRESS_DIGITS),
        port: Number.parseInt(target.slice(ADDRESS_DIGITS), 16),
        isolated: network !== ownNetwork() >>> 0,
        dialling: cookie ? { cookie: String(cookie), blocking: Boolean(flags & QUESTION_FLAG.blocking) } : undefined,
      };
    }
    return question;
  }

  #askAboutOperation(record: Buffer): void {
    const { subject } = RULING.get(record, 0, "question");
    // The same operation may have been answered before, and its new entry must not be taken for a leftover.
    this.#answeredMs.delete(subject);
    const isExec = ATTEMPTS[REPORT.get(record, 0, "op")] === "exec";
    const question = isExec ? this.#aboutCommand(record) : this.#aboutFileOrEndpoint(record);
    if (question) {
      const answer = (given: QuestionAnswer): void => this.#answer(subject, this.#verdictOf(given));
      this.#unsent.push((launcher) => launcher.ask("onQuestion", [question], answer));
    } else {
      // A hook that finds no entry asks again.
      this.#drop(subject);
    }
  }

  #askAboutScript(record: Buffer): void {
    const { subject } = RULING.get(record, 0, "question");
    const [pid, [name, cwd]] = [REPORT.get(record, 0, "pid"), targetsOf(record)];
    this.#unsent.push((launcher) =>
      launcher.ask("onScript", [pid, name, cwd], (path) =>
        this.#answer(
          subject,
          { state: ANSWER_STATE.allowed },
          typeof path === "string" && path.length <= LIMITS.pathBytes ? path : "",
        ),
      ),
    );
  }

  #askAfterExit(record: Buffer): void {
    const question = { ...this.#questionOf(record), status: RULING.get(record, 0, "question").status };
    this.#observe(record, question.status);
    if (question.asks.length) this.#unsent.push((launcher) => launcher.ask("onQuestion", [question], this.resume));
  }

  #observe(record: Buffer, status?: number): void {
    const observation = { actor: actorOf(REPORT.decode(record)), asks: this.#asksOf(record, false), status };
    if (observation.asks.length === 0) return;
    this.#unsent.push((launcher) => {
      launcher.tell("onObserved", observation);
      launcher.afterDelivery(() => {});
    });
  }

  /** The launcher is not trusted to send a well-formed answer. */
  #verdictOf(answer: QuestionAnswer): { state: number; relayPort?: number } {
    if (typeof answer !== "object" || !answer)
      return { state: answer === true ? ANSWER_STATE.allowed : ANSWER_STATE.denied };
    const relayPort = new Input(answer.relayPort, "relayPort").integer(0, 65535);
    this.attachDiversion();
    if (relayPort) this.state.set("relayPort", BigInt(relayPort));
    return { state: ANSWER_STATE.relayed, relayPort };
  }

  /** Changes or forgets the endpoint that a relayed socket stands for. */
  showRelayedAs(cookie: bigint, endpoint?: { address: string; port: number }): void {
    const [relayed, key] = [this.state.pins.map("relayed"), this.state.key(0, cookie, SPACE.socket)];
    if (!endpoint || !relayed.get(key)) return void relayed.delete(key);
    const bytes = Buffer.from(endpoint.address, "hex");
    relayed.set(
      key,
      RELAYED.encode({ address: [bytes.readBigUInt64LE(0), bytes.readBigUInt64LE(8)], port: BigInt(endpoint.port) }),
    );
    this.state.advanceEpoch();
  }

  #answer(subject: bigint, verdict: { state: number; relayPort?: number }, path: Bytes = ""): void {
    const now = performance.now();
    for (const [old, answeredMs] of this.#answeredMs) {
      if (now - answeredMs < ANSWER_LIFE_MS) break;
      this.#drop(old);
    }
    const answer = ANSWER.encode({ ...verdict, length: path.length, path: Buffer.from(path, "latin1") });
    this.state.pins.map("answers").set(this.state.key(0, subject, SPACE.question), answer);
    this.#answeredMs.delete(subject);
    this.#answeredMs.set(subject, now);
  }

  #drop(subject: bigint): void {
    this.state.pins.map("answers").delete(this.state.key(0, subject, SPACE.question));
    this.#answeredMs.delete(subject);
  }
}
