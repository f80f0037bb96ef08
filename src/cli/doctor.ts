import { chownSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { release, tmpdir } from "node:os";
import { join } from "node:path";
import { version } from "../../package.json";
import { insideRun } from "../control/inside.ts";
import { sudoInvoker } from "../control/sudo.ts";
import type { EngineName } from "../engine/engine.ts";
import { ENGINE_NAMES } from "../launch/engines.ts";
import { SELF } from "../system/self.ts";
import { escapeLines, table } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";

const RULE = 'rule doctor: block write file "./denied"';
const TIMEOUT_MS = 120_000;

/** Launches a real run in a scratch folder. Returns what stood in the way, if anything. */
function tryEngine(engine: EngineName): string[] | undefined {
  const folder = mkdtempSync(join(tmpdir(), "actplane-doctor-"));
  try {
    const invoker = sudoInvoker();
    if (invoker) chownSync(folder, invoker.uid, invoker.gid);
    // The folder is its own project, and leaves no trace in the user's state or at a collector.
    const env = { ...process.env, XDG_STATE_HOME: folder, XDG_CONFIG_HOME: folder, OTEL_SDK_DISABLED: "true" };
    const launch = [...SELF, "exec", "--quiet", "--engine", engine, "--policy", "AGENTS.ap", "--"];
    writeFileSync(join(folder, "AGENTS.ap"), RULE, { mode: 0o644 });
    const { stderr } = Bun.spawnSync([...launch, "/bin/sh", "-c", "true >denied; true >allowed"], {
      cwd: folder,
      env,
      timeout: TIMEOUT_MS,
    });
    const said = stderr.toString().trim();
    if (existsSync(join(folder, "denied"))) return ["a write that a rule blocks went through"];
    if (existsSync(join(folder, "allowed")) && said.includes("(rule doctor")) return undefined;
    const cause =
      said.replace(/^actplane: (the \w+ engine cannot enforce here: )?/, "") || "the trial run did not finish";
    return cause
      .split("\n")
      .map((line) => line.trim())
      .filter((line) => !line.includes("`actplane doctor`"));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Fails if no engine can enforce. */
export function doctor(): number {
  if (insideRun())
    throw new Refusal(
      "this process is in a run, so an engine is enforcing",
      "Run `actplane doctor` outside it to try them all.",
    );
  const results = ENGINE_NAMES.map((engine) => ({ engine, obstacle: tryEngine(engine) }));
  const rows = results.flatMap(({ engine, obstacle }) => {
    const [cause, ...steps] = obstacle ?? [];
    if (!obstacle) return [[engine, "works", "a real write was denied, and its reason arrived"]];
    return [[engine, "unavailable", cause ?? ""], ...steps.map((step) => ["", "", step])];
  });
  const chosen = results.find(({ obstacle }) => !obstacle)?.engine;
  const verdict = chosen
    ? `\`actplane exec\` will use the ${chosen} engine.`
    : "No engine can enforce here, so `actplane exec` will refuse to start.";
  console.log(
    escapeLines(`actplane ${version} on Linux ${release()} (${process.arch})\n${table(rows, "  ")}\n${verdict}`),
  );
  return chosen ? 0 : 1;
}
