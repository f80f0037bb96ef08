/** Each operation as C statements that leave `ok` true, and how many of them make a batch. */
const OPERATIONS: Record<string, [statements: string, batch: number]> = {
  open: ["ok = close(open(path, O_RDONLY)) == 0;", 200],
  read: ["ok = pread(file, &byte, 1, 0) == 1;", 200],
  write: ["ok = pwrite(file, &byte, 1, 0) == 1;", 200],
  connect: ["ok = connect(udp, (struct sockaddr *)&address, sizeof address) == 0;", 200],
  fork: ["if (fork() == 0) _exit(0); ok = wait(&status) > 0 && status == 0;", 10],
  exec: ["if (fork() == 0) _exit(execl(argv[0], argv[0], NULL)); ok = wait(&status) > 0 && status == 0;", 10],
};

const BATCHES = 7;

function timedLoop(name: string, statements: string, count: number): string {
  return `
    for (int batch = 0; batch < ${BATCHES}; batch++) {
        double start = now_ns();
        for (int i = 0; i < ${count}; i++) {
            ${statements}
            if (!ok) err(1, "${name}");
        }
        printf("${name}\\t%f\\n", (now_ns() - start) / ${count});
    }`;
}

/** A program that prints `name TAB nanoseconds` for each batch, working on the file that its argument names. */
export function operationsProgram(scale: number): string {
  const loops = Object.entries(OPERATIONS).map(([name, [code, batch]]) => timedLoop(name, code, batch * scale));
  const headers = ["err", "fcntl", "netinet/in", "stdio", "sys/wait", "time", "unistd"];
  return `${headers.map((header) => `#include <${header}.h>`).join("\n")}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc == 1) return 0;
    const char *path = argv[1];
    int ok, status, file = open(path, O_RDWR), udp = socket(AF_INET, SOCK_DGRAM, 0);
    char byte;
    // Connecting a UDP socket sends nothing.
    struct sockaddr_in address = {AF_INET, htons(4000), {htonl(INADDR_LOOPBACK)}};
    ${loops.join("")}
}
`;
}
