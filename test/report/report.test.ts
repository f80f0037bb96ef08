import { expect, test } from "bun:test";
import { succeed } from "../checkpoints/support.ts";
import { createProject } from "../support/project.ts";

const MARKUP = `<img src=x onerror="document.title='run'"></code><script>document.title='run'</script>`;

test("the run's text stays text, on one screen and in a browser", async () => {
  const project = await createProject({ policy: 'rule vendored: block write "vendor/**"', env: { MARKUP } });
  await project.steps(String.raw`
    name=$(printf '%s\033[2J\n\342\200\256' "$MARKUP" | tr / _)
    touch "$name" src/{1..300}; git add -A; commit -m "$MARKUP"; git commit -q --amend -m "$MARKUP"
    for n in {1..30}; do commit; done; go test "$name"; denied 'touch "vendor/$name" vendor/{1..150}'`);
  const text = await succeed(project, ["report"]);
  expect(text.split("\n").length).toBeLessThanOrEqual(45);
  expect(text).toMatch(/Commits \(31; \d+ shown.*Files \(30\d added.*Denials \(151 operations/s);
  const json = await succeed(project, ["report", "--json"]);
  expect(JSON.parse(json).commits[0].subject).toBe(MARKUP);
  await succeed(project, ["report", "--html", "../report.html"]);
  for (const form of [text, json, project.read("../report.html")])
    expect(form.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);

  // The browser has no network, and without a namespace of its own it needs no sandbox for a local file.
  const browser = "chromium --headless --no-sandbox --disable-gpu --user-data-dir=$TOP/tmp/browser --dump-dom";
  const dom = await project.shell(`unshare --net --map-root-user ${browser} file://$TOP/report.html`);
  expect(dom).toMatch(/<title>actplane run \w+<\/title>/);
  expect(dom).not.toMatch(/<(img|script)\b[^>]*>(?![^<]*")/);
  expect(dom).toContain("&lt;/code&gt;&lt;script&gt;document.title='run'&lt;/script&gt;</code>");
  expect(dom.match(/<div class="lane">/g)?.length).toBe(4);
});

test("the lines that an audit's report ends with let the same work through", async () => {
  const policy = `use "workspace"
rule vendored:
  block write "vendor/**" # Not ours.
    unless lineage-includes exec "go"
rule docs: block read "docs/**" except "docs/public.md"
rule tags: block exec "git" "tag" because "CI makes tags."
`;
  const project = await createProject({ policy });
  const work = "echo x >'vendor/a [1]'; mkdir -p vendor/new; cat docs/guide.md; git tag -f v1";
  await project.steps(work, { flags: ["--audit"] });
  const { allow } = JSON.parse(await succeed(project, ["report", "--json"]));
  expect(allow.map(({ step }) => step)).toEqual([3, 5, 6].map((line) => `in place of the clause at AGENTS.ap:${line}`));
  expect(await succeed(project, ["report"])).toEndWith('  notify exec "git" "tag"\n');
  project.write({ "AGENTS.ap": allow.map(({ line }) => line).join("\n") });
  await project.steps(`rmdir vendor/new; ${work}; denied 'touch vendor/other'`);

  const totals = JSON.parse(await succeed(project, ["report", "--since", "7d", "--json"]));
  expect(totals.runs).toBe(2);
  expect(totals.rules).toContainEqual(expect.objectContaining({ rule: "vendored", denied: 0, reported: 2, runs: 1 }));
  expect(await succeed(project, ["report", "--since", "1ms"])).toContain("0 runs since");
  expect(await succeed(project, ["report", "--since", "week"], 1)).toContain("no length of time");
  expect(await succeed(project, ["ps", "--all"])).toMatch(/STATE.*\n(r\w+ +[\d-]+ [\d:]+ +exited 0 .*\n){2}$/);
});

test("a denied push or commit was got past only if its own branch moved later", async () => {
  const project = await createProject({
    policy: 'block push if branch "main"\nblock commit unless message /^fix/',
  });
  await project.steps(`
    denied commit; git commit -q --allow-empty -m fix
    denied 'git push -q origin main'; git push -q origin main:topic`);
  const { denials } = JSON.parse(await succeed(project, ["report", "--json"]));
  expect(denials.map(({ op, outcome }) => `${op} ${outcome}`)).toEqual(["commit succeeded", "push stopped"]);
});

test("the lines for a subfolder's policy name files from that folder", async () => {
  const project = await createProject({
    policy: 'block write "none"',
    files: { "web/AGENTS.ap": 'block write "gen/**"', "web/gen/a": "" },
    setup: "git add -A",
  });
  // The second launch takes its tables from the cache.
  for (const _ of [1, 2]) {
    await project.steps("denied 'echo x >web/gen/a'");
    expect(await succeed(project, ["report"])).toEndWith('  block write "gen/**" except "./gen/a"\n');
  }
  project.write({ "web/AGENTS.ap": 'block write "gen/**" except "./gen/a"' });
  await project.steps("allowed 'echo x >web/gen/a'; denied 'touch web/gen/b'");
});
