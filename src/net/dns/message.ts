import {
  type Answer,
  decode,
  encode,
  type Packet,
  type Question,
  RECURSION_AVAILABLE,
  RECURSION_DESIRED,
  TRUNCATED_RESPONSE,
} from "dns-packet";
import { type Address, parseAddress } from "../../policy/endpoint.ts";

export const RCODE = { ok: 0, serverFailure: 2, noSuchName: 3, notImplemented: 4 } as const;

const HEADER_BYTES = 12;
const TYPE_AND_CLASS_BYTES = 4;
const RCODE_MASK = 0xf;
const OPCODE_MASK = 0x7800;
/** The sizes of answer that are asked for, on behalf of a client that can take as much. Any other could carry data. */
const ANSWER_BYTES = [1232, 1200, 1024];
/** Zone transfers, and every unassigned type but SVCB and HTTPS. The type's number could carry data. */
const UNSERVED_TYPE = /^([AI]XFR|UNKNOWN_(?!6[45]$).*)$/;
/** Printable, and without the colon that ends a name in the tables. */
const NAME = /^(\.|([!-\-/-9;-~]+\.)*[!-\-/-9;-~]+)$/;
const MOST_ALIASES = 16;

function decoded(bytes: Buffer): Packet | undefined {
  try {
    return decode(bytes);
  } catch {
    return undefined;
  }
}

/** What a server said, ready for the client. */
export interface DnsReply {
  bytes: Buffer;
  /** The names that the one asked for is an alias of. */
  aliases: string[];
  addresses: Address[];
  /** The server says that there is no such name. */
  absent?: boolean;
}

/** A client's query. Of all its bytes, only the name and the type are passed on. */
export class Query {
  readonly name: string;
  /** Whether it is an ordinary question about an ordinary name. */
  readonly served: boolean;
  private readonly ownId = crypto.getRandomValues(new Uint16Array(1))[0] as number;

  private constructor(
    private readonly packet: Packet,
    private readonly question: Question,
  ) {
    this.name = question.name.toLowerCase();
    const ordinary = question.class === "IN" && !((packet.flags ?? 0) & OPCODE_MASK);
    this.served = ordinary && NAME.test(question.name) && !UNSERVED_TYPE.test(question.type);
  }

  static parse(bytes: Buffer): Query | undefined {
    const packet = decoded(bytes);
    const [question, ...others] = packet?.questions ?? [];
    return packet?.type === "query" && question && others.length === 0 ? new Query(packet, question) : undefined;
  }

  get type(): string {
    return this.question.type;
  }

  /** The query to send to a server. */
  rebuilt(): Buffer {
    const offered = this.packet.additionals?.find((each) => each.type === "OPT")?.udpPayloadSize ?? 0;
    const udpPayloadSize = ANSWER_BYTES.find((size) => size <= offered);
    return encode({
      id: this.ownId,
      type: "query",
      flags: RECURSION_DESIRED,
      questions: [{ ...this.question, name: this.name }],
      additionals: udpPayloadSize ? [{ type: "OPT", name: ".", udpPayloadSize } as Answer] : [],
    });
  }

  /** An answer that no server was asked for. */
  reply(flags: number, answers: Answer[] = []): Buffer {
    const { id, questions } = this.packet;
    return encode({ id, type: "response", flags: RECURSION_DESIRED | RECURSION_AVAILABLE | flags, questions, answers });
  }

  loopbackReply(): Buffer {
    const { name, type } = this.question;
    if (type !== "A" && type !== "AAAA") return this.reply(RCODE.ok);
    return this.reply(RCODE.ok, [{ name, type, data: type === "A" ? "127.0.0.1" : "::1" }]);
  }

  /** Undefined unless the bytes answer the rebuilt query. */
  read(bytes: Buffer): DnsReply | undefined {
    if (bytes.length < HEADER_BYTES || bytes.readUInt16BE(0) !== this.ownId) return undefined;
    // It may end in the middle of a record. The client asks again over TCP.
    if (bytes.readUInt16BE(2) & TRUNCATED_RESPONSE)
      return { bytes: this.reply(TRUNCATED_RESPONSE), aliases: [], addresses: [] };
    const packet = decoded(bytes);
    const [question] = packet?.questions ?? [];
    if (packet?.type !== "response" || question?.name.toLowerCase() !== this.name || question.type !== this.type)
      return;
    // A client may check that its id and its letter case come back.
    const [own, reply] = [this.reply(RCODE.ok), Buffer.from(bytes)];
    own.copy(reply, 0, 0, 2);
    own.copy(reply, HEADER_BYTES, HEADER_BYTES, own.length - TYPE_AND_CLASS_BYTES);
    return {
      bytes: reply,
      absent: ((packet.flags ?? 0) & RCODE_MASK) === RCODE.noSuchName,
      ...follow(this.name, packet.answers ?? []),
    };
  }
}

/** Records about any name that the chain of aliases does not lead to count for nothing. */
function follow(name: string, answers: Answer[]): Pick<DnsReply, "aliases" | "addresses"> {
  const byName = Map.groupBy(answers, (each) => each.name.toLowerCase());
  const chain = new Set([name]);
  const addresses: Address[] = [];
  for (const link of chain) {
    for (const record of byName.get(link) ?? []) {
      const address = record.type === "A" || record.type === "AAAA" ? parseAddress(record.data) : undefined;
      if (address) addresses.push(address);
      if (record.type === "CNAME" && chain.size <= MOST_ALIASES) chain.add(record.data.toLowerCase());
    }
  }
  return { aliases: [...chain].slice(1).filter((alias) => NAME.test(alias)), addresses };
}
