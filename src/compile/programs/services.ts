import type { Program } from "./program.ts";

const OUTPUT = "--json= -q|--jq= -L|--limit=";
const TICKET = `${OUTPUT} -t|--title|--subject= -b|--body= -F|--body-file= -l|--label= -S|--search= -T|--template=
  -A|--author|--author-email= -p|--project= --state= --milestone= -w|--web`;

export const gh: Program = {
  names: "gh",
  options: "-R|--repo= --hostname=",
  commands: {
    api: "-X|--method= -f|--raw-field= -F|--field= -H|--header= -q|--jq= -t|--template= --input= --cache= -p|--preview=",
    issue: `${TICKET} -a|--assignee= -m= -s= -c|--comment=`,
    // `-a`, `-c`, `-d`, `-m`, `-r` and `-s` mean something else in each of its own subcommands.
    pr: `${TICKET} -B|--base= -H|--head= --assignee= --reviewer= --match-head-commit=`,
    release: `${OUTPUT} -t|--title= -n|--notes= -F|--notes-file= --target= --notes-start-tag= -d|--draft -p|--prerelease`,
    repo: `${OUTPUT} -d|--description= -s|--source= -r|--remote= -p|--template= -l|--license= --visibility=`,
    secret: `${OUTPUT} -b|--body= -e|--env= -f|--env-file= -o|--org= -a|--app=`,
    workflow: `${OUTPUT} -f|--raw-field= -F|--field= -r|--ref=`,
  },
  idle: "-h",
  synonyms: [
    ...["pr", "issue", "release", "repo"].flatMap((noun) => [
      `${noun} create, ${noun} new`,
      `${noun} list, ${noun} ls`,
    ]),
    "pr checkout, pr co, co",
    "secret delete, secret remove",
  ],
};

const CONTAINER = `-e|--env= -p|--publish= -u|--user= -w|--workdir= -m|--memory= -h|--hostname= -a|--attach= --name=
  --network|--net= --mount= --entrypoint= --pid= --ipc= --uts= --userns= --cgroupns= --cap-add= --cap-drop= --device=
  --security-opt= --env-file= --platform= --label= --add-host= --dns= --gpus= --cpus= --pull= --restart= --runtime=
  --tmpfs= --ulimit= --shm-size= --volumes-from= --health-cmd= -d|--detach -i|--interactive -t|--tty -P|--publish-all`;
const RUN = `${CONTAINER} -v|--volume= -l|--label= -c|--cpu-shares=`;
const BUILD = `-t|--tag= --file= --build-arg= --target= --platform= -o|--output= --cache-from= --cache-to= --label=
  --network= --secret= --ssh= --builder= --progress= -q|--quiet`;
const PRUNE = "-f|--force -a|--all --filter=";

export const docker: Program = {
  names: "docker",
  options: "-H|--host= -c|--context= --config= -l|--log-level= --tlscacert= --tlscert= --tlskey= -D|--debug",
  switches: "-v --{tls,tlsverify}",
  strictOrder: true,
  idle: "--dry-run",
  commands: {
    build: `${BUILD} -f|--file=`,
    buildx: `${BUILD} -f|--file=`,
    compose: `-f|--file= -p|--project-name= --profile= --env-file= --project-directory= --progress= --ansi= --parallel=
      -e|--env= -v|--volumes -d|--detach`,
    container: `${PRUNE} ${CONTAINER} --volume=`,
    create: RUN,
    exec: "-e|--env= --env-file= -u|--user= -w|--workdir= -d|--detach -i|--interactive -t|--tty",
    image: `${PRUNE} ${BUILD}`,
    push: "-a|--all-tags --platform= -q|--quiet",
    rm: "-f|--force -v|--volumes -l|--link",
    rmi: "-f|--force",
    run: RUN,
    system: PRUNE,
    volume: PRUNE,
  },
  synonyms: [
    ...["push", "pull", "tag", "save", "load"].map((verb) => `${verb}, image ${verb}`),
    ...["run", "exec", "create", "start", "stop", "restart", "kill", "cp", "commit"].map(
      (verb) => `${verb}, container ${verb}`,
    ),
    "build, image build, buildx build, buildx b, builder build",
    "rmi, image rm, image remove",
    "rm, container rm, container remove",
    "volume rm, volume remove",
    "network rm, network remove",
    "ps, container ls, container list, container ps",
  ],
};

export const kubectl: Program = {
  names: "kubectl",
  // It reads a subcommand's options before the subcommand too.
  options: `-n|--namespace= --context= --cluster= --kubeconfig= --kuberc= --user= --username= --password= -s|--server= --token=
    --as= --as-group= --as-uid= --cache-dir= --certificate-authority= --client-certificate= --client-key=
    --tls-server-name= --request-timeout= --log-flush-frequency= --profile= --profile-output= --vmodule= -v|--v=
    -o|--output= -l|--selector= --field-selector= -c|--container= -f|--filename= -k|--kustomize= --grace-period=
    --timeout= --raw= --template= --subresource= --field-manager= --replicas= -A|--all-namespaces -R|--recursive`,
  switches: "--{insecure-skip-tls-verify,match-server-version,warnings-as-errors,disable-compression}",
  idle: "-h --dry-run",
  commands: {
    exec: "-i|--stdin -t|--tty",
    get: "-L|--label-columns= --sort-by= -w|--watch",
    logs: "-f|--follow -p|--previous --tail= --since=",
    patch: "-p|--patch= --patch-file= --type=",
  },
};
