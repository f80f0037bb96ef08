import { expect, test } from "bun:test";
import { uptime } from "node:os";
import { bootedAtMs } from "../../src/system/clock.ts";

test("the time of the boot is the same to a millisecond whenever it is read", async () => {
  const readings = [];
  for (let count = 0; count < 20; count++, await Bun.sleep(1)) readings.push(bootedAtMs());
  expect(Math.max(...readings) - Math.min(...readings)).toBeLessThan(1);
  const [before, sinceBoot, after] = [Date.now(), uptime() * 1000, Date.now()];
  expect(readings[0] + sinceBoot).toBeWithin(before - 1000, after + 1000);
});
