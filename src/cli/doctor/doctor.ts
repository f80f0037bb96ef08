import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { release, tmpdir } from "node:os";
import { join } from "node:path";
import { version } from "../../../package.json";
import { insideRun } from "../../control/inside.ts";
import { sudoInvoker } from "../../control/sudo.ts";
import type { EngineName } from "../../engine/engine.ts";
import { ENGINE_NAMES } from "../../launch/engines.ts";
import { SELF } from "../../system/self.ts";
import { escapeLines, table } from "../../text/display.ts";
import { Refusal } from "../../text/refusal.ts";
import { CHECKS, policyFor, ruleOf } from "./trial.ts";

const TIMEOUT_MS = 300_000;
const ALL_CHECKS = Object.keys(CHECKS);

/** Either the lines with which the launch was refused, or the checks that did not hold in the run. */
type TrialResult = { refusal: string[] } | { failed: string[] };

interface Diagnosis {
  engine: EngineName;
  /** A `limited` engine refuses some policies. A `faulty` one accepts a policy and then does not enforce it. */
  state: "works" | "limited" | "faulty" | "unavailable";
  lines: string[];
}

function linesOfRefusal(stderr: string): string[] {
  const cause = stderr.trim().replace(/^actplane: (the \w+ engine cannot enforce here: )?/, "");
  return (cause || "the trial run did not start")
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => !line.includes("`actplane doctor`"));
}

/** Launches a real run in a scratch folder. A check holds if its operation fails and its rule's reason arrives. */
function runTrial(engine: EngineName, checks: string[]): TrialResult {
  const folder = mkdtempSync(join(tmpdir(), "actplane-doctor-"));
  try {
    const invoker = sudoInvoker();
    if (invoker) chownSync(folder, invoker.uid, invoker.gid);
    writeFileSync(join(folder, "AGENTS.ap"), policyFor(checks), { mode: 0o644 });
    // The folder is its own project, and leaves no trace in the user's state or at a collector.
    const own = { XDG_STATE_HOME: folder, XDG_CONFIG_HOME: folder, OTEL_SDK_DISABLED: "true" };
    // A rule on host names is refused where a proxy would hide them.
    const env = { ...process.env, ...own, no_proxy: "*" };
    const launch = [...SELF, "exec", "--quiet", "--engine", engine, "--policy", "AGENTS.ap", "--"];
    const result = Bun.spawnSync([...launch, ...SELF, "__trial", ...checks], { cwd: folder, env, timeout: TIMEOUT_MS });
    const [printed, stderr] = [result.stdout.toString().split("\n"), result.stderr.toString()];
    if (!printed.includes("started")) return { refusal: linesOfRefusal(stderr) };
    return { failed: checks.filter((check) => !printed.includes(check) || !stderr.includes(`(rule ${ruleOf(check)}`)) };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

const titlesOf = (checks: string[]): string => checks.map((check) => CHECKS[check]?.title).join(", ");

function diagnose(engine: EngineName): Diagnosis {
  const whole = runTrial(engine, ALL_CHECKS);
  const last = "refusal" in whole ? runTrial(engine, ALL_CHECKS.slice(0, 1)) : whole;
  if ("refusal" in last) return { engine, state: "unavailable", lines: last.refusal };
  if (last.failed.length > 0) {
    return { engine, state: "faulty", lines: [`no denial, or no reason, for rules on ${titlesOf(last.failed)}`] };
  }
  if ("refusal" in whole) {
    return {
      engine,
      state: "limited",
      lines: ["rules on files hold, but other policies are refused:", ...whole.refusal],
    };
  }
  return { engine, state: "works", lines: [`real denials, with their reasons: ${titlesOf(ALL_CHECKS)}`] };
}

/** Takes the engines that `auto` can use, in the order in which it tries them. */
function conclude([first, second]: Diagnosis[]): string {
  if (!first) return "No engine can enforce here, so `actplane exec` will refuse to start.";
  const chosen = `\`actplane exec\` will use the ${first.engine} engine`;
  if (first.state === "works") return `${chosen}.`;
  if (first.state === "limited")
    return `${chosen}${second ? `, or ${second.engine} for a policy that it refuses` : ""}.`;
  return `${chosen}, which is faulty here.${second?.state === "works" ? ` Pass \`--engine ${second.engine}\`.` : ""}`;
}

/** Fails if no engine can enforce, or if `exec` would take one that does not. */
export function doctor(): number {
  if (insideRun())
    throw new Refusal(
      "this process is in a run, so an engine is enforcing",
      "Run `actplane doctor` outside it to try them all.",
    );
  const diagnoses = ENGINE_NAMES.map(diagnose);
  const rows = diagnoses.flatMap(({ engine, state, lines }) =>
    lines.map((line, index) => (index === 0 ? [engine, state, line] : ["", "", line])),
  );
  const usable = diagnoses.filter(({ state }) => state !== "unavailable");
  const heading = `actplane ${version} on Linux ${release()} (${process.arch})`;
  console.log(escapeLines(`${heading}\n${table(rows, "  ")}\n${conclude(usable)}`));
  return usable[0] && usable[0].state !== "faulty" ? 0 : 1;
}
