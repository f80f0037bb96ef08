// Preloaded into Gemini CLI, which loads no extension if it cannot read the project's `.env`. Many policies deny that
// read. It is still denied and logged, but Gemini finds the file empty. This file is embedded as text.
const fs = require("node:fs");

const read = fs.readFileSync;
fs.readFileSync = (path, options) => {
  try {
    return read(path, options);
  } catch (error) {
    if (error.code === "EPERM" && String(path).endsWith("/.env")) return "";
    throw error;
  }
};
require("node:module").syncBuiltinESMExports();

// Gemini starts itself again with this variable set. That second process runs the tools, which must not preload this.
if (process.env.GEMINI_CLI_NO_RELAUNCH) {
  const { before } = require("./node-options.json");
  if (before) process.env.NODE_OPTIONS = before;
  else delete process.env.NODE_OPTIONS;
}
