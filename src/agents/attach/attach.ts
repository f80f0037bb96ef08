import type { AgentName } from "../catalogue.ts";
import type { Attachment, Launch } from "./attachment.ts";
import { attachCodex } from "./codex.ts";
import { attachGemini } from "./gemini.ts";
import { attachOpencode } from "./opencode.ts";
import { attachPi } from "./pi.ts";
import { attachPlugin } from "./plugin.ts";
import { attachQwen } from "./qwen.ts";

/** How each agent is given hooks and an MCP server for one launch, without a change to the user's own settings. */
export const ATTACH: Record<AgentName, (launch: Launch) => Attachment> = {
  codex: attachCodex,
  claude: attachPlugin,
  gemini: attachGemini,
  opencode: attachOpencode,
  copilot: (launch) => attachPlugin(launch, "copilot"),
  qwen: attachQwen,
  pi: attachPi,
};
