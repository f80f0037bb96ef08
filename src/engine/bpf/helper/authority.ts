import { LIMITS } from "../../../policy/limits.ts";
import { runProgram } from "../../../system/bpf.ts";
import { RingWriter } from "../../../system/bpf-ring.ts";
import type { ValueOf } from "../../../system/struct.ts";
import { DOMAIN_DEPTH, REJECTION, SLOT, SUBMISSION } from "../authority-abi.ts";
import { locked } from "./pins.ts";
import type { RunState } from "./state.ts";

export type Submission = Partial<ValueOf<typeof SUBMISSION>>;
type Cause = Exclude<keyof typeof REJECTION, "none">;

const CAUSES: Record<Cause, string> = {
  malformed: "the submission is malformed",
  noRequest: "no process of the run has asked for it, or its request is used up",
  otherRun: "the domain belongs to another run",
  parent: "a domain cannot change one above it",
  otherDomain: "a domain can change only itself",
  inheritedLabel: "a layer cannot give or take a label that it inherited",
  foreignLabel: "a layer can test only the labels of the layers above it",
  inheritedLayer: "a domain can retire only a layer that it added itself",
  tables: "the tables are malformed",
  duplicate: "the run already has such a layer or domain",
  tooMany: `a process can be under at most ${LIMITS.layers} layers, and domains nest at most ${DOMAIN_DEPTH} deep`,
  full: "the kernel engine has no room for another layer",
};

export class Rejected extends Error {
  constructor(override readonly cause: Cause) {
    super(`the kernel rejected the change: ${CAUSES[cause]}`);
  }
}

/** The only way in which layers and domains come to be: past the checker in `bpf/authority.h`. */
export class Authority {
  readonly #ring: RingWriter;
  readonly #program: number;

  constructor(private readonly state: RunState) {
    this.#ring = new RingWriter(state.pins.map("submissions"));
    this.#program = state.pins.program("judge_submissions");
  }

  /** When this returns, the change is in force. When it throws `Rejected`, nothing has changed. */
  submit(submission: Submission): void {
    this.submitRecord(SUBMISSION.encode({ run: this.state.id, count: submission.layers?.length, ...submission }));
  }

  submitRecord(record: Uint8Array): void {
    const verdict = locked(() => {
      this.#ring.put(record);
      return runProgram(this.#program, SLOT.encode({ index: this.state.slot }));
    });
    if (verdict === REJECTION.none) return;
    const cause = (Object.keys(CAUSES) as Cause[]).find((name) => REJECTION[name] === verdict);
    throw new Rejected(cause ?? "malformed");
  }
}
