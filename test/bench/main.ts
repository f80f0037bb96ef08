/** Run by scripts/bench, with the sections to measure as arguments. */
import { cpus, release } from "node:os";
import { compileText } from "../model/product.ts";
import { cleanUp } from "../support/cleanup.ts";
import { ENGINE } from "../support/process.ts";
import { createProject, type Project } from "../support/project.ts";
import { floorProgram } from "./floor.ts";
import { operationsProgram } from "./operations.ts";
import { nestedPolicy, PROTECTED_FILE, policyWithoutReads, rootPolicy } from "./policy.ts";
import { Table } from "./table.ts";
import { treeSetup, workloads } from "./workloads.ts";

/** The bpf engine is measured in a guest whose clock advances a nanosecond per instruction. */
const EMULATED = ENGINE === "bpf";
const SCALE = EMULATED ? 1 : 10;
const ROUNDS = Number(process.env.ROUNDS || 2);
const REPEATS = EMULATED ? 2 : 10;
const SAMPLE_FILE = "services/api/src/routes/account_settings.ts";

const governed = (rules: number | string) => `actplane exec --quiet --engine ${ENGINE} --policy ${rules}.ap --`;

/** What a measured command is started through. */
const WRAPPERS: Record<string, string> = {
  native: "",
  bwrap: "bwrap --dev-bind / /",
  ...(EMULATED ? {} : { floor: "./floor", "100 rules, none on reads": governed("no-reads") }),
  "8 rules": governed(8),
  "100 rules": governed(100),
  "1,000 rules": governed(1000),
  "8 layers of 100": governed(100) + " actplane exec --quiet --policy nested.ap --".repeat(7),
  // In the guest, where no query can leave the machine.
  ...(EMULATED && {
    "100 rules, after a lookup": `${governed(100)} bash -c ': >/dev/udp/127.0.0.1/53; exec "$@"' bash`,
  }),
  // Last, since the files that it writes keep the label.
  "100 rules, labelled": `${governed(100)} sh -c 'read -r line <.env; exec "$@"' sh`,
};

interface Sample {
  /** Involves no engine. */
  ungoverned?: boolean;
  take(): Promise<void>;
}

type Section = (project: Project) => Promise<{ table: Table; samples: Sample[] }>;

function forWrappers(names: string[], take: (name: string) => Promise<void>): Sample[] {
  return names
    .filter((name) => name in WRAPPERS)
    .map((name) => ({ ungoverned: !WRAPPERS[name].includes("actplane"), take: () => take(name) }));
}

/** Milliseconds that `script` takes, timed inside `wrapper` so that the launch is left out. */
async function time(project: Project, wrapper: string, script: string, clock = "%3R"): Promise<number> {
  const env = { SCRIPT: `exec 3>&2; TIMEFORMAT='${clock}'; { time { ${script}; } >/dev/null 2>&3; } 2>&1` };
  const seconds = await project.shell(`${wrapper} bash -ec "$SCRIPT"`, { env });
  return seconds.split(" ").reduce((sum, part) => sum + Number.parseFloat(part) * 1000, 0);
}

/** Milliseconds that a launch takes. A guest's clock leaps while it waits for the host, so there only its work counts. */
async function timeLaunch(project: Project, wrapper: string, repeats = 1): Promise<number> {
  const before = busyMs();
  const elapsed = await time(project, "", `for n in {1..${repeats}}; do ${wrapper} /bin/true; done`);
  return (EMULATED ? busyMs() - before : elapsed) / repeats;
}

function busyMs(): number {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
}

async function timeEach(project: Project, wrapper: string, command: string): Promise<number> {
  return (await time(project, wrapper, `for n in {1..${REPEATS}}; do ${command}; done`)) / REPEATS;
}

const operations: Section = async (project) => {
  await project.shell("gcc -O2 -static operations.c -o operations");
  const table = new Table(`One operation (${EMULATED ? "instructions" : "ns"})`, "native");
  const measure = async (column: string, wrapper: string) => {
    const lines = await project.shell(`${wrapper} ./operations "$PWD/${SAMPLE_FILE}"`);
    for (const [name, ns] of lines
      .trim()
      .split("\n")
      .map((line) => line.split("\t"))) {
      table.record(name, column, Number(ns));
    }
  };
  const samples = forWrappers(Object.keys(WRAPPERS), (name) => measure(name, WRAPPERS[name]));
  const besideARun = async () => {
    const { running, finished } = project.start(["sh", "-c", "echo ready; cat"], {
      flags: ["--policy", "100.ap"],
      stdin: "pipe",
    });
    await running.waitFor("ready");
    await measure("outside a run", "");
    running.child.stdin.end();
    await finished;
  };
  return { table, samples: EMULATED ? [...samples, { take: besideARun }] : samples };
};

const start: Section = async (project) => {
  const table = new Table("Running `true`, from launch to exit (ms)");
  const samples = forWrappers(["native", "bwrap", "8 rules", "100 rules", "1,000 rules"], async (name) =>
    table.record("warm", name, await timeLaunch(project, WRAPPERS[name], REPEATS)),
  );
  const afterIdling = async () => {
    await project.shell('sleep 90; test -z "$(find /sys/fs/bpf/actplane/*/links -type f)"');
    table.record("after an idle minute", "100 rules", await timeLaunch(project, governed(100)));
  };
  return { table, samples: EMULATED ? [...samples, { take: afterIdling }] : samples };
};

const wide: Section = async (project) => {
  const table = new Table(`Workloads (${EMULATED ? "millions of instructions" : "ms"})`, "native");
  // A guest's clock also runs while it waits for the host's files.
  const clock = EMULATED ? "%3U %3S" : "%3R";
  const samples: Sample[] = [];
  for (const { name, setup, reset, script } of workloads(SCALE)) {
    if (!name.includes(process.env.ONLY ?? "")) continue;
    if (setup) await project.shell(setup);
    const take = async (column: string) => {
      console.error(`${name}: ${column}`);
      if (reset) await project.shell(reset);
      table.record(name, column, await time(project, WRAPPERS[column], script, clock));
    };
    samples.push(
      ...forWrappers(
        ["native", "floor", "100 rules, none on reads", "100 rules", "8 layers of 100", "100 rules, labelled"],
        take,
      ),
    );
  }
  return { table, samples };
};

const commands: Section = async (project) => {
  await project.shell(treeSetup(SCALE * 10_000));
  await project.shell("git init --quiet empty; echo 'module sample' | tee empty/go.mod >tree/go.mod");
  const table = new Table("Commands (ms). Small: 8 rules, or an empty repository. Large: 1,000 rules, or the big tree");
  const sizes = [
    { column: "small", rules: 8, folder: "empty" },
    { column: "large", rules: 1000, folder: "tree" },
  ];
  const samples = sizes.flatMap(({ column, rules, folder }) =>
    [
      ["check", "", `actplane check ${rules}.ap`],
      ["hook", governed(rules), "actplane hook <hook.json"],
      ["why", governed(rules), "actplane why -- git commit"],
      ["status", governed(rules), "actplane status"],
      ["init", "", `(cd ${folder}; actplane init; rm AGENTS.ap)`],
    ].map(([name, wrapper, command]) => ({
      take: async () => table.record(name, column, await timeEach(project, wrapper, command)),
    })),
  );
  return { table, samples };
};

const compiling: Section = async () => {
  const table = new Table("Parsing and compiling a policy, in a warm process (ms)");
  const samples = [100, 1000].map((rules) => ({
    ungoverned: true,
    async take() {
      for (let n = 0; n < REPEATS; n++) {
        const [text, startMs] = [rootPolicy(rules), performance.now()];
        compileText(text);
        table.record("compile", `${rules.toLocaleString("en")} rules`, performance.now() - startMs);
      }
    },
  }));
  return { table, samples };
};

const SECTIONS: Record<string, Section> = { operations, start, compile: compiling, workloads: wide, commands };

function makeProject(): Promise<Project> {
  const toolCall = { hook_event_name: "PostToolUse", tool_name: "Bash", tool_input: { command: "ls" } };
  return createProject({
    files: {
      ...Object.fromEntries([8, 100, 1000].map((rules) => [`${rules}.ap`, rootPolicy(rules)])),
      "no-reads.ap": policyWithoutReads(100),
      "nested.ap": nestedPolicy(100),
      "operations.c": operationsProgram(SCALE),
      "hook.json": JSON.stringify(toolCall),
      "floor.c": floorProgram(),
      [SAMPLE_FILE]: "export {};\n",
    },
    setup: EMULATED ? undefined : "gcc -O2 floor.c -o floor",
  });
}

async function takeRounds(samples: Sample[]): Promise<void> {
  for (let round = 0; round < ROUNDS; round++) for (const sample of samples) await sample.take();
}

async function main(names: string[]): Promise<void> {
  const unknown = names.find((name) => !Object.hasOwn(SECTIONS, name));
  if (unknown) throw new Error(`no section ${unknown}: choose from ${Object.keys(SECTIONS).join(", ")}`);
  const project = await makeProject();
  const sections = [];
  for (const name of names) sections.push(await SECTIONS[name](project));
  const samples = sections.flatMap((section) => section.samples);

  // The kernel engine stays loaded after a run, so its baselines come first. Otherwise samples alternate, to share noise.
  const baselines = samples.filter((sample) => EMULATED && sample.ungoverned);
  await takeRounds(baselines);
  const firstMs = await timeLaunch(project, governed(100));
  await project.shell(`${governed(100)} sh -c '! touch ${PROTECTED_FILE}'`);
  await takeRounds(samples.filter((sample) => !baselines.includes(sample)));

  console.log(`## ${ENGINE} engine\n\nLinux ${release()}, ${cpus().length} × ${cpus()[0].model}, best of ${ROUNDS}.`);
  console.log(`The first launch, at 100 rules, took ${firstMs.toFixed(0)} ms.\n`);
  for (const { table } of sections) console.log(`${table}`);
}

const chosen = process.argv.slice(2);
await main(chosen.length > 0 ? chosen : Object.keys(SECTIONS)).finally(cleanUp);
