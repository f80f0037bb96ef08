/** An undo or a redo, from its plan to its place in the history of such steps. */

import { type Bytes, toBytes } from "../evaluate/operation.ts";
import { Folder } from "../system/folder.ts";
import { Refusal } from "../text/refusal.ts";
import { capture } from "./capture.ts";
import { isChosen } from "./compare.ts";
import { movedInSince } from "./moved-in.ts";
import { type FilePlan, type Left, planFiles } from "./plan-files.ts";
import { type Aim, planRepository, type RepositoryPlan } from "./plan-repository.ts";
import { restoreFiles } from "./restore-files.ts";
import { restoreRepository } from "./restore-repository.ts";
import type { Checkpoint, State, Store } from "./store.ts";

/** An undo that has not been taken back. It is noted before the first file changes. */
interface Undone {
  /** Checkpoints: the one taken just before, and the one that it went to. */
  from: number;
  to: number;
  paths: Bytes[];
  /** The folders that it made on the way to those paths, perhaps in place of a file. */
  made?: Bytes[];
  /** It, or the redo that takes it back, has not come to its end. */
  unfinished: boolean;
}

export interface RestorePlan {
  files: FilePlan;
  repository?: RepositoryPlan;
}

export const isEmpty = ({ files, repository }: RestorePlan): boolean =>
  [files.steps, repository?.steps, repository?.shared, repository?.refs].every((steps) => !steps?.length);

const historyOf = (store: Store): Undone[] => store.note<Undone[]>("undone") ?? [];

interface RestoreOptions {
  store: Store;
  target: Checkpoint;
  paths: Bytes[];
  /** No run is live in the project. */
  atRest: boolean;
}

export abstract class Restoration {
  readonly store: Store;
  readonly target: Checkpoint;
  protected readonly history: Undone[];
  protected now!: State;

  /** `run` is the one whose changes are taken back, or put back. */
  constructor(
    protected readonly options: RestoreOptions,
    protected readonly run: string,
  ) {
    this.store = options.store;
    this.target = options.target;
    this.history = historyOf(options.store);
  }

  protected abstract replaceable(): State[];
  /** Changes `history` for a restoration that begins, and for one that has ended. */
  protected abstract begin(before: Checkpoint, plan: RestorePlan): void;
  protected abstract finish(): void;

  /** Looks at the project as it is now. */
  async plan(): Promise<RestorePlan> {
    const { store, target, paths, atRest } = this.options;
    const { files, repository } = await capture(store, target.subject, atRest);
    this.now = { files, repository };
    const resumed = this.history.some(({ unfinished }) => unfinished);
    const aim: Aim = { now: this.now, target, replaceable: this.replaceable(), paths, resumed };
    const replaceable = aim.replaceable.map((state) => state.files);
    const wasMovedIn = movedInSince(store, target);
    return {
      files: planFiles(store, { ...aim, now: files, target: target.files, replaceable, wasMovedIn }),
      repository: planRepository(store, target.subject, aim),
    };
  }

  /** Carries out the latest plan, and returns what failed. */
  async carryOut(plan: RestorePlan): Promise<Left[]> {
    const { store, history, run } = this;
    const { subject } = this.target;
    if (!isEmpty(plan)) {
      store.inTransaction(() => {
        this.begin(store.record({ ...this.now, run, subject, occasion: "undo", timeMs: Date.now() }), plan);
        store.setNote("undone", history);
      });
      store.flush();
    }
    using top = Folder.open(toBytes(subject.top), true);
    if (!top) throw new Refusal(`${subject.top} is no longer a folder`, "Move away what has its name, and try again.");
    const failed = await restoreFiles(store, subject, top, plan.files.steps);
    const failedInGit = plan.repository ? await restoreRepository(store, subject, plan.repository) : [];
    this.finish();
    store.setNote("undone", history);
    return [...failed, ...failedInGit];
  }
}

export class Undo extends Restoration {
  /** For a run that is live or was killed, what it left is taken to be what is there now. */
  private end?: State;

  /** The first undo settles where a killed run ended, so that no later one takes the person's work for the run's. */
  override carryOut(plan: RestorePlan): Promise<Left[]> {
    const { store, run, end, target } = this;
    if (end && this.options.atRest && !store.checkpoints(run).some(({ occasion }) => occasion === "end"))
      store.record({ ...end, run, subject: target.subject, occasion: "end", timeMs: Date.now() });
    return super.carryOut(plan);
  }

  protected replaceable(): State[] {
    const all = this.store.checkpoints();
    this.end ??= all.find(({ run, occasion }) => run === this.run && occasion === "end") ?? this.now;
    const own = new Set(all.filter(({ run }) => run === this.run).map(({ number }) => number));
    const targets = new Set(this.history.filter(({ from }) => own.has(from)).map(({ to }) => to));
    return [this.end, ...all.filter(({ number }) => targets.has(number))];
  }

  protected begin(before: Checkpoint, { files }: RestorePlan): void {
    const [to, { paths }] = [this.target.number, this.options];
    const last = this.history.at(-1);
    // A redo then goes back to where the first attempt began.
    if (last?.unfinished && last.to === to && Bun.deepEquals(last.paths, paths)) return;
    const made = files.steps.flatMap(({ path, before }) =>
      isChosen(path, paths) || before?.kind === "folder" ? [] : path,
    );
    this.history.push({ from: before.number, to, paths, made, unfinished: true });
  }

  protected finish(): void {
    for (const undone of this.history) undone.unfinished = false;
  }
}

export class Redo extends Restoration {
  private constructor(
    options: RestoreOptions,
    private readonly undoneTo: Checkpoint,
  ) {
    super(options, options.target.run);
  }

  /** Undefined if there is no undo to take back. */
  static ofLatest(store: Store, atRest: boolean): Redo | undefined {
    const last = historyOf(store).at(-1);
    const all = store.checkpoints();
    const [target, undoneTo] = [last?.from, last?.to].map((wanted) => all.find(({ number }) => number === wanted));
    const paths = last?.paths.concat(last.made ?? []);
    return paths && target && undoneTo && new Redo({ store, target, paths, atRest }, undoneTo);
  }

  protected replaceable(): State[] {
    return [this.undoneTo];
  }

  protected begin(): void {
    (this.history.at(-1) as Undone).unfinished = true;
  }

  protected finish(): void {
    this.history.pop();
  }
}
