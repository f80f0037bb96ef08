import type { Program } from "./program.ts";

export const go: Program = {
  names: "go",
  options: `-C= -tags= -ldflags= -gcflags= -asmflags= -buildmode= -compiler= -mod= -modfile= -o= -p= -overlay= -pgo=
    -pkgdir= -toolexec= -exec= -covermode= -coverpkg=`,
  singleDash: true,
  idle: "-h -help -n -list -c",
  moves: "-C",
  installs: "install",
  commands: {
    test: `-run= -skip= -bench= -benchtime= -count= -cpu= -timeout= -list= -parallel= -shuffle= -vet= -fuzz= -fuzztime=
      -coverprofile= -cpuprofile= -memprofile= -trace= -outputdir=`,
    generate: "-run= -skip=",
  },
};

const CRATE_SOURCE = "--git= --branch= --tag= --rev= --path= -n|--dry-run";

export const cargo: Program = {
  names: "cargo",
  options: `-C= -Z= --config= --color= --explain= --manifest-path= --message-format= -p|--package= -F|--features= --target=
    --target-dir= --profile= -j|--jobs= --bin= --test= --example= --bench= --exclude= --registry= --index= --token=
    -q|--quiet -v|--verbose -r|--release --workspace|--all`,
  switches: "-V --{list,frozen,locked,offline}",
  // A toolchain, which rustup reads.
  prefixes: "+*",
  idle: "-h -V --no-run --list --dry-run",
  moves: "-C --manifest-path",
  installs: "install",
  commands: {
    add: `${CRATE_SOURCE} --rename=`,
    install: `${CRATE_SOURCE} --root= --version|--vers= -f|--force`,
    publish: "-n|--dry-run",
    remove: "-n|--dry-run",
    update: "-n|--dry-run --precise=",
  },
  synonyms: ["test, t", "build, b", "check, c", "run, r", "doc, d", "remove, rm"],
};

export const rm: Program = {
  names: "rm",
  options: "-r|-R|--recursive -f|--force -d|--dir -v|--verbose",
  abbreviates: true,
};

export const make: Program = {
  names: "make gmake",
  options: `-C|--directory= -f|--file|--makefile= -I|--include-dir= -o|--old-file= -W|--what-if= -E|--eval= -j|--jobs?
    -l|--load-average? -O|--output-sync? -n|--dry-run|--just-print|--recon -t|--touch -q|--question -i|--ignore-errors`,
  abbreviates: true,
  idle: "-h -v --dry-run --touch --question --ignore-errors",
  moves: "--directory",
};

export const just: Program = {
  names: "just",
  options: "-f|--justfile= -d|--working-directory= -s|--show= -n|--dry-run -l|--list",
  idle: "-h -V --dry-run --show --list",
  moves: "--justfile --working-directory",
};
