/** Every limit of the language and its tables. Exceeding one is an error, never a truncation. */
export const LIMITS = {
  policyBytes: 1 << 20,
  clauses: 4096,
  labels: 64,
  gates: 256,
  lineages: 256,
  /** Rules that test `approved`. */
  approvals: 256,
  /** Events in the `after` and `since` lists of a layer's gates. */
  gateEvents: 1024,
  /** Layers on one process, the launch's own included. */
  layers: 40,
  /** Each is a layer, and room is left for the other kinds. */
  folderPolicies: 32,
  pathBytes: 4096,
  regexBytes: 4096,
  nesting: 64,
  /** What one pattern's braces may expand to. */
  alternatives: 1024,
  /** What all the lists and braces of a layer may expand to. */
  patterns: 1 << 17,
  patternBytes: 4 << 20,
  /** Facts that a layer's automata can tell apart. */
  facts: 32768,
  /** Automata that one set of patterns may be split over. */
  shards: 64,
  tableBytes: 32 << 20,
} as const;
