/** Runs inside a network namespace: serves the mock model, runs one command against it and prints what happened. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Job, Outcome } from "./drive.ts";
import { startMockModel } from "./mock-model.ts";

const job: Job = await Bun.stdin.json();
const model = startMockModel(job.agent, job.script);
const fill = (text: string) => text.replaceAll("{MODEL_URL}", model.url).replaceAll("{HOME}", job.env.HOME ?? "");

if (job.uid !== undefined) {
  process.setgroups?.([]);
  process.setgid?.(job.uid);
  process.setuid?.(job.uid);
}
for (const [path, text] of Object.entries(job.files)) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, fill(text));
}
const child = Bun.spawn(job.command.map(fill), {
  cwd: job.cwd,
  env: Object.fromEntries(Object.entries(job.env).map(([name, value]) => [name, fill(value)])),
  stdin: "ignore",
  stderr: "pipe",
  timeout: job.timeoutMs,
});
const [stdout, stderr, status] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
await model.stop();
await Bun.write(Bun.stdout, JSON.stringify({ status, stdout, stderr, requests: model.requests } satisfies Outcome));
