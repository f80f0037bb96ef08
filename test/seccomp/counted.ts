/** actplane, run from its source, with counting.ts loaded into the supervisor's thread. */

globalThis.Worker = class extends Worker {
  constructor(file, options) {
    super(file, { ...options, preload: `${import.meta.dir}/counting.ts` });
  }
};

await import("../../src/cli/main.ts");
