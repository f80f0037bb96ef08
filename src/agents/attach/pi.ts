import { join } from "node:path";
import { type Attachment, type Launch, writeFiles } from "./attachment.ts";
import extension from "./pi-extension.js" with { type: "text" };

export function attachPi({ args, self, folder }: Launch): Attachment {
  writeFiles(folder, { "actplane.js": extension, "command.json": self });
  return { args: ["--extension", join(folder, "actplane.js"), ...args] };
}
