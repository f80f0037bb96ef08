import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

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
