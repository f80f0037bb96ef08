import type { Program } from "./program.ts";

const PLUMBING = "maintenance gc rev-list pack-objects index-pack unpack-objects update-ref update-index status";
const NOISE = "-q|--quiet -v|--verbose";
const PATHS = "-p|--patch --pathspec-from-file=";
const STRATEGY = "-X|--strategy-option= -S|--gpg-sign? --cleanup=";
const SEQUENCER = `${STRATEGY} --strategy= -m|--mainline= -n|--no-commit -e|--edit -s|--signoff`;
const SHALLOW = "--depth= --shallow-since= --shallow-exclude= --filter=";
const FETCH = `${NOISE} ${SHALLOW} --deepen= -f|--force -p|--prune -t|--tags -a|--append -k|--keep --upload-pack=
  -o|--server-option= --refmap= --negotiation-tip=`;
const PUSH = `${NOISE} -f|--force --force-with-lease? --force-if-includes -n|--dry-run -o|--push-option=
  --receive-pack|--exec=`;
const LISTING = "-l|--list -i|--ignore-case --sort= --format= --points-at=";
const PATCHING = "-3|--3way -q|--quiet --directory= --exclude= --include= --whitespace= -C= -p=";
const SWITCHING = "-d|--detach -m|--merge -q|--quiet -t|--track? --orphan= --conflict=";

export const git: Program = {
  names: "git",
  options: `-C= -c= --git-dir= --work-tree= --namespace= --config-env= --super-prefix= --attr-source= --shallow-file=
    -p|--paginate -P|--no-pager`,
  switches: `-v --{bare,exec-path,html-path,man-path,info-path} --{literal,glob,noglob,icase}-pathspecs
    --no-{replace-objects,optional-locks,lazy-fetch,advice,literal-pathspecs}`,
  strictOrder: true,
  abbreviates: true,
  shorthands: { "-D": ["-d", "-f"] },
  dispatches: true,
  idle: "-h --dry-run",
  moves: "-C --git-dir --work-tree",
  movedBy: "GIT_DIR GIT_WORK_TREE",
  installs:
    "checkout switch restore reset clone pull merge rebase stash cherry-pick revert worktree read-tree checkout-index bisect bisect--helper sparse-checkout",
  synonyms: ["add, stage"],
  commands: {
    add: `${PATHS} -A|--all -f|--force -n|--dry-run -u|--update -i|--interactive -N|--intent-to-add -v|--verbose --chmod=`,
    am: `${PATCHING} -n|--no-verify -s|--signoff -i|--interactive -S|--gpg-sign? --patch-format= --empty= --quoted-cr=`,
    apply: `${PATCHING} -R|--reverse --build-fake-ancestor=`,
    branch: `${NOISE} ${LISTING} -d|--delete -D -f|--force -m|--move -M -c|--copy -C -a|--all -r|--remotes -t|--track?
      -u|--set-upstream-to=`,
    checkout: `${PATHS} ${SWITCHING} -b= -B= -f|--force -2|--ours -3|--theirs`,
    "cherry-pick": SEQUENCER,
    clean: "-f|--force -n|--dry-run -d -x -X -q|--quiet -i|--interactive -e|--exclude=",
    clone: `${NOISE} ${SHALLOW} -b|--branch= -o|--origin= -c|--config= -j|--jobs= -u|--upload-pack= --reference=
      --reference-if-able= --template= --separate-git-dir= --server-option= --bundle-uri= --revision= -n|--no-checkout
      -l|--local -s|--shared --recurse-submodules|--recursive?`,
    commit: `${NOISE} ${PATHS} -m|--message= -F|--file= -C|--reuse-message= -c|--reedit-message= -t|--template= --author=
      --date= --fixup= --squash= --cleanup= --trailer= -n|--no-verify -a|--all -s|--signoff -e|--edit -o|--only
      -i|--include -S|--gpg-sign? -u|--untracked-files? --amend --allow-empty --dry-run`,
    config: `-f|--file= --blob= -t|--type= --default= --comment= --value= -l|--list -e|--edit --get --unset`,
    fetch: `${FETCH} -j|--jobs= -P|--prune-tags -m|--multiple -u|--update-head-ok`,
    grep: "-e= -f= -A|--after-context= -B|--before-context= -C|--context= -m|--max-count=",
    init: "-b|--initial-branch= --template= --separate-git-dir= --object-format= --ref-format= -q|--quiet",
    log: "-n|--max-count= --grep= --author= --committer= --since|--after= --until|--before= -S= -G= -L= --skip=",
    merge: `${NOISE} ${STRATEGY} -s|--strategy= -m|--message= -F|--file= --into-name= --ff -e|--edit -n|--no-stat`,
    mv: "-f|--force -n|--dry-run -k -v|--verbose",
    pull: `${FETCH} ${STRATEGY} -s|--strategy= -j|--jobs? -r|--rebase? --ff`,
    push: `${PUSH} -d|--delete -u|--set-upstream --repo= --recurse-submodules= --all|--branches`,
    rebase: `${NOISE} ${STRATEGY} -s|--strategy= -i|--interactive -x|--exec= --onto= -f|--force-rebase -m|--merge
      -r|--rebase-merges? --empty= --whitespace= -C=`,
    reflog: "-n|--dry-run --expire? --all",
    remote: "-f|--fetch -t|--track= -m|--master= -v|--verbose",
    reset: `${PATHS} -q|--quiet -N|--intent-to-add`,
    restore: `${PATHS} -s|--source= -S|--staged -W|--worktree -m|--merge -q|--quiet --conflict=`,
    revert: SEQUENCER,
    rm: "-f|--force -n|--dry-run -r -q|--quiet --pathspec-from-file=",
    "send-pack": `${PUSH} --remote=`,
    stash: `${PATHS} -m|--message= -u|--include-untracked -a|--all -k|--keep-index -S|--staged -q|--quiet`,
    switch: `${SWITCHING} -c|--create= -C|--force-create= -f|--force|--discard-changes`,
    tag: `${LISTING} -m|--message= -F|--file= -u|--local-user= -d|--delete -f|--force -a|--annotate -s|--sign -e|--edit
      -v|--verify -n? --cleanup= --trailer=`,
    "update-ref": "-m= -d -z",
    worktree: "-b= -B= -f|--force -d|--detach -q|--quiet -n|--dry-run --reason= --expire=",
  },
  internal: {
    stash: `reset clean apply checkout checkout-index add read-tree diff-index diff-tree diff ls-files log ${PLUMBING}`,
    pull: `fetch merge merge-base rebase stash submodule ${PLUMBING}`,
    rebase: `commit stash merge reset checkout notes am format-patch ${PLUMBING}`,
    merge: `stash reset read-tree ${PLUMBING}`,
    "{cherry-pick,revert}": `commit reset ${PLUMBING}`,
    worktree: `reset branch symbolic-ref ${PLUMBING}`,
    "{commit,push,am,status,describe,bundle,repack}": `remote-http remote-https send-pack mailsplit ${PLUMBING}`,
    "{fetch,clone,remote}": `fetch submodule remote-http remote-https fetch-pack ${PLUMBING}`,
    "{checkout,switch}": `submodule read-tree diff-index ${PLUMBING}`,
    "{submodule--helper,bisect,bisect--helper}": `add clone fetch checkout ${PLUMBING}`,
    "{gc,maintenance}": `pack-refs reflog repack prune worktree rerere ${PLUMBING}`,
  },
};
