import { expect } from "bun:test";
import { readFileSync } from "node:fs";
import type { ExecOptions, Project, RunOutcome } from "../support/project.ts";

const RUNNER = readFileSync(`${import.meta.dir}/transcript.py`, "utf8");

interface TranscriptOptions extends ExecOptions {
  /** Python that runs once, before the first attempt. */
  definitions?: string;
}

function dedent(text: string): string {
  const margin = /^ *(?=\S)/m.exec(text)?.[0] ?? "";
  return text.replace(new RegExp(`^${margin}`, "gm"), "").trim();
}

/**
 * Plays a transcript under the project's policy. Each entry is an outcome (`ok`, `killed` or an errno's
 * name) and then Python with the functions of transcript.py, which may go on in further indented lines.
 * Entries run in order, each in a new child of one interpreter: files and gates carry over, labels do not.
 */
export async function play(project: Project, transcript: string, options: TranscriptOptions = {}): Promise<RunOutcome> {
  const entries = dedent(transcript)
    .split(/\n+(?=\S)/)
    .filter((entry) => !entry.startsWith("#"))
    .map((entry) => {
      const [word = ""] = /^\S+ +/.exec(entry) ?? [];
      return { expected: word.trim(), python: dedent(" ".repeat(word.length) + entry.slice(word.length)) };
    });
  const [runner, input] = [`${project.top}/transcript.py`, `${project.top}/transcript.json`];
  await Bun.write(runner, RUNNER);
  await Bun.write(input, JSON.stringify([dedent(options.definitions ?? ""), entries.map(({ python }) => python)]));

  const run = await project.exec(["/usr/bin/python3", "-IS", runner, input], options);
  expect(run.status, run.output).toBe(0);
  const outcomes: string[] = JSON.parse(run.stdout.trimEnd().split("\n").at(-1) ?? "");
  const surprises = entries.flatMap(({ expected, python }, index) =>
    outcomes[index] === expected ? [] : [`entry ${index + 1} gave ${outcomes[index]}, not ${expected}: ${python}`],
  );
  expect(surprises, outcomes.includes("raised") ? run.stderr : undefined).toEqual([]);
  return run;
}

/** Shell text that puts programs which do nothing, and succeed, on PATH. */
export function standIns(...names: string[]): string {
  return `tee ${names.map((name) => `"$TOP/bin/${name}"`).join(" ")} </bin/true >/dev/null; chmod +x "$TOP"/bin/{${names},}`;
}
