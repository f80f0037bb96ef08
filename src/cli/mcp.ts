import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { createServer } from "./mcp-server.ts";

export function mcp(): void {
  serveStdio(createServer);
}
