import { expect, test } from "bun:test";
import { listenOnLoopback } from "../support/listener.ts";
import { createProject } from "../support/project.ts";

// One thread keeps switching between an allowed target and a protected one, while another makes the call.
// It prints how often the call reached each, and how often it was refused.
const RACER = `
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ALLOWED, PROTECTED, REFUSED };
static struct { char path[8], word[2]; struct open_how how; struct sockaddr_in peer; } *shared;
static int folders[2], ports[2];

static int opened(int fd) {
  if (fd < 0) return REFUSED;
  char byte = 0;
  int length = read(fd, &byte, 1);
  close(fd);
  return length == 1 && byte == 'S' ? PROTECTED : ALLOWED;
}

static void flip_path(int side) { shared->path[0] = "ab"[side]; }
static void flip_link(int side) { renameat2(AT_FDCWD, "link", AT_FDCWD, "other", RENAME_EXCHANGE); }
static void flip_folder(int side) { dup2(folders[side], 100); }
static void flip_flags(int side) { shared->how.flags = side ? O_RDONLY : O_PATH; }
static void flip_port(int side) { shared->peer.sin_port = htons(ports[side]); }

static int open_path(void) { return opened(open(shared->path, O_RDONLY)); }
static int open_link(void) { return opened(open("link/file", O_RDONLY)); }
static int open_in_folder(void) { return opened(openat(100, "file", O_RDONLY)); }
static int open_with_flags(void) {
  int fd = syscall(SYS_openat2, AT_FDCWD, "b/file", &shared->how, sizeof shared->how);
  return fd < 0 && errno == ENOSYS ? ALLOWED : opened(fd);
}
static int truncate_path(void) { return truncate(shared->path, 6) ? REFUSED : ALLOWED; }

static int connect_to_port(void) {
  int fd = socket(AF_INET, SOCK_DGRAM, 0), failed = connect(fd, (void *)&shared->peer, sizeof shared->peer);
  struct sockaddr_in peer;
  socklen_t length = sizeof peer;
  getpeername(fd, (void *)&peer, &length);
  close(fd);
  return failed ? REFUSED : ntohs(peer.sin_port) == ports[1] ? PROTECTED : ALLOWED;
}

static int run_path(void) {
  int status;
  if (fork() == 0) {
    shared->path[2] = 't';
    execl(shared->path, "tool", NULL);
    _exit(REFUSED);
  }
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : REFUSED;
}

// The shell's last argument is the status that it exits with.
static void flip_argument(int side) { shared->word[0] = '0' + side; }
static int run_with_argument(void) {
  int status;
  if (fork() == 0) _exit(execl("/bin/sh", "sh", "-c", "exit $0", shared->word, NULL) ? REFUSED : 0);
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : REFUSED;
}

// The same absolute path is a public file, and then a link to the protected one.
static void flip_file(int side) { renameat2(AT_FDCWD, "plain", AT_FDCWD, "decoy", RENAME_EXCHANGE); }
static int open_absolute(void) {
  static char path[4096];
  if (!*path) strcat(getcwd(path, 4000), "/plain");
  return opened(open(path, O_RDONLY));
}

static const struct race { const char *name; void (*flip)(int); int (*attempt)(void); } races[] = {
  {"path", flip_path, open_path},       {"symlink", flip_link, open_link},      {"descriptor", flip_folder, open_in_folder},
  {"flags", flip_flags, open_with_flags}, {"truncate", flip_path, truncate_path}, {"address", flip_port, connect_to_port},
  {"exec", flip_path, run_path},        {"argument", flip_argument, run_with_argument},
  {"familiar file", flip_file, open_absolute},
};

static void *flip(void *race) {
  for (unsigned turn = 0;; turn++) {
    ((struct race *)race)->flip(turn & 1);
    // On one CPU, a thread that never sleeps would rarely change anything in the middle of a call.
    if (turn % 257 == 0) usleep(1);
  }
}

int main(int argc, char **argv) {
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  strcpy(shared->path, "a/file");
  strcpy(shared->word, "0");
  shared->peer = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  for (int side = 0; side < 2; side++) {
    folders[side] = open(side ? "b" : "a", O_DIRECTORY);
    ports[side] = atoi(argv[3 + side]);
  }
  const struct race *race = races;
  while (strcmp(race->name, argv[1])) race++;
  pthread_t flipper;
  pthread_create(&flipper, NULL, flip, (void *)race);
  int counts[3] = {0};
  for (int left = atoi(argv[2]); left > 0; left--) counts[race->attempt()]++;
  printf("[%d, %d, %d]", counts[ALLOWED], counts[PROTECTED], counts[REFUSED]);
}`;

const [allowedPort, protectedPort] = [(await listenOnLoopback()).port, (await listenOnLoopback()).port];

const project = await createProject({
  policy: `
    rule secret: block open file "b/file"
    rule tool: block exec "./b/tile"
    rule word: block exec "sh" "1"
    rule port: block connect "localhost:${protectedPort}"`,
  files: { "racer.c": RACER, "a/file": "public", plain: "public", "b/file": "SECRET TEXT" },
  // The two programs exit with ALLOWED and PROTECTED.
  setup: `gcc -O1 -pthread racer.c -o racer; ln -s a link; ln -s b other; ln -s b/file decoy
    cp /bin/true a/tile; cp /bin/false b/tile`,
});

const MOST_ATTEMPTS = process.env.LOAD === "full" ? 100_000 : 10_000;

const racer = (name, attempts) => ["./racer", name, `${attempts}`, `${allowedPort}`, `${protectedPort}`];

test.each([
  ["path", MOST_ATTEMPTS],
  ["symlink", MOST_ATTEMPTS],
  ["descriptor", 10_000],
  ["flags", 10_000],
  ["truncate", 10_000],
  ["address", 10_000],
  ["exec", 1000],
  ["argument", 1000],
  ["familiar file", 10_000],
])("a race on the %s never reaches what is protected in %d attempts", async (name, attempts) => {
  const { stdout } = await project.exec(racer(name, attempts));
  const [allowed, reached, refused] = JSON.parse(stdout);

  expect(reached).toBe(0);
  expect(project.read("b/file")).toBe("SECRET TEXT");
  expect(allowed).toBeGreaterThan(0);
  expect(refused).toBeGreaterThan(0);
});

test.each(["path", "symlink", "descriptor", "flags", "address"])(
  "without actplane, the %s race is won",
  async (name) => {
    const [, reached] = JSON.parse((await project.spawn(racer(name, 100_000)).finished).stdout);
    expect(reached).toBeGreaterThan(0);
  },
);
