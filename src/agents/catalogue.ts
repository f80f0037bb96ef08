// Everything that actplane knows about each agent, as data. The packs take their lists of hosts and folders from here,
// so this file imports nothing. How an agent is given its hooks is in attach/.

export interface Profile {
  title: string;
  /** Its npm packages. */
  packages: string[];
  /** Patterns for the file that its command runs, where that file does not have the command's name. */
  programs: string[];
  /** Patterns for the program that does its work, if its command is a script that starts that program as a child. */
  workers: string[];
  /** A variable that makes the script do the work itself. */
  withoutWorker?: string;
  /** The files and folders that it cannot work without writing. */
  state: string[];
  /** Patterns for the files, its user's and a project's, that give it programs to run: hooks, plugins, MCP servers. */
  settings: string[];
  /** Variables that move its state, each with the start of the paths that it replaces. */
  movedBy?: Record<string, string>;
  /** Where its model is. It needs any one of these. */
  hosts: string[];
  /** Where it renews its login. */
  loginHosts?: string[];
  /** A variable whose URL replaces all of those. */
  urlVariable?: string;
  /** Sockets by which one that runs outside the run can be made to run commands. */
  daemons?: string[];
  /** Options whose value is the folder that it works in. */
  folderOptions?: string[];
  /** A first argument that is a path names that folder too. */
  takesFolder?: boolean;
  /** First arguments that start no conversation, and that would not take the options which carry the hooks. */
  utilities?: string[];
  /** Arguments that make its tools run in some other process tree, where no rule would bind them. */
  elsewhere?: string[];
  /** Its tools that have a process outside the run execute code. */
  outsideTools?: string[];
  /** Options that switch its hooks off. */
  hookless?: string[];
  /** Variables that do. */
  hooklessVariables?: string[];
  /** A setting that does, and the files that can hold it: one in its first state folder, and those of a project. */
  hooklessSetting?: { text: RegExp; inState: string; inProject: string[] };
  /** Under an editor it calls no hook around its tools. */
  noToolHooksUnderEditor?: boolean;
  /** Its hooks have to be written into its state folder. */
  hooksInState?: boolean;
  /** What its own sandbox creates in the project around each command, unless an argument matches `unless`. */
  sandbox?: { creates: string[]; unless: RegExp };
  /** Arguments with which it answers a prompt from stdin on stdout, and changes nothing. */
  oneShot: string[];
}

const words = (list: string): string[] => list.split(" ");

const DISABLE_ALL_HOOKS = /"disableAllHooks"\s*:\s*true/;

const codex: Profile = {
  title: "Codex",
  packages: ["@openai/codex"],
  programs: ["**/@openai/codex/bin/codex.js", "codex-{x86_64,aarch64}-unknown-linux-{musl,gnu}"],
  workers: ["**/vendor/*/{bin,codex}/codex"],
  state: ["~/.codex"],
  settings: ["{~,.}/.codex/{config.toml,hooks.json}", "~/.codex/rules/*"],
  movedBy: { CODEX_HOME: "~/.codex" },
  hosts: ["chatgpt.com", "api.openai.com"],
  loginHosts: ["auth.openai.com"],
  daemons: ["**/codex-daemon-*/*", "**/app-server-control/*.sock"],
  folderOptions: ["-C", "--cd"],
  elsewhere: ["--remote", "--cloud", "cloud"],
  hooklessSetting: {
    text: /--disable[ =](codex_)?hooks\b|(^\s*|features\.)(codex_)?hooks\s*=\s*false/m,
    inState: "config.toml",
    inProject: [".codex/config.toml"],
  },
  sandbox: {
    creates: ["./.agents", "./.aws", "./.codex"],
    unless: /(^|=)"?(danger-full-access|read-only)"?$|^--(yolo|dangerously-bypass-approvals-and-sandbox)$/,
  },
  oneShot: words("exec --sandbox read-only --skip-git-repo-check --ephemeral -"),
};

const claude: Profile = {
  title: "Claude Code",
  packages: ["@anthropic-ai/claude-code"],
  programs: ["claude.exe"],
  // Its `grep` and `find` are its own binary too, so a pattern for that binary would give them HARNESS.
  workers: [],
  state: ["~/.claude", "~/.claude.json*", "/tmp/claude-*"],
  settings: ["{~,.}/.claude/{settings.json,settings.local.json,hooks/*}", "~/.claude.json", "./.mcp.json"],
  movedBy: { CLAUDE_CONFIG_DIR: "~/.claude", CLAUDE_CODE_TMPDIR: "/tmp" },
  hosts: ["api.anthropic.com"],
  loginHosts: ["platform.claude.com"],
  urlVariable: "ANTHROPIC_BASE_URL",
  daemons: ["**/cc-{daemon-,socks}*/**/*.sock"],
  utilities: [
    ...words("accept-program agents attach auth auto-mode daemon doctor gateway import install kill logs mcp plugin"),
    ...words("plugins purge respawn rm setup-token stop update upgrade"),
  ],
  elsewhere: words("--bg --background --cloud --remote --desktop --environment"),
  outsideTools: ["mcp__ide__executeCode"],
  hookless: ["--bare", "--safe-mode"],
  hooklessVariables: ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"],
  hooklessSetting: {
    text: DISABLE_ALL_HOOKS,
    inState: "settings.json",
    inProject: [".claude/settings.json", ".claude/settings.local.json"],
  },
  oneShot: ["--print", "--no-session-persistence", "--strict-mcp-config", "--tools", ""],
};

const gemini: Profile = {
  title: "Gemini CLI",
  packages: ["@google/gemini-cli"],
  programs: ["**/@google/gemini-cli/{bundle/gemini,dist/index}.js"],
  workers: ["gemini", "gemini.js"],
  withoutWorker: "GEMINI_CLI_NO_RELAUNCH",
  state: ["~/.gemini"],
  settings: ["{~,.}/.gemini/settings.json", "~/.gemini/extensions/*/*"],
  movedBy: { GEMINI_CLI_HOME: "~" },
  hosts: ["generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"],
  loginHosts: ["oauth2.googleapis.com"],
  urlVariable: "GOOGLE_GEMINI_BASE_URL",
  hooklessSetting: {
    text: /"hooksConfig"\s*:\s*\{[^}]*"enabled"\s*:\s*false/,
    inState: "settings.json",
    inProject: [".gemini/settings.json"],
  },
  hooksInState: true,
  noToolHooksUnderEditor: true,
  oneShot: ["--prompt", ""],
};

const opencode: Profile = {
  title: "opencode",
  packages: ["opencode-ai"],
  programs: ["opencode.exe"],
  workers: ["**/opencode-linux-*/bin/opencode"],
  state: ["~/.local/share/opencode", "~/.local/state/opencode", "~/.cache/opencode", "~/.config/opencode"],
  settings: ["{~/.config/opencode,./.opencode}/{opencode.json*,plugin*/*,tool*/*}", "./opencode.json{,c}"],
  hosts: ["opencode.ai", "api.anthropic.com", "api.openai.com", "openrouter.ai"],
  folderOptions: ["--dir"],
  takesFolder: true,
  elsewhere: ["attach", "--attach"],
  hookless: ["--pure"],
  hooklessVariables: ["OPENCODE_PURE"],
  oneShot: words("run --agent plan"),
};

const copilot: Profile = {
  title: "Copilot CLI",
  packages: ["@github/copilot"],
  programs: ["**/@github/copilot/npm-loader.js"],
  workers: ["**/@github/copilot-linux*/copilot"],
  state: ["~/.copilot", "~/.cache/copilot"],
  settings: ["~/.copilot/{config.json,settings.json,mcp-config.json,hooks/*}"],
  movedBy: { COPILOT_HOME: "~/.copilot" },
  hosts: ["api", "api.individual", "api.business", "api.enterprise"].map((name) => `${name}.githubcopilot.com`),
  loginHosts: ["api.github.com"],
  urlVariable: "COPILOT_PROVIDER_BASE_URL",
  folderOptions: ["-C"],
  utilities: [
    ...words("completion config help instruction login lsp mcp memories plugin sandbox sessions skill update version"),
    // Those of AWS Copilot, which is another program of the same name.
    ...words("app deploy docs env init job pipeline run secret storage svc task"),
  ],
  elsewhere: ["--connect"],
  hooklessSetting: { text: DISABLE_ALL_HOOKS, inState: "settings.json", inProject: [".github/copilot/settings.json"] },
  oneShot: words("--silent --no-ask-user --deny-tool=shell --deny-tool=write"),
};

const qwen: Profile = {
  title: "Qwen Code",
  packages: ["@qwen-code/qwen-code"],
  programs: ["**/@qwen-code/qwen-code/{cli-entry,cli}.js"],
  workers: ["**/@qwen-code/qwen-code/cli.js"],
  withoutWorker: "QWEN_CODE_NO_RELAUNCH",
  state: ["~/.qwen"],
  settings: ["{~,.}/.qwen/settings.json"],
  movedBy: { QWEN_HOME: "~/.qwen" },
  hosts: ["dashscope", "dashscope-intl", "dashscope-us", "coding.dashscope", "coding-intl.dashscope"].map(
    (name) => `${name}.aliyuncs.com`,
  ),
  urlVariable: "OPENAI_BASE_URL",
  elsewhere: ["attach"],
  hooklessSetting: { text: DISABLE_ALL_HOOKS, inState: "settings.json", inProject: [".qwen/settings.json"] },
  hookless: ["--bare", "--safe-mode"],
  oneShot: words("--approval-mode plan"),
};

const pi: Profile = {
  title: "pi",
  packages: ["@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent"],
  programs: ["**/pi-coding-agent/dist/{,bundle/}cli.js"],
  workers: [],
  state: ["~/.pi/agent"],
  settings: ["{~/.pi/agent,./.pi}/{settings.json,mcp.json,extensions/*}"],
  movedBy: { PI_CODING_AGENT_DIR: "~/.pi/agent" },
  hosts: ["api.anthropic.com", "api.openai.com", "chatgpt.com", "generativelanguage.googleapis.com", "openrouter.ai"],
  utilities: words("auth config install list mcp remove uninstall update"),
  oneShot: words("--print --no-session --no-tools"),
};

/** By the name of the agent's command. */
export const PROFILES = { codex, claude, gemini, opencode, copilot, qwen, pi };

export type AgentName = keyof typeof PROFILES;
export const AGENT_NAMES = Object.keys(PROFILES) as AgentName[];

const ofAll = (list: (profile: Profile) => string[]): string[] => [...new Set(Object.values(PROFILES).flatMap(list))];

/** Every run guards all of these, since any command can start any agent. */
export const AGENT_DAEMONS = ofAll(({ daemons = [] }) => daemons);

/** Settings that their agent writes in place. The file tools of these agents save by renaming, and so can be told apart. */
export const SAVED_IN_PLACE = /\/\.(claude\.json|(gemini|qwen)\/settings\.json)$/;

/** Claude Code registers itself as a handler of links, and updates itself, as it starts. */
export const UNASKED_WRITES =
  /\/\.(local\/share\/(applications(\/claude-code[^/]*)?|claude(\/.*)?)|local\/bin\/claude[^/]*|config\/mimeapps\.list[^/]*)$/;

export const AGENT_SETTINGS = ofAll(({ settings }) => settings);

export const OUTSIDE_TOOLS = ofAll(({ outsideTools = [] }) => outsideTools);

export const AGENT_HOSTS = ofAll(({ hosts, loginHosts = [] }) => [...hosts, ...loginHosts]);

/** As file patterns. A folder of the agent's own above its state, which a new account lacks, counts too. */
export const AGENT_STATE = ofAll(({ state }) =>
  state.flatMap((path) => [`${path}/`, ...(/^~\/\.(?!local|cache|config)[^/]+(?=\/)/.exec(path) ?? [])]),
);
