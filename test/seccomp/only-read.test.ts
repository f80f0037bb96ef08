import { expect, test } from "bun:test";
import { stateOf, succeed, unrestricted } from "../checkpoints/support.ts";

const EXEC = "actplane exec --engine seccomp --quiet --";

test("after a run that only read, undo leaves what the person changed meanwhile", async () => {
  const project = await unrestricted();
  await project.shell(`coproc RUN { ${EXEC} cat README.md -; }
    pid=$RUN_PID; read -r _ <&\${RUN[0]}; echo mine >mine.txt; exec {RUN[1]}>&-; wait $pid`);
  await project.actplane(["undo", "--yes"]);
  expect(project.read("mine.txt")).toBe("mine\n");
});

test.each([
  "rm README.md",
  "chmod 600 README.md",
  "mkdir made",
  "mv README.md moved",
  "truncate -s 1 README.md",
  "echo through-an-inherited-file >>README.md",
])("a run that makes one change is undone: %s", async (command) => {
  const project = await unrestricted();
  const before = await stateOf(project);
  await project.shell(`${EXEC} ${command}`);
  expect(await stateOf(project)).not.toBe(before);
  await succeed(project, ["undo", "--yes"]);
  expect(await stateOf(project)).toBe(before);
});
