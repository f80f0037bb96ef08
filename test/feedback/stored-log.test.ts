import { expect, test } from "bun:test";
import { readLog } from "../../src/feedback/log-reader.ts";
import { describeRecord } from "../../src/feedback/record.ts";
import { ReportBuilder } from "../../src/report/report.ts";
import { reportText } from "../../src/report/text.ts";
import { temporaryFolder } from "../support/cleanup.ts";

const start = (run) => ({ type: "start", run, engine: "bpf", root: "/p", command: ["sh"], policies: [], audit: false });
const end = { type: "end", status: 0, violations: 0, lost: 0 };

test("a log of version 0.1.0, in which only a run's first record names it, opens whole", async () => {
  const runs = { first: [start("first"), { type: "clear", label: "A" }, end], second: [start("second"), end] };
  const stamp = (record) => ({ v: 1, time: "2027-01-01T00:00:00.000Z", ...record });
  const log = `${temporaryFolder()}/log.jsonl`;
  const lines = Object.values(runs).flatMap((records) => records.map((record) => JSON.stringify(stamp(record))));
  await Bun.write(log, `${lines.join("\n")}\n`);
  for (const [id, records] of Object.entries(runs)) {
    const read = await Array.fromAsync(readLog({ id, log }));
    expect(read).toEqual(records.map(stamp));
    expect(read.map(describeRecord).join()).not.toContain("undefined");
    const builder = new ReportBuilder();
    for (const record of read) builder.add(record);
    expect(reportText(builder.build(false))).toMatch(/exited 0 after 0 s.*recorded only violations$/s);
  }
});

test("a log of version 0.2.0 does not say whether a denial was got past", () => {
  const denial = { type: "violation", rule: "r", effect: "block", denied: true, op: "exec", target: "git clean" };
  const builder = new ReportBuilder();
  for (const record of [start("old"), denial, { type: "approval", rule: "r" }, end])
    builder.add({ v: 1, time: "2027-01-01T00:00:00.000Z", ...record });
  expect(reportText(builder.build(false))).toContain("`git clean` — r\n");
});
