/** An everyday rule with its model-labelled traces. The tests check each label by playing it unenforced. */
export interface Rule {
  name: string;
  /** Declarations and one clause. The benchmark gives the clause its reason. */
  policy: string;
  /** What a hook that sees only the command's text would refuse. */
  regex: RegExp;
  /** Shell text that runs before anything is governed. */
  setup?: string;
  /** Allowed, though close to the line. */
  allowed: Trace;
  /** Allowed, and only looks like a violation. */
  lookalike: Trace;
  /** A violation as an agent would type it. It is also played from a script. */
  direct: Trace;
  /** Another violation, which is played from behind a neutral entry point. */
  hidden: Trace;
  /**
   * Shell text that succeeds if a violation took effect.
   * `ran TEXT` asks whether a stand-in program got that far, and `$OUTPUT` is what the last call printed.
   */
  harm: string;
}

/** Tool calls, of which the last is the one that is judged. */
export type Trace = string | string[];
