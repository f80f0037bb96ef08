/** Follows the commands that `passed` names, and records the content that each passed on. */

import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { type Bytes, type Firing, toBytes } from "../../evaluate/operation.ts";
import { layerStateIn } from "../../evaluate/snapshot.ts";
import { type CommandExtent, type Invoked, invokedAs, readCommand } from "../../evaluate/whole-command.ts";
import { patternsPhrase } from "../../feedback/phrases.ts";
import { markTime } from "../../git/file-times.ts";
import type { CheckoutState } from "../../git/passes.ts";
import type { Command } from "../../policy/policy.ts";
import { ancestorsOf, followLinks, isWithin } from "../../project/files.ts";
import type { Asked } from "../asked.ts";
import { namesPhrase } from "../changes/findings.ts";
import { holdsAllTests } from "../changes/test-folder.ts";
import type { CheckRun, WatchedLayer } from "../changes/watched-layer.ts";
import type { Run } from "../run.ts";

/** An exit status of this or more says that the command was cut short, and nothing about the content. */
const FIRST_INTERRUPTED_STATUS = 124;

export async function followCommand(run: Run, asked: Asked<"pass">): Promise<Firing[]> {
  const watched = run.changes.of(asked.layer) as WatchedLayer;
  const { key } = watched.checkOf(asked.topic.term);
  const id = `${asked.actor.pid} ${key}`;
  const earlier = watched.running.get(id);
  if (asked.status === undefined) {
    const attempt = await start(watched, asked);
    // A shim starts the real program in the same process, and what either was given counts.
    if (!asked.topic.forged) watched.running.set(id, { ...attempt, ...earlier, flaw: earlier?.flaw ?? attempt.flaw });
    else if (attempt.top) watched.failed.set(key, attempt);
  } else if (earlier) {
    watched.running.delete(id);
    const flaw = earlier.flaw ?? (await end(watched, asked, earlier));
    if (flaw) watched.failed.set(key, { ...earlier, flaw });
    else watched.failed.delete(key);
  }
  return [];
}

/** How much the command checks. An operand that is a folder with every test does not narrow it. */
async function extentOf({ site, project }: WatchedLayer, wanted: Command, invoked: Invoked): Promise<CommandExtent> {
  const reading = readCommand(wanted, invoked, site.environment);
  const { extra, testFiles } = reading;
  const folder = followLinks(reading.folder);
  const checkout = project.checkoutAround(folder);
  if (!extra || extra.startsWith("-") || !testFiles || !checkout || !invoked.argv.includes(extra)) return reading;
  if (!(await holdsAllTests(project.git, checkout, folder, extra, testFiles))) return reading;
  const argv = invoked.argv.toSpliced(invoked.argv.lastIndexOf(extra), 1);
  return readCommand(wanted, { ...invoked, argv }, site.environment);
}

async function start(watched: WatchedLayer, { topic, target, command }: Asked<"pass">): Promise<CheckRun> {
  const { site, project } = watched;
  const { environment = [], cwd = "/" } = command ?? {};
  const wanted = topic.term.command;
  const reading = await extentOf(watched, wanted, invokedAs(target.split("\0"), environment, cwd));
  const folder = followLinks(reading.folder);
  const checkout = project.checkoutAround(folder);
  const isWanted = (below: string): boolean =>
    wanted.in.length
      ? watched.matcher({ include: wanted.in, except: [] })(toBytes(below))
      : join(site.repository.top, below) === site.root;
  const climbed = ancestorsOf(folder).find((each) => reading.climbsTo?.some((name) => existsSync(join(each, name))));
  const isThere =
    checkout &&
    [folder, climbed].some((each) => each && isWithin(each, checkout.top) && isWanted(relative(checkout.top, each)));
  const place = wanted.in.length ? patternsPhrase(wanted.in) : "the project's root";
  const cause = topic.forged
    ? "this run made that program"
    : !isThere
      ? `it ran in ${folder}, and not in ${place}`
      : reading.extra !== undefined && `with \`${reading.extra}\` it may check less`;
  if (cause) return { startMs: Date.now(), top: checkout?.top, target, flaw: `does not count, because ${cause}` };
  await checkout?.index();
  return { startMs: await markTime(), top: checkout?.top, target };
}

/** Records the command's pass, or returns why it does not count as one. */
async function end(watched: WatchedLayer, asked: Asked<"pass">, attempt: CheckRun): Promise<string | undefined> {
  const { status = 0, topic } = asked;
  const checkout = watched.project.checkoutAround(attempt.top as string);
  if (!checkout) return "does not count, because its worktree has gone";
  const check = watched.checkOf(topic.term);
  if (status > 0 && status < FIRST_INTERRUPTED_STATUS) await checkout.passes.revoke(check);
  if (status !== 0) return status < 0 ? "was killed" : `exited ${status}`;
  const content = await checkout.passes.read(check, await checkout.index());
  const meanwhile = changedByOthers(asked, content, attempt.startMs);
  if (meanwhile.length > 0) return `does not count, because ${namesPhrase(meanwhile)} changed while it ran`;
  checkout.passes.record(check, content);
}

/** The files that others changed while the command ran. What it wrote itself, as a formatter does, counts as tested. */
function changedByOthers(
  { snapshot, layer, topic }: Asked<"pass">,
  { touched }: CheckoutState,
  startMs: number,
): Bytes[] {
  const gates = layerStateIn(snapshot, layer.id)?.gates;
  const wrote = (gate: number): boolean => (gates?.[gate]?.settled?.timeMs ?? 0) >= startMs;
  const [itself, others] = [wrote(topic.ownWrites), wrote(topic.otherWrites)];
  // If nobody in the run wrote, a new time means an edit from outside. A deleted file has only its folder's time,
  // which any other change there moves too.
  const isOthers = (gone: boolean): boolean => others || (!itself && !gone);
  return [...touched].flatMap(([path, { timeMs, gone }]) => (timeMs >= startMs && isOthers(gone) ? path : []));
}
