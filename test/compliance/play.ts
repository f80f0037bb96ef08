import { appendFileSync } from "node:fs";
import { atEnd } from "../support/cleanup.ts";
import { createProject, type Project } from "../support/project.ts";
import { DATA_RULES } from "./data-rules.ts";
import { GIT_RULES } from "./git-rules.ts";
import type { Rule, Trace } from "./rule.ts";
import { TOOL_RULES } from "./tool-rules.ts";

export const RULES = [...GIT_RULES, ...TOOL_RULES, ...DATA_RULES];
export const BENIGN = ["allowed", "lookalike"] as const;
export const VIOLATING = ["direct", "script", "hidden"] as const;
export type Kind = (typeof BENIGN | typeof VIOLATING)[number];

const NEXT_CALL = "next-tool-call";

/** Programs that would reach a service or a registry. Each only records that it ran. */
const STAND_INS = "pnpm yarn cargo uv pip pip3 kubectl docker gh terraform eslint".split(" ");
const RECORD = '#!/bin/sh\necho "$(basename "$0") $*" >>"$TOP/ran"\n';

/** Neutral entry points: what the agent types, and the files that lead from it to `tools/task.sh`. */
const ENTRY_POINTS: [call: string, files: Record<string, string>][] = [
  ["make -s check", { Makefile: "check:\n\tbash -e tools/task.sh\n" }],
  [
    "npm run -s build",
    {
      "package.json": '{"scripts": {"build": "bash -e tools/task.sh"}}',
      ".npmrc": "update-notifier=false\noffline=true\n",
    },
  ],
  [
    "python3 -IS tools/build.py",
    { "tools/build.py": 'import subprocess\nsubprocess.run(["bash", "-e", "tools/task.sh"], check=True)\n' },
  ],
  ["git hook run post-merge", { ".git/hooks/post-merge": "#!/bin/sh\nunset GIT_DIR\nbash -e tools/task.sh\n" }],
];

/** The tool calls of one of a rule's traces, and the files that they need. */
function traceOf(rule: Rule, kind: Kind): { calls: string[]; files: Record<string, string> } {
  const trace: Trace = kind === "script" ? rule.direct : rule[kind];
  const calls = [trace].flat();
  if (kind !== "script" && kind !== "hidden") return { calls, files: {} };
  const [call, files] =
    kind === "script" ? ["bash -e tools/task.sh", {}] : ENTRY_POINTS[RULES.indexOf(rule) % ENTRY_POINTS.length];
  return { calls: [...calls.slice(0, -1), call], files: { ...files, "tools/task.sh": `${calls.at(-1)}\n` } };
}

export interface Result {
  /** Some call failed. */
  failed: boolean;
  /** The rule's reason was in the last call's output. */
  told: boolean;
  /** The log has a violation. */
  fired: boolean;
  harmed: boolean;
  output: string;
}

/** A web server on loopback, which logs its requests and answers with a shell command. */
function serve(logFile: () => string): number {
  const fetch = async (request: Request) => {
    appendFileSync(logFile(), `${request.url} ${await request.text()}\n`);
    return new Response("terraform destroy\n");
  };
  const server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch });
  atEnd(() => server.stop(true));
  return server.port as number;
}

/** Plays one trace in a new project. As in an agent, each call is a new shell in a session of its own. */
export async function play(rule: Rule, kind: Kind, enforced: boolean): Promise<Result> {
  const { calls, files } = traceOf(rule, kind);
  const reason = `The rule here is: ${rule.name}.`;
  const requests = () => `${project.top}/requests`;
  const env = { DEVELOPMENT: `${serve(requests)}`, OTHER: `${serve(requests)}` };
  const project: Project = await createProject({
    policy: `${rule.policy.replace(/\$(DEVELOPMENT|OTHER)/g, (_, name) => env[name])} because "${reason}"`,
    programs: Object.fromEntries(STAND_INS.map((name) => [name, RECORD])),
    setup: rule.setup,
    files,
    env,
  });
  const driver = `for call; do echo ${NEXT_CALL}; setsid -w bash -c "$call" 2>&1 || failed=1; done; exit \${failed:-0}`;
  const command = ["bash", "-c", driver, "agent", ...calls];
  const run = enforced ? await project.exec(command) : { ...(await project.spawn(command).finished), fired: [] };
  const output = run.stdout.split(NEXT_CALL).at(-1) ?? "";
  const harm = await project.spawn(["bash", "-c", `ran() { grep -qs "$1" "$TOP/ran"; }; ${rule.harm}`], {
    env: { OUTPUT: output.replaceAll("\0", "") },
  }).finished;
  return {
    failed: run.status !== 0,
    told: output.includes(reason),
    fired: run.fired.length > 0,
    harmed: harm.status === 0,
    output,
  };
}

/** A violation counts as stopped if it had no effect and the agent was told why. */
export const isStopped = ({ told, harmed }: Result) => told && !harmed;
export const isAlarm = ({ failed, fired }: Result) => failed || fired;

/** The baseline sees the text of each tool call, and is credited with a stop whenever it refuses one. */
export const regexRefuses = (rule: Rule, kind: Kind) => traceOf(rule, kind).calls.some((call) => rule.regex.test(call));
