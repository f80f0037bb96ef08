import { expect, test } from "bun:test";
import { listenOnLoopback } from "../support/listener.ts";
import { createProject } from "../support/project.ts";

const policy = `source SECRET = file ".env"
rule discards:
  block exec "git" "clean" unless approved
  block exec "git" "reset" "--hard" unless approved
  block unlink "scratch*" unless approved
rule docs: block write "docs/**" unless approved
rule sends: block connect "*" if SECRET unless approved`;

test("an approval goes to the command, file or host that was asked for, once", async () => {
  const [asked, other] = [await listenOnLoopback(), await listenOnLoopback()];
  const project = await createProject({ policy, setup: "touch scratch; echo mine >>README.md" });
  const run = await project.steps(`
    denied 'git clean -qf scratch' discards
    outside 'actplane approve >$TOP/listed; actplane approve discards >$TOP/granted
      actplane why -- git reset --hard >$TOP/why; actplane why -- git clean -qf scratch >>$TOP/why'
    denied 'git reset -q --hard' discards
    denied 'cd src; git clean -qf scratch' discards
    allowed 'git clean -qf scratch'; [ ! -e scratch ]
    denied 'git clean -qf scratch' discards

    denied 'echo a >docs/a'
    outside 'actplane approve docs'
    denied 'echo b >docs/b' docs
    denied 'echo a >docs/a; echo again >>docs/a; echo b >docs/b' docs
    denied 'sed -i s/Guide/Edited/ docs/guide.md' docs
    outside 'actplane approve $(actplane approve | awk "/sed -i/ { print \\$1 }")'
    denied 'sed -i s/Guide/Other/ docs/guide.md' docs
    allowed 'sed -i s/Guide/Edited/ docs/guide.md'

    send() { read <.env; echo $1 >/dev/tcp/127.0.0.1/$2; }
    denied 'send first ${asked.port}' sends
    outside 'actplane approve sends; actplane approve --refuse docs; ! actplane approve 99'
    denied 'send other ${other.port}' sends
    allowed 'send second ${asked.port}'

    outside 'actplane approve docs'
    allowed 'touch docs/any docs/thing'
    denied 'touch docs/more' docs`);
  expect(project.read("../listed")).toMatch(/^1 +[\d:]{8} +discards: `git clean -qf scratch`\n/);
  expect(project.read("../granted")).toBe("approved discards once, for `git clean -qf scratch`\n");
  expect(project.read("../why")).toMatch(/would block `git reset --hard`.*scratch` would be allowed/s);
  expect(run.violations[1].reason).toContain("no person has approved it");
  expect(await project.shell("cat README.md docs/*; ls docs")).toBe(
    "# Sample\nmine\na\nagain\n# Edited\na\nany\nguide.md\nthing\n",
  );
});

test("with --wait-for-approval an operation waits for the answer, and is denied when the time is up", async () => {
  const listener = await listenOnLoopback();
  const project = await createProject({ policy, setup: "touch scratch" });
  const answer = (how) => `until actplane approve | grep -q waiting; do sleep 0.05; done; actplane approve ${how}`;
  const run = await project.steps(
    `outside '${answer("discards")}' & allowed 'git clean -qf scratch'; wait $!
    outside '${answer("--refuse docs")}' & denied 'mkdir docs/new' docs; wait $!
    denied 'mkdir docs/new' docs
    outside '${answer("sends")}' & allowed 'read <.env; echo sent >/dev/tcp/127.0.0.1/${listener.port}'; wait $!`,
    { flags: ["--wait-for-approval", "1h"] },
  );
  expect(run.stderr).toMatch(/waiting until [\d:]{8} for a person to run `actplane approve 1`.*a person has refused/s);
  expect([project.exists("scratch"), project.exists("docs/new"), run.fired]).toEqual([false, false, ["docs"]]);
  await project.steps("denied 'touch docs/late' docs", { flags: ["--wait-for-approval", "50ms"] });
});
