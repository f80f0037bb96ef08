import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { gemini } from "./gemini.ts";
import { opencode } from "./opencode.ts";
import type { Profile } from "./profile.ts";
import type { AgentName } from "./recognise.ts";

/** By the name of the agent's command. */
export const PROFILES: Record<AgentName, Profile> = { codex, claude, gemini, opencode };
