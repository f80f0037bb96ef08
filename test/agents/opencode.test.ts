import { expect, test } from "bun:test";
import { goThroughSession } from "./scenario.ts";

const OWN_PLUGIN = `export const Own = async () => ({
  "tool.execute.after": () => Bun.write(process.env.HOME + "/own-hook", ""),
});`;

test("opencode hears every reason, and keeps the user's own OPENCODE_CONFIG_CONTENT", async () => {
  const { project } = await goThroughSession("opencode", "actplane_status", {
    args: ["run", "go"],
    files: { "own.js": OWN_PLUGIN },
    env: { OPENCODE_CONFIG_CONTENT: '{ "plugin": ["file://{env:HOME}/own.js"], /* a comment */ }' },
  });
  expect(project.exists("../home/own-hook")).toBe(true);
});
