import { expect, test } from "bun:test";
import { exec } from "../model/operations.ts";
import { Product } from "../model/product.ts";

const quoted = (words: string) => words.replace(/\S+/g, (word) => (word === "without" ? word : `"${word}"`));
const lines = (text: string) => text.split(/\s*[|\n]\s*/).filter(Boolean);

/** A pattern, the commands that it must catch, and those that it must not. */
const RESTRICTIONS = [
  [
    "git push",
    "git -C x -c a=b push | git --git-dir x --no-pager push | git --config-env a=B push | /usr/lib/git-core/git-push",
    "git stash push | git commit -m push | git -C push status | git log --grep push | git help push | git pushy",
  ],
  [
    "git push --force",
    "git push -f | git push origin main --force | git push -uf origin | git push -o x -f | git-push -f",
    "git push --force-with-lease | git push -o -f | git push -of | git push -- -f | git fetch --force",
  ],
  [
    "git commit --no-verify",
    "git commit -n | git commit -anm x | git commit --no-verif | git commit -m x -n | git commit -S -n",
    "git commit -mn | git commit -am -n | git commit --mess --no-verify | git commit -uno | git commit --verify",
  ],
  ["git add --force", "git stage -f x | git add -Af", "git add -- -f | git add -A"],
  ["git clean -fd", "git clean -df | git clean --force -x -d", "git clean -f | git clean -e -d -f"],
  [
    "git clean without --dry-run",
    "git clean -f | git clean -n --no-dry-run | git clean -e -n",
    "git clean -fn | git clean --dry",
  ],
  [
    "git branch -D",
    "git branch -D x | git branch -df x | git branch --delete x --force",
    "git branch -d x | git branch -f x",
  ],
  ["git branch --delete", "git branch -d x | git branch -D x | git branch -rD x", "git branch -M x | git branch -u -D"],
  ["git tag -d", "git tag --delete v1 | git tag --del v1", "git tag -m -d v1 | git tag -D"],
  ["rm -rf", "rm -rf x | rm -fR x | rm x --force --recursive", "rm -r x | rm -f -- -r"],
  [
    "npm publish",
    `npm pub | npm --registry x publish | npm --tag=x publish | npm --cache-min 9 publish | npm --userc x publish
     npm --global false publish | npm -w a publish | npm --save publish | npm --audit publish | node npm-cli.js publish`,
    "npm run publish | npm view publish | npm --tag publish pack | npm unpublish",
  ],
  [
    "npm publish without --dry-run",
    `npm publish --dry-run=false | npm publish --d | npm publish --dry-run false | npm publish --dry-run null
     npm --dry-run false publish | npm --new --dry-run publish`,
    "npm publish --dry-run | npm --silent publish --dry-run",
  ],
  // An unknown option may or may not take the next argument.
  [
    "npm publish",
    "npm --new x publish | npm --new publish | npm --new run pub | npm -z x --new y publish | npm --new -- x publish",
    "npm --new x install | npm --new=x run publish | npm --silent run publish | npm --no-new view publish",
  ],
  ["git push --force", "git --new x push -f | git --new push -uf | git --new commit push -f", "git --new x push"],
  ["kubectl delete --namespace=prod", "kubectl --new x delete -n prod", "kubectl --new x delete -n dev"],
  ["pnpm publish", "pn publish | pnpm pm publish | pnpm with 9 publish | pnpm -r --new x publish", "pn -r test"],
  [
    "npm test",
    "npm t | npm tst | npm run test | npm run-script test | npm rum test",
    "npm run testing | npm i test | npm run lint test",
  ],
  ["npm run test", "npm test | npm t | npm urn test", "npm start"],
  ["npm install -g", "npm i -g x | npm add x --global | npm -g isntall x", "npm i x | npm uninstall -g x"],
  [
    "pnpm lint",
    "pnpm lint | pnpm run lint | pnpm run-script lint | pnpm -F app lint | pnpm -r run lint",
    "pnpm add lint | pnpm -F lint build",
  ],
  ["pnpm run test", "pnpm test | pnpm t | pnpm recursive test", "pnpm add test"],
  ["pnpm audit", "pnpm audit", "pnpm run audit"],
  [
    "yarn add",
    "yarn add x | yarn --cwd a add x | yarn workspace app add x | yarn global add x",
    "yarn run add | yarn workspace add build",
  ],
  ["yarn publish", "yarn publish | yarn npm publish | yarnpkg publish", "yarn npm info publish"],
  ["bun add --dev", "bun a -d x | bun add -D x", "bun add x | bun run add --dev"],
  [
    "deploy.ts",
    "bun deploy.ts | bun run deploy.ts | bun -r a.js deploy.ts | node --import x deploy.ts",
    "bun add x deploy.ts | node -e deploy.ts",
  ],
  [
    "go test -race",
    "go test --race | go -C x test -race=true ./...",
    "go test -run -race | go vet -race | go test -trace x",
  ],
  [
    "cargo publish",
    "cargo +nightly publish | cargo --color never -Z x publish",
    "cargo run publish | cargo -C publish build",
  ],
  [
    "uv pip install",
    "uv -q pip install x | uv --cache-dir c pip install x",
    "uv pip list | uv run pip | uv pip -r install sync",
  ],
  [
    "pip install",
    "pip3.12 install x | python3 -m pip install x | python -Impip --proxy p install x | pip --use-feature f install",
    "pip show install | python -c pip install",
  ],
  [
    "pytest",
    "python3 -m pytest | py.test | python3 -W x -m pytest",
    "python3 -m mypy pytest | python3 app.py -m pytest",
  ],
  [
    "docker push",
    "docker -H h push x | docker image push x | docker --context c push",
    "docker run img push | docker --context push ps",
  ],
  ["docker rm --force", "docker rm -vf x | docker container rm -f x", "docker rm x | docker image rm -f x"],
  [
    "docker run --volume=/:*",
    "docker run -itv /:/host x | docker run --volume /:/h x | docker run -v=/:/h x",
    "docker run -v /a:/h x | docker run -e -v /:/h",
  ],
  [
    "kubectl delete --namespace=prod",
    "kubectl -n prod delete x | kubectl delete -nprod x | kubectl delete -n=prod | kubectl -f a --cache-dir c delete --namespace prod",
    "kubectl delete -n production | kubectl delete prod | kubectl get -n prod delete | kubectl delete --context -n prod",
  ],
  ["kubectl logs --follow", "kubectl logs -f x", "kubectl logs x | kubectl apply -f x"],
  [
    "gh pr merge",
    "gh pr merge 1 | gh -R a/b pr merge | gh pr -R a/b merge",
    "gh pr create -t merge | gh pr list --search merge | gh issue view merge",
  ],
  ["gh api --method=DELETE", "gh api -X DELETE x | gh api -XDELETE x", "gh api -X GET DELETE | gh api -f -X DELETE"],
];

test.each(RESTRICTIONS)("exec %s", (pattern, caught, spared) => {
  const product = new Product(`block exec ${quoted(pattern)}`);
  const fires = (line: string) => product.inChild([exec(line)]).effect === "block";
  expect([...lines(caught), ...lines(spared)].filter(fires)).toEqual(lines(caught));
});

/** A pattern, the commands that open its gate, and those that do not. */
const GATES = [
  ["cargo test", "cargo --locked test -q | cargo --new test", "cargo --new test build | cargo --new x test"],
  [
    "go test",
    "go test -v ./... | go test -count 1 -run Help",
    "go test -h | go test -list . | go test -c | go test -n | go help test",
  ],
  [
    "cargo test",
    "cargo t | cargo +stable test -v -- --nocapture",
    "cargo test --no-run | cargo test -- --list | cargo test -h",
  ],
  [
    "npm test",
    "npm t | npm test -- -v | npm run test -- --watch=false",
    "npm test -v | npm test -- --help | npm test -- --listTests",
  ],
  [
    "npm run lint",
    "npm run -s lint | npm run-script lint",
    "npm run build lint | npm run lint:fix | npm run lint --help",
  ],
  ["pnpm test", "pnpm test -v | pnpm run test | pnpm -r t", "pnpm -v test | pnpm test --help"],
  [
    "pytest",
    "pytest -xvs | python3 -m pytest -k --help",
    "pytest --co | pytest --collect-only -q | pytest -V | pytest --fixtures",
  ],
  ["make check", "make -j4 check", "make --dry-run check | make check --version"],
  ["check.sh", "./check.sh", "sh check.sh | ./check.sh --help"],
  ["git clean -n", "git clean -n | git clean --dry-run", "git clean -f | git clean -n -h"],
  ["kubectl apply --dry-run=server", "kubectl apply -f x --dry-run=server", "kubectl apply -f x --dry-run=client"],
];

test.each(GATES)("after exec %s", (pattern, opening, idle) => {
  const opens = (line: string) => {
    const product = new Product(`block exec "ship" unless after exec ${quoted(pattern)} exits 0`);
    product.inChild([exec(line)]);
    return product.inChild([exec("ship")]).effect === "allow";
  };
  expect([...lines(opening), ...lines(idle)].filter(opens)).toEqual(lines(opening));
});

test.each([
  ["git stash | git reset --hard", "allow"],
  ["git rebase main | git stash create | git reset --hard", "allow"],
  ["git worktree add x | git reset --hard", "allow"],
  ["git bisect start | git checkout -f", "allow"],
  ["git submodule--helper update | git checkout -f", "allow"],
  ["git undo | git reset --hard", "block"],
  ["git commit | git reset --hard", "block"],
  ["git rebase -x x | sh -c x | git reset --hard", "block"],
  ["git stash | git checkout main | git checkout -f", "block"],
])("the last of `%s`: %s", (chain, effect) => {
  const product = new Product('block exec "git" "reset" "--hard"\nblock exec "git" "checkout" "--force"');
  expect(product.inChild(lines(chain).map((line) => exec(line))).effect).toBe(effect);
});

test.each(["npm *@latest", "git origin/main", "pnpm *@next"])("exec %s is refused", (pattern) => {
  expect(() => new Product(`block exec ${quoted(pattern)}`)).toThrow("no subcommand looks like this");
});
