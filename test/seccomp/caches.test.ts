import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { compare, PYTHON, scripts } from "./scripts.ts";

test("what the supervisor remembers of a path gives way to any change, from inside the run or outside", async () => {
  const project = await createProject({
    policy: `
      source SECRET = file ".env"
      rule sealed: block read "vault/**"
      rule private: block write "docs/**" if SECRET`,
    files: { "vault/key": "key\n", "a/key": "public\n", "b/key": "public\n" },
  });
  const run = await project.steps(`
    twice() { read -r line <"$PWD/$1"; read -r line <"$PWD/$1"; }
    twice a/key; mv a old; ln -s vault a; denied 'twice a/key'
    twice b/key; outside 'rm -r b; ln -s vault b'; denied 'twice b/key'
    twice old/key; cat .env >old/key; denied 'twice old/key; echo >docs/leak'
    twice README.md; rm README.md; mkfifo README.md; echo piped >README.md & read -r line <"$PWD/README.md"; [ $line = piped ]
    twice src/main.go; chmod 0 src/main.go; fails_with 'Permission denied' 'twice src/main.go'
    twice docs/guide.md; grep -q '^flags:.*[0-3]...$' /proc/self/fdinfo/0 <"$PWD/docs/guide.md"
    actplane rule add 'rule late: block read "docs/**"'; denied 'twice docs/guide.md'
    (umask 077; touch private; mkdir folder); touch public
    [ "$(stat -c %a private folder public)" = "$(printf '600\\n700\\n%o' $((0666 & ~$(umask))))" ]`);
  expect(run.fired).toEqual(["late", "private", "sealed"]);
});

test("a relative path is judged where it leads now, wherever the last one started", async () => {
  const project = await createProject({
    policy: 'rule sealed: block read "vault/**"',
    files: { "vault/key": "key\n", "a/key": "a\n", "b/key": "b\n", "c/key": "c\n", "d/linked": "linked\n" },
    setup: "ln d/linked vault/linked",
  });
  const run = await project.steps(`
    top=$PWD
    is() { read -r line <"$1" && read -r line <"./$1" && [ "$line" = "$2" ]; }
    cd a; is key a; cd ../b; is key b
    denied 'is key b; cd ../vault; read -r line <key'
    cd ../d; denied 'is linked linked; cd ../vault; read -r line <linked'
    cd ../a; is key a; outside "mv a moved; mkdir a; echo other >a/key"; is key a
    cd "$top/c"; is key c; outside 'mv c vault/c; ln -s vault/c c'; denied 'read -r line <key'
    cd "$top"`);
  expect(run.fired).toEqual(["sealed"]);
});

test("a new file follows the umask, whichever thread or process has set it", async () => {
  const project = await createProject({ policy: 'block write "none"', files: scripts("umask.py") });
  expect(await compare(project, (name) => [...PYTHON, "umask.py", name])).toBe(
    "own 600 644 666\nthread 600 640\nshared 644 600\nchild 640\n",
  );
});
