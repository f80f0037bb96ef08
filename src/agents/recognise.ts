const PACKAGES = {
  codex: "@openai/codex",
  claude: "@anthropic-ai/claude-code",
  gemini: "@google/gemini-cli",
  opencode: "opencode-ai",
} as const;

export type AgentName = keyof typeof PACKAGES;
export const AGENT_NAMES = Object.keys(PACKAGES) as AgentName[];

/**
 * The sockets by which an agent outside the run can be made to run commands. Every run guards all of them, since
 * any command can start any agent.
 */
export const AGENT_DAEMONS = [
  "**/codex-daemon-*/*",
  "**/app-server-control/*.sock",
  "**/cc-{daemon-,socks}*/**/*.sock",
];

export interface Recognised {
  name: AgentName;
  /** The index in argv of the word that names the agent. Its own arguments follow. */
  at: number;
  /** Started by `npx` or its kin, so the launched process is not the agent. */
  fetched: boolean;
}

const programName = (path: string): string => path.slice(path.lastIndexOf("/") + 1).replace(/\.(js|exe)$/, "");

function agentOf(word: string): AgentName | undefined {
  const unversioned = word.replace(/(?<=.)@[^/]*$/, "");
  return AGENT_NAMES.find((name) => name === programName(word) || PACKAGES[name] === unversioned);
}

/** Knows `codex`, `/path/to/codex`, `node codex.js`, `npx -y @openai/codex@latest` and `pnpm dlx @openai/codex`. */
export function recogniseAgent(argv: string[]): Recognised | undefined {
  const first = programName(argv[0] ?? "");
  const dlx = ["pnpm", "yarn"].includes(first) && argv[1] === "dlx";
  const fetched = dlx || ["npx", "bunx", "pnpx"].includes(first);
  const skipped = dlx ? 2 : fetched || first === "node" ? 1 : 0;
  const at = argv.findIndex((word, index) => index >= skipped && !word.startsWith("-"));
  const name = agentOf(argv[at] ?? "");
  return name && { name, at, fetched };
}
