import { expect, test } from "bun:test";
import { Fault } from "../../src/engine/seccomp/failure.ts";
import { LabelPropagation } from "../../src/engine/seccomp/labels/propagation.ts";
import { IS_ARM64 } from "../../src/system/syscalls.ts";
import { BINARY } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const GATED = 'rule checked: block exec "git" "tag" unless after exec "go" "test" exits 0 since write "src/**"';

/** Runs shell text under the policy, in a launch that `prepare` has left short of something. */
async function runShort(prepare, script, wrapper = []) {
  const project = await createProject({ policy: GATED, files: { script } });
  const launch = `${prepare}; exec ${BINARY} exec --engine seccomp --quiet -- bash -e script`;
  return { project, ...(await project.spawn([...wrapper, "bash", "-ec", launch]).finished) };
}

const WRITES_ARE_SEEN = `
  exec 3>src/main.go; go test; git tag a
  echo late >&3; git tag b 2>/dev/null && exit 1
  go test; exec 3>&-; git tag c; echo done`;

test.each(["instances", "watches"])("with no inotify %s left, writes succeed and still move gates", async (what) => {
  // A user namespace has limits of its own.
  const prepare = `echo 0 >/proc/sys/user/max_inotify_${what}`;
  const { project, stdout, stderr } = await runShort(prepare, WRITES_ARE_SEEN, ["unshare", "--map-root-user"]);
  expect([stdout, project.read("src/main.go")], stderr).toEqual([expect.stringMatching(/done\n$/), "late\n"]);
});

test("a run may hold more processes, waiting calls and open files than the supervisor has descriptors", async () => {
  const { stdout, stderr } = await runShort(
    "ulimit -n 128",
    `for i in {1..140}; do mkfifo fifo$i; { read -r line <fifo$i; echo $line; } >src/out$i & done
    until set -- src/out*; (($# == 140)); do sleep 0.05; done
    go test >/dev/null; git tag before
    for i in {140..1}; do echo $i >fifo$i & done; wait
    git tag after 2>/dev/null && exit 1
    cat src/out* | sort -un | wc -l
    ${WRITES_ARE_SEEN}`,
  );
  expect(stdout, stderr).toMatch(/^140\n.*done\n$/s);
  expect(stderr).not.toContain("actplane-fault");
});

test("a label that cannot be followed to every new process denies", () => {
  let pid = 0;
  const forking = { tree: { list: () => [{ pid: ++pid }] }, openObjects: { descriptors: () => [] } };
  const propagation = new LabelPropagation(
    { ...forking, monitor: { labelBits: (id) => (id === "pipe" ? 1n : 0n) }, records: { expectEnd() {} } },
    { pid },
  );
  propagation.reach("pipe", "pipe");
  expect(() => propagation.complete()).toThrow(Fault);
});

test("a name past the limit on paths is refused before it is made", async () => {
  const project = await createProject({ policy: GATED });
  const run = await project.steps(`py "
os.chdir('src'); held = open('short', 'w')
while len(os.getcwd()) < 3900: os.mkdir('d' * 99); os.chdir('d' * 99)
for make in (lambda name: open(name, 'w'), lambda name: os.rename('$PWD/src/short', name)):
    try: make('n' * 255)
    except PermissionError: print(os.listdir())
open('fits', 'w')"`);
  expect(run.stdout).toStartWith("[]\n[]\n");
});

test("no core dump lands where writing is forbidden", async () => {
  const project = await createProject({ policy: 'block write "vendor/"', files: { "vendor/core": "kept" } });
  await project.steps(`exits 139 "cd vendor; ulimit -c hard; bash -c 'kill -SEGV \\$\\$'"`);
  expect([project.read("vendor/core"), await project.shell("ls vendor")]).toEqual(["kept", "core\nlib\n"]);
});

test("a snap and a 32-bit program get a reason", async () => {
  const header = `\\177ELF\\1\\1\\1\\0\\0\\0\\0\\0\\0\\0\\0\\0\\2\\0${IS_ARM64 ? "\\50" : "\\3"}\\0`;
  const project = await createProject({
    policy: GATED,
    setup: `printf '${header}' >old; chmod +x old; cp /bin/true snap-confine; cp /bin/true ordinary`,
  });
  const run = await project.steps("denied 'setsid -w ./old'; denied 'setsid -w ./snap-confine'; ./ordinary");
  expect(run.violations.map(({ reason }) => reason)).toEqual([
    expect.stringMatching(/old.*32-bit program.*use a 64-bit build/s),
    expect.stringMatching(/snap-confine.*needs privileges.*not a snap/s),
  ]);
});
