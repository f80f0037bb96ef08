import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { createServer } from "../agents/mcp.ts";

export function mcp(): void {
  serveStdio(createServer);
}
