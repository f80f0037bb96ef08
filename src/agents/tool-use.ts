import type { ToolUse } from "../evaluate/tool-calls.ts";

/** What a hook is told of a call. Gemini CLI names the server apart, and the plugin for opencode lists the servers. */
export interface ReportedCall {
  tool_name?: string;
  tool_input?: unknown;
  mcp_context?: { server_name?: string; tool_name?: string };
  mcp_servers?: string[];
}

/** Copilot CLI's built-in server, which everywhere else is set up as `github`. */
const COPILOT_GITHUB = /^github-mcp-server-/;

/** One policy serves every agent, so a server's tool also goes by the name that most of them give it. */
function commonNames(
  { tool_name: name = "", mcp_context: context, mcp_servers: servers }: ReportedCall,
  dialect?: string,
): string[] {
  if (context) return [`mcp__${context.server_name}__${context.tool_name}`];
  const splitAt = (text: string, at: number): string => `mcp__${text.slice(0, at)}__${text.slice(at + 1)}`;
  if (servers) return servers.flatMap((server) => (name.startsWith(`${server}_`) ? splitAt(name, server.length) : []));
  if (dialect !== "copilot") return [];
  // It joins the two with a dash, which either may contain.
  return [name, name.replace(COPILOT_GITHUB, "github-")].flatMap((text) =>
    [...text.matchAll(/-/g)].map(({ index }) => splitAt(text, index)),
  );
}

/** The fields of an object are joined with dots, and each item of a list is an entry of the list's name. */
function entriesOf(value: unknown, name: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => entriesOf(item, name));
  if (typeof value !== "object" || value === null) return [`${name || "input"}=${value}`];
  return Object.entries(value).flatMap(([key, field]) => entriesOf(field, name ? `${name}.${key}` : key));
}

export const toolUseOf = (call: ReportedCall, dialect?: string): ToolUse => ({
  names: [String(call.tool_name), ...commonNames(call, dialect)],
  entries: entriesOf(call.tool_input ?? {}, ""),
});
