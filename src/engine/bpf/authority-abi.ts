/** What the helper hands to the programs of `bpf/authority.h`, and what they answer. */
import { MARK } from "../../compile/layout.ts";
import { LIMITS } from "../../policy/limits.ts";
import { array, struct, u32, u64 } from "../../system/struct.ts";

/** The arena is allotted in pages of so many words. */
export const PAGE_WORDS = 1024;
/** A request lapses once its run has made so many more. */
export const OPEN_REQUESTS = 1024;
/** How deep child domains nest. */
export const DOMAIN_DEPTH = 32;
/** The request by which a helper proves that the hooks fire. Its argument is the run's slot. */
export const REQUEST_PROVE = 3;

/** In `requests`, by `{run, id: request % OPEN_REQUESTS}`: the domain from which a request really came. */
const REQUEST_RECORD = struct("request_record", { cgroup: u64, id: u32 });

export const SUBMIT = { launch: 1, child: 2, add: 3, retire: 4, replace: 5, impose: 6 } as const;

const PLACEMENT = struct("placement", { id: u32, base: u32, words: u32 });

export const SUBMISSION = struct("submission", {
  kind: u32,
  /** The run's id. */
  run: u32,
  request: u32,
  count: u32,
  /** The cgroup of the domain to change, or of the new domain's parent. */
  target: u64,
  /** The cgroup of the new domain. */
  cgroup: u64,
  layers: array(PLACEMENT, LIMITS.layers),
});

export const REJECTION = {
  none: 0,
  malformed: 1,
  noRequest: 2,
  otherRun: 3,
  parent: 4,
  otherDomain: 5,
  inheritedLabel: 6,
  foreignLabel: 7,
  inheritedLayer: 8,
  tables: 9,
  duplicate: 10,
  tooMany: 11,
  full: 12,
} as const;

/** The argument of `start_run` and `judge_submissions`. */
export const SLOT = struct("slot", { index: u32 });

/**
 * The argument of `locate`, which fills in the mount of an open file, its `id` and `space` in keys
 * and its index in a run's flags, or the process of a pidfd as keys have it.
 */
export const LOCATION = struct("location", { fd: u32, tgid: u32, mount: u64, id: u64, space: u64, filter: u32 });

export const AMEND = { approveOnce: 1, approveFor: 2, dropGate: 3, dropApproval: 4 } as const;

/** The argument of `amend_layer`. */
export const AMENDMENT = struct("amendment", { run: u32, layer: u32, kind: u32, slot: u32, durationNs: u64 });

/** The argument of `erase_bits`: what every holder loses in one layer. */
export const ERASURE = struct("erasure", { run: u32, layer: u32, labels: u64, marks: array(u32, MARK.size) });

export const STRUCTS = [REQUEST_RECORD, PLACEMENT, SUBMISSION, SLOT, LOCATION, AMENDMENT, ERASURE];
export const CONSTANTS = { PAGE_WORDS, OPEN_REQUESTS, DOMAIN_DEPTH, REQUEST_PROVE, SUBMIT, REJECTION, AMEND };
