/** Drives the real agent CLIs against the mock model, with only loopback, a throwaway home and a made-up key. */
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import type { AgentName } from "../../src/agents/catalogue.ts";
import { temporaryFolder } from "../support/cleanup.ts";
import { IS_ROOT, mustRun, NOBODY } from "../support/process.ts";
import type { Turn } from "./mock-model.ts";

export interface Job {
  agent: AgentName;
  command: string[];
  cwd: string;
  env: Record<string, string>;
  files: Record<string, string>;
  script: Turn[];
  timeoutMs: number;
  uid?: number;
}

export interface Outcome {
  status: number;
  stdout: string;
  stderr: string;
  requests: string[];
}

const CLIS = join(import.meta.dir, "clis/node_modules");
/** Long enough for an emulated guest that shares its cores. */
export const AGENT_DEADLINE_MS = 600_000;
const BUN_ARCH = process.arch === "arm64" ? "aarch64" : "x64";
const KEY = "made-up-key";

/** What points each agent at the mock. Files are relative to the home folder. */
export const SETUPS: Record<AgentName, { env: Record<string, string>; files: Record<string, string> }> = {
  codex: {
    env: { MOCK_KEY: KEY },
    files: {
      ".codex/config.toml": `model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
[model_providers.mock]
name = "mock"
base_url = "{MODEL_URL}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
`,
    },
  },
  claude: {
    env: { ANTHROPIC_BASE_URL: "{MODEL_URL}", ANTHROPIC_API_KEY: KEY, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
    files: {},
  },
  gemini: {
    env: {
      GOOGLE_GEMINI_BASE_URL: "{MODEL_URL}",
      GEMINI_API_KEY: KEY,
      GEMINI_MODEL: "gemini-2.5-flash",
      GEMINI_CLI_TRUST_WORKSPACE: "true",
    },
    files: {
      ".gemini/settings.json": JSON.stringify({
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
      }),
    },
  },
  opencode: {
    env: { OPENCODE_DISABLE_MODELS_FETCH: "1", npm_config_offline: "true" },
    files: {
      ".config/opencode/opencode.json": JSON.stringify({
        $schema: "https://opencode.ai/config.json",
        model: "mock/mock",
        permission: "allow",
        agent: { title: { disable: true } },
        provider: {
          mock: {
            npm: "@ai-sdk/openai-compatible",
            options: { baseURL: "{MODEL_URL}/v1", apiKey: KEY },
            models: { mock: {} },
          },
        },
      }),
    },
  },
  copilot: {
    env: { COPILOT_OFFLINE: "true", COPILOT_PROVIDER_BASE_URL: "{MODEL_URL}/v1", COPILOT_MODEL: "mock" },
    files: {},
  },
  qwen: {
    env: { OPENAI_BASE_URL: "{MODEL_URL}/v1", OPENAI_API_KEY: KEY, OPENAI_MODEL: "mock" },
    files: {
      ".qwen/settings.json": JSON.stringify({ memory: { enableManagedAutoMemory: false } }),
    },
  },
  pi: {
    env: { PI_OFFLINE: "1" },
    files: {
      ".pi/agent/settings.json": JSON.stringify({ defaultProvider: "mock", defaultModel: "mock" }),
      ".pi/agent/models.json": JSON.stringify({
        providers: {
          mock: { baseUrl: "{MODEL_URL}/v1", api: "openai-completions", apiKey: KEY, models: [{ id: "mock" }] },
        },
      }),
    },
  },
};

/** With which each agent works on the prompt "go", and asks nobody. */
export const HEADLESS: Record<AgentName, string[]> = {
  codex: ["exec", "-s", "danger-full-access", "go"],
  claude: ["-p", "go", "--permission-mode", "acceptEdits", "--allowedTools", "Bash,Read,Edit,Write"],
  gemini: ["--yolo", "-p", "go"],
  opencode: ["run", "go"],
  copilot: ["--allow-all", "-p", "go"],
  qwen: ["--yolo", "-p", "go"],
  pi: ["-p", "go"],
};

export interface Drive {
  agent: AgentName;
  /** Any command that ends up starting the agent, which is on its PATH. */
  command: string[];
  cwd: string;
  home: string;
  script: Turn[];
  env?: Record<string, string>;
  /** Files in the home folder, over those of `SETUPS`. */
  files?: Record<string, string>;
  /** Drop root, if the suite has it. */
  ordinaryUser?: boolean;
}

// The CLIs are mounted where an ordinary user can reach them, wherever the checkout is.
const ISOLATE = `ip link set lo up; mount --bind "$1" "$2"; shift 2; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`;

export async function drive({ agent, command, cwd, home, script, env, files, ordinaryUser }: Drive): Promise<Outcome> {
  const node = Bun.which("node");
  if (!node || !existsSync(CLIS)) throw new Error("needs node, and `bun install --cwd test/agents/clis`");
  const modules = join(temporaryFolder(), "node_modules");
  mkdirSync(modules);
  // pi needs a newer Node.js than Debian has. It also runs on Bun, which Qwen Code's package brings.
  if (agent === "pi") symlinkSync(join(modules, `@oven/bun-linux-${BUN_ARCH}/bin/bun`), join(modules, "../node"));
  const setup = SETUPS[agent];
  const PATH = `${dirname(modules)}:${modules}/.bin:${env?.PATH ?? "/usr/bin:/bin"}:${dirname(node)}`;
  const job: Job = {
    agent,
    command,
    cwd,
    script,
    env: { HOME: home, PWD: cwd, ...setup.env, ...env, PATH },
    files: Object.fromEntries(Object.entries({ ...setup.files, ...files }).map(([at, text]) => [join(home, at), text])),
    timeoutMs: AGENT_DEADLINE_MS * 0.9,
    uid: ordinaryUser && IS_ROOT ? NOBODY : undefined,
  };
  const unshare = ["unshare", "--net", "--mount", ...(IS_ROOT ? [] : ["--map-current-user", "--keep-caps"])];
  const inside = [process.execPath, join(import.meta.dir, "isolated.ts")];
  const { stdout } = await mustRun([...unshare, "sh", "-ec", ISOLATE, "sh", CLIS, modules, ...inside], {
    env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" },
    stdin: JSON.stringify(job),
    deadlineMs: AGENT_DEADLINE_MS,
  });
  return JSON.parse(stdout);
}
