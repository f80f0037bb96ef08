/** Shell text whose duration is measured. */
export interface Workload {
  name: string;
  script: string;
  /** Makes the input, once. */
  setup?: string;
  /** Restores the input before each sample. */
  reset?: string;
}

export function treeSetup(files: number): string {
  return `
    [ -d tree ] && exit
    git init --quiet tree && cd tree
    for folder in module{1..${files / 1000}}/part{1..50}; do echo $folder; done | xargs mkdir -p
    for folder in */*; do for n in {1..20}; do echo "export const n = $n;" >$folder/file$n.ts; done; done
    git add --all && git commit --quiet --message tree
    # Older than the index, or git would reread them on every status.
    git ls-files | xargs touch --date=yesterday && git status --short`;
}

function packagesSetup(count: number): string {
  return `
    mkdir -p app/package && cd app && echo {} >package.json
    for n in {1..100}; do echo "exports.n = $n;" >package/part$n.js; done
    for n in {1..${count}}; do
      echo '{"name": "dep'$n'", "version": "1.0.0"}' >package/package.json && tar -czf dep$n.tgz package
    done
    npm install ${NPM_OFFLINE} ./*.tgz`;
}

function sourcesSetup(count: number): string {
  return `
    mkdir native && cd native
    for n in {1..${count}}; do sed "s/main/main$n/" ../operations.c >unit$n.c; done
    echo 'all: $(patsubst %.c,%.o,$(wildcard *.c))' >Makefile`;
}

const NPM_OFFLINE = "--offline --silent --no-audit --no-fund --no-update-notifier";
const DEEP_FOLDER = "level/".repeat(200);

/** `scale` is 10 for the full inputs. */
export function workloads(scale: number): Workload[] {
  const files = scale * 10_000;
  const tree = `${files.toLocaleString("en")} files`;
  const setup = treeSetup(files);
  return [
    { name: `first opens, ${tree}`, setup, script: "find tree/module* -type f -exec cat {} +" },
    // Linking the files for `rm -rf` changes their ctime, after which git rereads them once.
    { name: `git status, ${tree}`, setup, reset: "git -C tree status", script: "git -C tree status" },
    { name: `ripgrep, ${tree}`, setup, script: "rg --count 'n = 7' tree" },
    { name: `rm -rf, ${tree}`, setup, reset: "mkdir doomed; cp -rl tree/module* doomed", script: "rm -rf doomed" },
    {
      name: `npm ci, ${scale * 5} packages`,
      setup: packagesSetup(scale * 5),
      reset: "rm -rf app/node_modules",
      script: `cd app; npm ci ${NPM_OFFLINE}`,
    },
    {
      name: `make -j4, ${scale * 4} C files`,
      setup: sourcesSetup(scale * 4),
      reset: "rm -f native/*.o",
      script: "make -C native -j4 CFLAGS=-O2",
    },
    {
      name: "compile and commit, 4 times",
      reset: "rm -rf work; git init --quiet work",
      script: "cd work; for n in 1 2 3 4; do gcc -O2 -c ../operations.c -o $n.o; git add .; git commit -m $n; done",
    },
    {
      name: `${scale * 200} opens, 200 folders deep`,
      setup: `mkdir -p ${DEEP_FOLDER}; touch ${DEEP_FOLDER}leaf`,
      script: `for n in {1..${scale * 200}}; do : <${DEEP_FOLDER}leaf; done`,
    },
    {
      name: `${scale * 5} commands, 200 KB of arguments each`,
      script: `words=($(seq -f %099g 2000)); for n in {1..${scale * 5}}; do /bin/true "\${words[@]}"; done`,
    },
  ];
}
