import { expect, test } from "bun:test";
import { SETUPS } from "./drive.ts";
import { goThroughSession, ownHook } from "./scenario.ts";

const SETTINGS = ".gemini/settings.json";

test("Gemini CLI hears every reason, keeps the user's hooks, and is left as it was found", async () => {
  const usual = JSON.parse(SETUPS.gemini.files[SETTINGS] as string);
  const settings = JSON.stringify({ ...usual, hooks: { AfterTool: ownHook("file-hook") } });
  const { project } = await goThroughSession("gemini", "mcp_actplane_status", {
    args: ["--yolo", "-p", "go", "--extensions", "none"],
    files: { [SETTINGS]: settings },
  });
  expect(project.exists("../home/file-hook")).toBe(true);
  expect(project.read(`../home/${SETTINGS}`)).toBe(settings);
  expect(await project.shell("ls -A ~/.gemini/extensions")).toBe("");
});
