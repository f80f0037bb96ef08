import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { atEnd, temporaryFolder } from "../support/cleanup.ts";
import { SYSTEM_PATH } from "../support/fixture.ts";
import { IS_ROOT, mustRun, NOBODY } from "../support/process.ts";
import { createProject, type Project, type ProjectOptions } from "../support/project.ts";

export interface Heard {
  name: string;
  type: string;
  server: string;
  protocol: string;
  bytes: string;
}

const RESOLVER = "nameserver 127.0.0.53\nnameserver ::1\nsearch corp.test\noptions timeout:30\n";
const HOSTS = "127.0.0.1 localhost\n192.0.2.30 Pinned.test neighbour.test # by hand\n192.0.2.31 unlisted.test\n";

const SET_UP = `
  ip link set lo up
  ip address add 192.0.2.1/24 dev lo
  ip address add 2001:db8::1 dev lo nodad
  mount -t tmpfs none /run
  for file in resolv.conf hosts nsswitch.conf; do
    target=$(realpath -m /etc/$file)
    [ -e "$target" ] || install -D /dev/null "$target"
    mount --bind "$1/$file" "$target"
  done
  exec "$2" "$3" "$1"`;

/** The runner's sockets belong to another network namespace, where labels cannot be followed. Pipes stand between. */
const PIPED = 'set -o pipefail; { "$@" </dev/null 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat';

/** A static program that resolves as musl does: from one unconnected socket, checking who answers. */
const MUSL_CLIENT = `
#include <netdb.h>
int main(int count, char **words) {
    struct addrinfo *found, wanted = {.ai_socktype = SOCK_STREAM};
    return getaddrinfo(words[1], "80", &wanted, &found) ||
           connect(socket(found->ai_family, SOCK_STREAM, 0), found->ai_addr, found->ai_addrlen);
}`;

/** A network and mount namespace with nothing but loopback, on which 192.0.2.0/24 stands for the internet. */
export async function openLab() {
  const folder = temporaryFolder();
  const files = {
    "resolv.conf": RESOLVER,
    hosts: HOSTS,
    "nsswitch.conf": "hosts: files dns\n",
    heard: "",
    requests: "",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(`${folder}/${name}`, text);
  const env = { PATH: SYSTEM_PATH };
  const unshare = ["unshare", ...(IS_ROOT ? [] : ["--map-root-user"]), "--net", "--mount", "sh", "-ec", SET_UP];
  // They outlive the deadline that a test's commands have.
  const servers = Bun.spawn([...unshare, "lab", folder, process.execPath, `${import.meta.dir}/servers.ts`], {
    env,
    stderr: "inherit",
  });
  atEnd(() => servers.kill("SIGKILL"));
  servers.unref();
  if ((await servers.stdout.getReader().read()).done) throw new Error("the lab's servers did not start");
  const enter = ["nsenter", `--target=${servers.pid}`, "--net", "--mount"];
  if (!IS_ROOT) enter.push("--user", "--preserve-credentials");
  chmodSync(folder, 0o755);

  function takeNotes(file: string) {
    const lines = readFileSync(`${folder}/${file}`, "utf8").split("\n").filter(Boolean);
    writeFileSync(`${folder}/${file}`, "");
    return lines.map((line) => JSON.parse(line));
  }

  return {
    /** A project whose commands all run in the lab. */
    async project(options: Pick<ProjectOptions, "policy" | "files" | "env">): Promise<Project> {
      const project = await createProject(options);
      project.write({ "../bin/query": readFileSync(`${import.meta.dir}/query.py`, "utf8") });
      const spawn = project.spawn.bind(project);
      const user = project.ordinaryUser && IS_ROOT ? [`--setuid=${NOBODY}`, `--setgid=${NOBODY}`] : [];
      project.spawn = (argv, options) =>
        spawn(["bash", "-c", PIPED, "lab", ...enter, ...user, "env", `--chdir=${project.root}`, ...argv], {
          ...options,
          ordinaryUser: false,
        });
      project.shell = async (script) => {
        const { status, stdout, output } = await project.spawn(["bash", "-ec", script]).finished;
        if (status !== 0) throw new Error(`${script}\nexited with ${status}:\n${output}`);
        return stdout;
      };
      return project;
    },

    async addMuslClient({ top }: Project): Promise<void> {
      await mustRun(["musl-gcc", "-static", "-xc", "-o", `${top}/bin/musl`, "-"], { stdin: MUSL_CLIENT, env });
    },

    /** What the name servers have heard since the last call. */
    heard: (): Heard[] => takeNotes("heard"),
    /** The same for the web server and the proxy. */
    requests: (): { site: string; method: string; path: string; authorization?: string }[] => takeNotes("requests"),
    /** The file of the authority that the web server's certificates come from. */
    authority: `${folder}/authority.pem`,
    setResolver: (text = RESOLVER): void => writeFileSync(`${folder}/resolv.conf`, text),
  };
}
