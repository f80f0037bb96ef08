import { isAlive, type Running } from "../support/process.ts";
import { buildProgram } from "./native.ts";

/** The descriptors on which the `pipe` order leaves its ends. */
export const [READ_END, WRITE_END] = [20, 21];

/** Statements that leave a negative `result` on failure. `word` holds the order, and `fd` is closed afterwards. */
const ORDERS = {
  read: "result = fd = open(word[1], O_RDONLY); if (fd >= 0) result = read(fd, line, 1);",
  write: 'result = fd = open(word[1], O_WRONLY | O_CREAT | O_APPEND, 0644); if (fd >= 0) result = write(fd, "x", 1);',
  chmod: "result = chmod(word[1], 0755);",
  mkdir: "result = mkdir(word[1], 0755);",
  remove: "result = remove(word[1]);",
  rename: "result = rename(word[1], word[2]);",
  link: "result = link(word[1], word[2]);",
  connect: `struct sockaddr_in to = {AF_INET, htons(atoi(word[1])), {htonl(INADDR_LOOPBACK)}};
    result = connect(fd = socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&to, sizeof to);`,
  pipe: `int ends[2];
    result = pipe(ends);
    dup2(ends[0], ${READ_END}), dup2(ends[1], ${WRITE_END}), close(ends[0]), close(ends[1]);`,
  send: `result = write(${WRITE_END}, "x", 1);`,
  receive: `result = read(${READ_END}, line, 1);`,
  close: "result = close(atoi(word[1]));",
  // Without a path, the memory is anonymous.
  map: `if (word[1]) fd = open(word[1], O_RDWR);
    mapping = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | (word[1] ? 0 : MAP_ANONYMOUS), fd, 0);
    result = mapping == MAP_FAILED ? -1 : 0;`,
  store: "++*mapping;",
  unmap: "result = munmap(mapping, 1);",
  exec: "result = execv(word[1], word + 1);",
  fork: "if ((result = fork()) > 0) continue;",
  exit: "_exit(atoi(word[1]));",
};

export type Order = [keyof typeof ORDERS, ...(string | number)[]];

/** On SIGUSR1 it reads one order from stdin and carries it out. It answers with its pid and errno, also at its start. */
export function buildPuppet(): Promise<string> {
  const branches = Object.entries(ORDERS).map(([name, text]) => `if (!strcmp(word[0], "${name}")) { ${text} }`);
  return buildProgram(
    "puppet",
    `int main(void) {
      char *mapping = NULL;
      sigset_t turn;
      sigemptyset(&turn);
      sigaddset(&turn, SIGUSR1);
      sigprocmask(SIG_BLOCK, &turn, NULL);
      dprintf(1, "%d 0\\n", getpid());
      for (int signal; !sigwait(&turn, &signal);) {
        char line[16384] = {0}, *word[9] = {0};
        if (read(0, line, sizeof line - 1) <= 0) return 1;
        for (int at = 0; at < 8 && (word[at] = strtok(at ? NULL : line, "\\t")); at++) {}
        int result = 0, fd = -1;
        ${branches.join(" else ")}
        int error = result < 0 ? errno : 0;
        if (fd >= 0) close(fd);
        dprintf(1, "%d %d\\n", getpid(), error);
      }
    }`,
  );
}

/** The puppets of one run, which share its stdin and stdout and act one at a time. */
export class Puppets {
  private answers = 0;

  constructor(private readonly running: Running) {}

  /** The next answer, or undefined if `pid` ends without one. */
  async answer(pid = this.running.child.pid): Promise<{ pid: number; errno: number } | undefined> {
    for (; ; await Bun.sleep(1)) {
      const line = this.running.output.match(/^\d+ \d+$/gm)?.[this.answers];
      if (line) {
        this.answers++;
        return { pid: Number.parseInt(line, 10), errno: Number(line.split(" ")[1]) };
      }
      if (!isAlive(pid)) return undefined;
    }
  }

  async order(pid: number, order: Order): ReturnType<Puppets["answer"]> {
    this.running.child.stdin.write(order.join("\t"));
    await this.running.child.stdin.flush();
    process.kill(pid, "SIGUSR1");
    return this.answer(pid);
  }
}
