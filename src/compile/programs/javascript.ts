import type { Program } from "./program.ts";

/** npm takes any unambiguous start of a subcommand's name. These run from `shortest` to the whole name. */
function startsOf(name: string, shortest: string): string {
  return Array.from({ length: name.length - shortest.length + 1 }, (_, cut) => name.slice(0, name.length - cut)).join();
}

/** Subcommands that have no options of their own. */
const named = (list: string): Record<string, string> => Object.fromEntries(list.split(/\s+/).map((name) => [name, ""]));

export const npm: Program = {
  names: "npm npm-cli.js",
  // Every setting is an option of every subcommand. Those without a value are here for a synonym,
  // or so as not to be taken for an abbreviation.
  options: `-C|--prefix= -w|--workspace= -m|--message= -c|--call= -L|--location= --registry|--reg= --before|--enjoy-by=
    --_auth= --access= --allow-directory= --allow-file= --allow-git= --allow-remote= --allow-scripts= --also=
    --audit-level= --auth-type= --ca= --cache= --cache-max= --cache-min= --cafile= --cert= --cidr= --cpu= --depth= --diff=
    --editor= --expires= --fetch-retries= --fetch-retry-factor= --fetch-retry-maxtimeout= --fetch-retry-mintimeout=
    --fetch-timeout= --git= --globalconfig= --heading= --https-proxy= --include= --install-strategy= --key= --libc=
    --local-address= --lockfile-version= --loglevel= --logs-dir= --logs-max= --maxsockets= --min-release-age= --name=
    --node-gyp= --node-options= --noproxy= --omit= --only= --os= --otp= --package= --pack-destination= --password=
    --preid= --provenance-file= --proxy= --replace-registry-host= --save-prefix= --scope= --script-shell= --shell= --tag=
    --tag-version-prefix= --umask= --user-agent= --userconfig= --viewer= --which=
    -g|--global -f|--force -y|--yes -a|--all -S|--save -D|--save-dev -E|--save-exact -O|--save-optional -P|--save-prod
    --audit --local --provenance --dry-run`,
  switches: `--no-* -{s,q,d,dd,ddd,l,n,p,v,H} {-,--}{ws,iwr} --{silent,quiet,verbose,json,parseable,long,offline,timing,fund}
    --{workspaces,include-workspace-root,if-present,ignore-scripts,foreground-scripts,legacy-peer-deps,production,progress}
    --{prefer-offline,prefer-online,package-lock-only,color}`,
  switchesOff: "false null",
  abbreviates: true,
  // A flag takes one of these as its value if it follows.
  prefixes: "true false null always",
  scripts: "run",
  idle: "-h -H -v --usage --dry-run --listTests",
  moves: "--prefix --workspace",
  installs: "install ci update rebuild exec dedupe",
  commands: {},
  synonyms: [
    "test, t, tes, tst, run test",
    "start, run start",
    "stop, run stop",
    "restart, run restart",
    `run, ru, ${startsOf("run-script", "run-")}, rum, urn`,
    `${startsOf("install", "in")}, i, add, ${startsOf("isntall", "isnt")}, install-test, it`,
    "ci, clean-install, ic, install-clean, isntall-clean, install-ci-test, clean-install-test, cit, sit",
    `${startsOf("uninstall", "uni")}, ${startsOf("remove", "rem")}, rm, r, un, unlink`,
    `${startsOf("update", "upd")}, ${startsOf("upgrade", "upg")}, u, up, udpate`,
    startsOf("publish", "pu"),
    startsOf("unpublish", "unp"),
    startsOf("deprecate", "dep"),
    `${startsOf("version", "vers")}, verison`,
    "exec, exe, x",
    "dedupe, ddp",
    "rebuild, rb",
    "link, ln",
    "config, c",
    "init, create, innit",
    "ls, list",
    "view, v, info, show",
  ],
};

export const pnpm: Program = {
  names: "pnpm pn pnpm.cjs pnpm.mjs pnpm.js",
  options: `-C|--dir|--prefix= -F|--filter= --filter-prod= --registry= --reporter= --loglevel= --store-dir= --state-dir=
    --lockfile-dir= --modules-dir= --virtual-store-dir= --tag= --access= --otp= --env-file= --npmrc-auth-file=
    --workspace-packages= --workspace-concurrency= --network-concurrency= --test-pattern= --changed-files-ignore-pattern=
    --https-proxy= --http-proxy= --no-proxy= --node-linker= --allow-build= --cpu= --os= --libc= --resume-from=
    -r|--recursive -g|--global -D|--save-dev -E|--save-exact -O|--save-optional -w|--workspace-root -y|--yes`,
  switches: `-{s,v} --{silent,stream,parallel,sequential,reverse,if-present,bail,aggregate-output,use-stderr,offline}
    --{prefer-offline,frozen-lockfile,ignore-scripts,ignore-workspace,include-workspace-root,fail-if-no-match,report-summary}
    --no-{bail,color,progress,sort}`,
  switchesOff: "false null",
  // `pm` picks the built-in command over a script, and `with` picks a version of pnpm.
  prefixes: "recursive multi m pm with= true false null",
  scripts: "bare",
  idle: "-h --dry-run --listTests",
  idleFirst: "-v",
  moves: "--dir --filter",
  installs: "install ci add update rebuild dlx",
  commands: named(`install ci add remove update publish unpublish deprecate exec dlx create pack deploy audit list why
    outdated stage link unlink import prune dedupe rebuild patch patch-commit store config init env fetch recursive`),
  synonyms: [
    "test, t, tst",
    "run, run-script",
    "install, i, install-test, it",
    "remove, rm, uninstall, un, uni",
    "update, up, upgrade",
    "rebuild, rb",
    "link, ln",
    "list, ls",
  ],
};

export const yarn: Program = {
  names: "yarn yarnpkg yarn.js",
  options: `--cwd= --registry= --cache-folder= --preferred-cache-folder= --modules-folder= --global-folder= --link-folder=
    --use-yarnrc= --mutex= --proxy= --https-proxy= --network-concurrency= --network-timeout= --tag= --access= --otp=
    -D|--dev -E|--exact -s|--silent`,
  switches: `-v --{verbose,json,offline,prefer-offline,frozen-lockfile,pure-lockfile,non-interactive,force,check-files}
    --ignore-{engines,optional,platform,scripts} --no-{progress,lockfile,default-rc,bin-links}`,
  prefixes: "workspace= global",
  scripts: "bare",
  idle: "-h --listTests",
  idleFirst: "-v",
  moves: "--cwd",
  installs: "*",
  commands:
    named(`install add remove upgrade publish exec dlx create pack check audit list why info outdated link unlink
    import dedupe rebuild cache config init version npm workspace workspaces global`),
  synonyms: ["upgrade, up", "publish, npm publish"],
};

const BUN_PACKAGES = `-d|-D|--dev|--development -E|--exact -f|--force -p|--production --cache-dir= --backend= --omit= --linker=
  --ca= --cafile= --cpu= --os= --network-concurrency= --concurrent-scripts= --minimum-release-age=`;

export const bun: Program = {
  names: "bun",
  options: `--cwd= -c|--config? -F|--filter= -r|--preload|--require|--import= -e|--eval= -p|--print= -d|--define=
    -l|--loader= --env-file= --conditions= --tsconfig-override= --elide-lines= --shell= --port= --title= --registry= --tag=
    --access= --otp= -g|--global -b|--bun`,
  switches: "-{v,i} --{silent,watch,hot,smol,if-present,workspaces,parallel,sequential,no-install,no-env-file}",
  scripts: "bare",
  idle: "-h --dry-run",
  idleFirst: "-v",
  moves: "--cwd --filter",
  installs: "install ci add update x",
  runs: "*.{js,mjs,cjs,ts,mts,tsx}",
  commands: {
    ...named("build ci remove update publish x exec create init pm link unlink audit outdated why info patch upgrade"),
    test: "-t|--test-name-pattern= --timeout= --reporter= --reporter-outfile= --rerun-each= --retry= --seed= --shard=",
    install: BUN_PACKAGES,
    add: BUN_PACKAGES,
  },
  synonyms: ["install, i", "add, a", "remove, rm, uninstall"],
};
