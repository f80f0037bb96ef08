import type { Program } from "./program.ts";

const INDEXES =
  "-i|--index-url= --extra-index-url= -f|--find-links= -U|--upgrade -C|--config-settings|--config-setting=";
const REQUIREMENTS = "-r|--requirement|--requirements= -c|--constraint|--constraints=";
const TARGETS = "-e|--editable= -t|--target= --prefix= --no-binary= --only-binary= --python-version=";
const RESOLVER = `${INDEXES} --index= --default-index= --index-strategy= --resolution= --prerelease= --exclude-newer=
  -P|--upgrade-package= --reinstall-package= --refresh-package= --link-mode= --python-platform= --extra= --group=`;
const PROJECT = `${RESOLVER} --package= --no-extra= --no-group= --only-group=`;

export const uv: Program = {
  names: "uv",
  options: `--directory= --project= --cache-dir= --config-file= --color= --allow-insecure-host= --python-preference=
    -p|--python= -n|--no-cache -q|--quiet -v|--verbose`,
  switches:
    "-V --{offline,managed-python,system-certs,native-tls,preview,isolated} --no-{config,progress,managed-python,python-downloads}",
  idle: "-h --dry-run --collect-only --co",
  idleFirst: "-V",
  moves: "--directory --project",
  installs: "sync add pip run tool venv python",
  commands: {
    add: `${RESOLVER} ${REQUIREMENTS} --package= --optional= --script= -m|--marker= --rev= --tag= --branch= --bounds=`,
    pip: `${RESOLVER} ${REQUIREMENTS} ${TARGETS} --overrides= -b|--build-constraints= -o|--output-file=`,
    publish: "--index= -u|--username= -t|--token= --publish-url= --check-url=",
    run: `${PROJECT} -w|--with= --with-editable= --with-requirements= --env-file=`,
    sync: PROJECT,
  },
};

const PIP_INSTALL = `${INDEXES} ${REQUIREMENTS} ${TARGETS} --root= --src= --platform= --implementation= --abi= --group=
  --upgrade-strategy= --progress-bar= --root-user-action= --report= -I|--ignore-installed --pre --user`;

export const pip: Program = {
  names: "pip pip3 pip3.*",
  options: `--python= --log= --proxy= --retries= --resume-retries= --timeout= --exists-action= --trusted-host= --cert=
    --client-cert= --cache-dir= --keyring-provider= --use-feature= --use-deprecated= -q|--quiet -v|--verbose`,
  switches:
    "-V --{debug,isolated,require-virtualenv,disable-pip-version-check} --no-{input,cache-dir,color,python-version-warning}",
  abbreviates: true,
  idle: "-h -V --dry-run",
  installs: "install",
  commands: { install: PIP_INSTALL, download: `${PIP_INSTALL} -d|--dest=`, uninstall: "-r|--requirement= -y|--yes" },
};

export const pytest: Program = {
  names: "pytest py.test pytest-3",
  options: `-k= -m= -c|--config-file= -p= -o|--override-ini= -W|--pythonwarnings= -r= -n|--numprocesses= --rootdir=
    --confcutdir= --ignore= --ignore-glob= --deselect= --maxfail= --tb= --capture= --color= --durations= --import-mode=
    --junitxml|--junit-xml= --basetemp= --log-level= --log-cli-level= --log-file= -x|--exitfirst -q|--quiet -v|--verbose
    -l|--showlocals --lf|--last-failed --ff|--failed-first --sw|--stepwise --co|--collect-only|--collectonly
    --fixtures|--funcargs --setup-only|--setuponly --setup-plan|--setupplan`,
  idle: "-h -V --collect-only --fixtures --fixtures-per-test --markers --setup-plan --setup-only --cache-show",
};
