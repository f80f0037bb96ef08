import { expect, test } from "bun:test";
import { fromBytes, type Operation } from "../../src/evaluate/operation.ts";
import { parseAddress } from "../../src/policy/endpoint.ts";
import { isDoubtful } from "./commands.ts";
import { Model } from "./model.ts";
import { connect, exec, read, SITE } from "./operations.ts";
import { Product } from "./product.ts";
import { Random, seeds } from "./random.ts";

const quoted = (patterns: string[]) => patterns.map((pattern) => `"${pattern}"`).join(" ");

/** Puts operations to many independent clauses at once, and fails on the first clause that the two disagree on. */
function compare(seed: number, clauses: string[], operations: Operation[], names: [string, string][] = []): number {
  const product = new Product(clauses.map((clause, index) => `rule r${index}: block ${clause}`).join("\n"));
  const model = new Model();
  model.addLayer(model.root, 1, product.layers[0].policy, SITE);
  for (const [name, address] of names) {
    model.learnName(name, address);
    product.monitor.learnName(name, [address]);
  }
  let hits = 0;
  for (const operation of operations) {
    const [expected, actual] = [model.perform(model.launch(), operation), product.inChild([operation])];
    const [rule] = new Set(expected.rules).symmetricDifference(new Set(actual.rules));
    const verdict =
      rule &&
      `seed ${seed}: \`${clauses[Number(rule.slice(1))]}\` ${actual.rules.includes(rule) ? "fires on" : "misses"}`;
    expect(verdict && `${verdict} ${fromBytes(JSON.stringify(operation))}`).toBeUndefined();
    hits += expected.rules.length;
  }
  return hits;
}

const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

test("file patterns", () => {
  const hits = seeds(40).map((seed) => {
    const random = new Random(seed);
    const parts = [
      "a",
      "b",
      "ab",
      ".a",
      "é",
      "日",
      "*",
      "?",
      "[a-b]",
      "[!a]",
      "[à-ü]",
      "{a,b}",
      "{a,é*}",
      "{,b}a",
      "\\*",
      "\\[a\\]",
    ];
    const name = () =>
      random.chance(0.2)
        ? "**"
        : random
            .some(1, 3, () => random.pick(parts))
            .join("")
            .replace(/(?<!\\)\*+/g, "*")
            // That spelling is refused, as a slip for `/**` or `/*.`.
            .replace(/\\\*(?=[*.])/g, "[*]");
    const pattern = () =>
      random.pick(["", "", "./", "/", "/p/", "~/", "**/", "link/", "{a,/w}/"]) +
      random
        .some(1, 3, name)
        .join("/")
        .replace(/^\*\*$/, "a") +
      random.pick(["", "", "", "/", "/**"]);
    const patterns = () => quoted(random.some(1, 2, pattern));
    const clause = () =>
      `read ${patterns()}${random.pick(["", "", ` except ${patterns()}`, ` unless target ${patterns()}`, ` if target not ${patterns()}`])}`;
    const names = ["a", "b", "aa", "ab", "ba", ".a", "é", "éa", "日", "a日", "*", "[a]", "c", "😀"];
    const path = () =>
      [
        random.pick(["/p", "/p", "/w", "/home/u", "/store", "/pa", ""]),
        ...random.some(1, 4, () => random.pick(names)),
      ].join("/");
    return compare(
      seed,
      random.some(5, 15, clause),
      random.some(60, 60, () => read(path())),
    );
  });
  expect(sum(hits)).toBeGreaterThan(hits.length * 10);
});

/** Words that patterns and command lines are both drawn from, so that they often meet. */
const VOCABULARY = [
  {
    programs: ["tool", "t*", "bin/tool"],
    names: ["tool", "bin/tool", "other"],
    words: "a b a/b ab",
    flags: "-f -r --force --to=a",
    more: "-rf -xf --force=no --forced --to=b --to - -name",
  },
  {
    programs: ["git"],
    names: ["git", "git", "/usr/lib/git-core/git-push"],
    words: "push commit stash add stage main",
    flags: "-f --force -n --no-verify --dry-run --message=push -a",
    more: "-C -c -m -am -nm -qf --no-verif --message -mpush --no-pager --git-dir=x -o --force-with-lease",
  },
  {
    programs: ["npm", "pnpm", "yarn"],
    names: ["npm", "pnpm", "yarn"],
    words: "test t run run-script install i publish lint",
    flags: "-g --global --registry=lint",
    more: "--registry --prefix --filter --cwd -D --silent",
  },
  {
    programs: ["kubectl", "k*"],
    names: ["kubectl"],
    words: "delete get logs pod prod",
    flags: "--namespace=prod -n=prod -A --force -f --context=p*",
    more: "-n -nprod --namespace --context -o -Anprod --all-namespaces",
  },
  {
    programs: ["go"],
    names: ["go"],
    words: "test vet x",
    flags: "-race -run=x -v",
    more: "--race -run -count=1 -C -tags -vet",
  },
  {
    programs: ["docker"],
    names: ["docker"],
    words: "push image run container rm compose",
    flags: "-f --force --privileged --volume=rm",
    more: "-H -v -it --name --context",
  },
  {
    programs: ["pytest", "run.sh", "python3", "sh"],
    names: ["pytest", "python3", "python3.12", "sh", "./run.sh"],
    words: "pytest run.sh a",
    flags: "-x -k=a",
    more: "-m -mpytest -c -e -k -W -o",
  },
];

test("command patterns", () => {
  const hits = seeds(70).map((seed) => {
    const random = new Random(seed);
    const { programs, names, ...lists } = VOCABULARY[seed % VOCABULARY.length];
    const [words, flags, more] = [lists.words, lists.flags, lists.more].map((list) => list.split(" "));
    const word = () =>
      random.pick([
        ...words,
        ...words,
        `{${random.pick(words)},${random.pick(words)}}`,
        `${random.pick(words).slice(0, 3)}*`,
      ]);
    const argument = () => (random.chance(0.35) ? random.pick(flags) : word());
    const maybe = (text: string) => (random.chance(0.15) ? text : "");
    const variable = () => quoted([random.pick(["CI=1", "CI=*", "MODE={a,b}"])]);
    const folder = () => quoted([random.pick(["./**", "src/", "/w"])]);
    const term = () =>
      random.pick([
        `args ${quoted(random.some(1, 2, argument))}`,
        `with ${variable()}`,
        `in ${folder()}`,
        `target "${random.pick(programs)}"`,
      ]);
    const clause = () =>
      `exec ${quoted([random.pick(programs), ...random.some(0, 3, argument)])}${maybe(` without "${argument()}"`)}` +
      `${maybe(` with ${variable()}`)}${maybe(` in ${folder()}`)}${maybe(` if ${term()}`)}${maybe(` unless ${term()}`)}`;
    const command = () => {
      const name = random.pick(names);
      const args = random.some(0, 5, () =>
        random.pick(random.pick([words, words, words, flags, more, more, [...words, "--"]])),
      );
      return exec([name, ...args.map((each) => each.replace("*", "rod"))], {
        cwd: random.pick([".", ".", "src", "/w", "/elsewhere"]),
        environment: random.some(0, 2, () => random.pick(["CI=1", "CI=", "MODE=a", "XCI=1"])),
        origin: random.pick(["outside", "outside", "forged"]),
        shebang: name.endsWith(".sh") ? random.pick(["/bin/sh", "/bin/sh -e"]) : undefined,
      });
    };
    return compare(
      seed,
      random.some(1, 12, clause),
      random.some(50, 50, command).filter((each) => !isDoubtful(each)),
    );
  });
  expect(sum(hits)).toBeGreaterThan(hits.length * 10);
});

test("endpoint patterns", () => {
  const hits = seeds(30).map((seed) => {
    const random = new Random(seed);
    const four = () => random.some(4, 4, () => random.pick([0, 1, 10, 127, 128, 255])).join(".");
    const six = () => `${random.pick(["fd00", "fe80", "2001:db8", "fd7f"])}::${random.pick([1, 2, "ffff"])}`;
    const host = () => random.pick([four(), four(), six(), "127.0.0.1", "::1", `::ffff:${four()}`]);
    const names = ["example.com", "api.example.com", "a.b.example.com", "badexample.com", "example.org"];
    const ports = [22, 80, 443, 4430];
    const hosts = () => [
      "*",
      "localhost",
      four(),
      `${four()}/${random.below(33)}`,
      `${random.pick([10, 127])}.`,
      "10.0.",
      "[::1]",
      `[${six()}]`,
      random.pick(names),
      "*.example.com",
    ];
    const pattern = () =>
      random.pick([
        random.pick(hosts()),
        `${random.pick(hosts())}:${random.pick(ports)}`,
        `${six()}/${random.below(129)}`,
      ]);
    const clause = () =>
      `connect ${quoted(random.some(1, 2, pattern))}${random.pick(["", ` except "${pattern()}"`, ` unless target "${pattern()}"`])}`;
    const peers = random.some(25, 25, host);
    const known = random.some(8, 8, (): [string, string] => [
      random.pick(names),
      parseAddress(random.pick(peers)) ?? "",
    ]);
    return compare(
      seed,
      random.some(5, 12, clause),
      random.some(50, 50, () => connect(random.pick(peers), random.pick(ports))),
      known,
    );
  });
  expect(sum(hits)).toBeGreaterThan(hits.length * 10);
});
