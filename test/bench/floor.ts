import { trappedCalls } from "../../src/engine/seccomp/calls/table.ts";
import { buildFilter } from "../../src/engine/seccomp/notify/filter.ts";

/**
 * The least that the seccomp engine could cost: a supervisor in C, under the same filter, that judges nothing.
 * It opens an absolute path for reading in the caller's place, and lets every other call through unread.
 */
export function floorProgram(): string {
  const coverage = { reads: true, network: true };
  const names = trappedCalls(coverage).map(([name]) => name);
  const headers =
    "errno fcntl linux/filter linux/seccomp signal string sys/ioctl sys/prctl sys/syscall sys/uio sys/wait unistd";
  return `#define _GNU_SOURCE
${headers.replace(/(\S+) ?/g, "#include <$1.h>\n")}
static unsigned char filter[] __attribute__((aligned(8))) = {${buildFilter(names, coverage, 1).join()}};
enum { SET_FLAGS = 0x40082104, SYNC_WAKE_UP = 1, WAIT_KILLABLE = 32 };

static void finish(int signal) {
    int status;
    wait(&status);
    _exit(status != 0);
}

static void serve(int listener) {
    struct seccomp_notif notice = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice)) return;
    struct seccomp_notif_resp reply = {notice.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    char path[256] = "";
    int flags = notice.data.args[2];
    struct iovec ours = {path, sizeof path}, theirs = {(void *)notice.data.args[1], sizeof path};
    if (notice.data.nr == SYS_openat && !(flags & (O_ACCMODE | O_CREAT))) process_vm_readv(notice.pid, &ours, 1, &theirs, 1, 0);
    if (*path == '/' && memchr(path, 0, sizeof path) && strncmp(path, "/proc/", 6)) {
        int fd = open(path, flags);
        struct seccomp_notif_addfd gift = {notice.id, SECCOMP_ADDFD_FLAG_SEND, fd, 0, flags & O_CLOEXEC};
        reply = (struct seccomp_notif_resp){notice.id, .error = -errno};
        if (fd >= 0) return ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift), (void)close(fd);
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

int main(int argc, char **argv) {
    int ready[2], listener;
    if (pipe2(ready, O_CLOEXEC)) return 1;
    signal(SIGCHLD, finish);
    int child = fork();
    if (child == 0) {
        struct sock_fprog program = {sizeof filter / 8, (void *)filter};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE, &program);
        _exit(write(ready[1], &listener, sizeof listener) < 0 || execvp(argv[1], argv + 1));
    }
    if (read(ready[0], &listener, sizeof listener) < 0) return 1;
    listener = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, child, 0), listener, 0);
    if (listener < 0) return kill(child, SIGKILL), 1;
    ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
    for (;;) serve(listener);
}
`;
}
