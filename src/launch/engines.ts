import { type Engine, type EngineName, EngineUnavailable } from "../engine/engine.ts";

export type EngineChoice = EngineName | "auto";

/** In order of preference. Only the one that is used gets loaded. */
const OPENERS: Record<EngineName, () => Promise<Engine>> = {
  bpf: async () => (await import("../engine/bpf/engine.ts")).openBpfEngine(),
  seccomp: async () => (await import("../engine/seccomp/engine.ts")).openSeccompEngine(),
};

export const ENGINE_NAMES = Object.keys(OPENERS) as EngineName[];

export const candidatesFor = (choice: EngineChoice): EngineName[] => (choice === "auto" ? ENGINE_NAMES : [choice]);

export const openEngine = (name: EngineName): Promise<Engine> => OPENERS[name]();

/** The first engine that is not plainly unable to enforce, as far as can be told before anything is loaded. */
export async function likelyEngine(choice: EngineChoice): Promise<EngineName> {
  if (choice !== "auto") return choice;
  const { requireKernel, requirePrivilege } = await import("../engine/bpf/availability.ts");
  return Promise.try(() => [requireKernel(), requirePrivilege()]).then(
    () => "bpf",
    () => "seccomp",
  );
}

/** The refusal to launch when each of these engines had its reason not to enforce. */
export function noEngine(failures: [EngineName, EngineUnavailable][]): EngineUnavailable {
  const lines = failures.map(([name, { message }]) => `the ${name} engine cannot enforce here: ${message}`);
  const remedies = failures.flatMap(([, { remedy }]) => remedy ?? []);
  return new EngineUnavailable(lines.join("\n  "), remedies.join("\n  ") || "`actplane doctor` shows what works.");
}

/** One line for the person, if `auto` has had to pass over a bpf engine that was set up. */
export async function fallbackWarning(failures: [EngineName, EngineUnavailable][]): Promise<string | undefined> {
  const [, failure] = failures.find(([name]) => name === "bpf") ?? [];
  if (!failure || !(await import("../engine/bpf/availability.ts")).failedThoughSetUp(failure)) return undefined;
  const remedy = failure.remedy ?? "`actplane doctor` says more.";
  return `the bpf engine is set up but failed, so this run uses seccomp: ${failure.message}. ${remedy}`;
}
