/** actplane will not or cannot do what was asked. `remedy` is what to do instead. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly remedy?: string,
  ) {
    super(message);
  }
}

/** The status of `exec` when actplane itself fails, as for `env` and `timeout`. */
export const EXIT_FAILED = 125;
