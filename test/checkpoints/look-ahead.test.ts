import { expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { capture, lookAheadIn, subjectAt } from "../../src/checkpoints/capture.ts";
import { PROGRESS } from "../../src/checkpoints/look-ahead.ts";
import { Store } from "../../src/checkpoints/store.ts";
import { createProject } from "../support/project.ts";

const FOLDERS = 70;

test("a scan that other threads help finds what a first scan does", async () => {
  const project = await createProject({ ordinaryUser: false });
  for (let folder = 0; folder < FOLDERS; folder++) {
    mkdirSync(project.path(`tree/${folder}`), { recursive: true });
    for (let file = 0; file < 100; file++) writeFileSync(project.path(`tree/${folder}/${file}`), "same");
  }
  await project.shell("sleep 0.1");
  const subject = subjectAt(project.root, []);
  const open = (name) => new Store(project.path(`../stores/${name}`));
  const store = open("helped");
  await capture(store, subject, true);
  /** Returns once the threads have reached the top folder, which they check last. */
  const lookAhead = async () => {
    const ahead = lookAheadIn(store, subject);
    while (navigator.hardwareConcurrency > 1 && ahead.progress[0] === PROGRESS.waiting) await Bun.sleep(5);
    return ahead;
  };

  await project.shell("printf else >tree/9/99; chmod 600 tree/8/0; rm tree/7/50; touch tree/69/new; sleep 0.1");
  const ahead = await lookAhead();
  const unchanged = ahead.progress.filter((each) => each === PROGRESS.unchanged).length;
  expect(unchanged >= FOLDERS - 4).toBe(navigator.hardwareConcurrency > 1);
  expect((await capture(store, subject, true, ahead)).files).toBe((await capture(open("a"), subject, true)).files);

  // Another run's scan puts the folders in other positions.
  await project.shell("printf late >tree/68/0");
  const outdated = await lookAhead();
  await project.shell("rm -r tree/1; sleep 0.1");
  await capture(open("helped"), subject, true);
  await project.shell("printf last >tree/5/5");
  expect((await capture(store, subject, true, outdated)).files).toBe((await capture(open("b"), subject, true)).files);
});
