import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { Secrets } from "../../src/project/secrets.ts";
import { folderWith } from "./tree.ts";

const VALUE = "made0up7Qz4LmX9vT2bK8wR5nY";
// In pieces, so that no scanner takes this file for a leak.
const TOKEN = ["ghp", "aB3d".repeat(9)].join("_");

const root = folderWith({
  ".env": `\ufeffexport API_KEY="${VALUE}"\r\nPORT=3000\r\nHOST=database.internal\r\nDB_PASSWORD=postgres\r\nJWT_SECRET=dev-only-123\r\n`,
  ".env.example": "JWT_SECRET=dev-only-123\n",
  "apps/api/.env.local": "DATABASE_URL=postgres://app:hunter22@db/app\nNEXT_PUBLIC_KEY=shown2everyone\n",
});
const secrets = new Secrets(root).learn();

test.each([
  [`key: ${VALUE}`, "the value of API_KEY in .env"],
  ["connect('app', 'hunter22')", "the value of DATABASE_URL in apps/api/.env.local"],
  [`token = "${TOKEN}"`, "a GitHub token"],
  [["-----BEGIN OPENSSH", "PRIVATE KEY-----"].join(" "), "a private key"],
  ["listen on 3000 at database.internal as postgres, with dev-only-123 and shown2everyone", undefined],
  ["AKIAIOSFODNN7EXAMPLE", undefined],
  [`ghp_${"x".repeat(36)}`, undefined],
  ['if (text.startsWith("-----BEGIN PRIVATE KEY-----")) return;', undefined],
])("%j", (line, words) => {
  expect(secrets.find(line)).toBe(words);
});

test("a value stays secret after its file has changed, and is never repeated", () => {
  writeFileSync(`${root}/.env`, "");
  expect(secrets.learn().redact(`curl -u ${VALUE}:${TOKEN} ${VALUE}`)).toBe("curl -u [secret]:[secret] [secret]");
});
