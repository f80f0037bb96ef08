import { type CallToolResult, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import { version } from "../../package.json";
import { checkPolicy } from "../check/check.ts";
import { LANGUAGE_GUIDE } from "../check/guide.ts";
import { failuresOf, reportText } from "../check/report.ts";
import { addRule, lastViolation, predictCommand, runStatus } from "../control/client.ts";
import { ask, insideRun } from "../control/inside.ts";
import { ruleList } from "../feedback/briefing.ts";
import { findPolicy, loadPolicy, loadSources, policyFilesOr } from "../project/load.ts";
import { findSite } from "../project/site.ts";
import { formatError } from "../text/error.ts";
import { Refusal } from "../text/refusal.ts";

const READS = { readOnlyHint: true, openWorldHint: false };
const RESTRICTS = { readOnlyHint: false, destructiveHint: false, openWorldHint: false };
const DRAFT = "draft";

async function answer(produce: () => string | Promise<string>): Promise<CallToolResult> {
  try {
    return { content: [{ type: "text", text: await produce() }] };
  } catch (error) {
    return { content: [{ type: "text", text: formatError(error) }], isError: true };
  }
}

function rules(): string {
  if (insideRun()) return ask({ command: "rules" });
  const policy = loadPolicy({ files: policyFilesOr([]) });
  return `This process is in no run, so nothing binds it. The project's rules:\n${ruleList([{ policy, audit: false }])}`;
}

function checkDraft(text: string): string {
  const { policy, sources } = loadSources({ rules: [text], rulesName: DRAFT });
  const site = findSite({ files: [findPolicy(process.cwd()) ?? []].flat() });
  const report = { ...checkPolicy(policy, site, sources), files: [DRAFT], root: site.root, policy, notes: [] };
  if (failuresOf(report).length > 0) throw new Refusal(reportText(report));
  return reportText(report);
}

export function createServer(): McpServer {
  const server = new McpServer({ name: "actplane", version });
  const plain = (name: string, description: string, produce: () => string) =>
    server.registerTool(name, { description, annotations: READS }, () => answer(produce));
  const inputSchema = z.object({ text: z.string().describe("Text in the policy language") });

  plain("rules", "Every rule that binds you, with its clauses and its reason.", rules);
  plain("status", "Which gates are fresh or stale, what is approved, and who holds which label.", () => runStatus());
  plain("language", "A one-page guide to the policy language.", () => LANGUAGE_GUIDE);
  server.registerTool(
    "why",
    {
      description:
        "Why the last operation was denied or, given a command, what the rules would say to it. Runs nothing.",
      inputSchema: z.object({ command: z.array(z.string()).optional().describe('As argv: ["git", "push"]') }),
      annotations: READS,
    },
    ({ command }) => answer(() => (command?.length ? predictCommand(command) : lastViolation())),
  );
  server.registerTool(
    "check_policy",
    { description: "Checks a draft policy and runs its tests. Enforces nothing.", inputSchema, annotations: READS },
    ({ text }) => answer(() => checkDraft(text)),
  );
  server.registerTool(
    "add_rule",
    {
      description: "Binds you and all that you start with further rules, until the run ends. They can only restrict.",
      inputSchema,
      annotations: RESTRICTS,
    },
    ({ text }) => answer(() => addRule(text)),
  );
  return server;
}
