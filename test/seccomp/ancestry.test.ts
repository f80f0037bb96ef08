/**
 * With kernel.yama.ptrace_scope=1, as on Ubuntu, only an ancestor may read a process's memory, copy its descriptors or
 * trace it. These steps need each of those, for processes that have done what they can to leave the family.
 */

import { expect, test } from "bun:test";
import { listenOnLoopback } from "../support/listener.ts";
import { createProject } from "../support/project.ts";

const INTERRUPTED = `
import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
for n in range(200): os.mkdir(f"{os.environ['TMPDIR']}/{n}")
signal.setitimer(signal.ITIMER_REAL, 0)`;

test("a daemon, a sandboxed process and a traced one are judged and served like any other", async () => {
  const [open, closed] = [await listenOnLoopback(), await listenOnLoopback()];
  const project = await createProject({
    policy: `source SECRET = file ".env"
      rule vendored: block write "vendor/**"
      rule leak: block write "docs/**" if SECRET
      rule closed: block connect "*:${closed.port}"
      rule tags: block exec "git" "tag"`,
    env: { INTERRUPTED },
    programs: {
      work: `#!/bin/bash
        : >src/$1 && echo $1 >/dev/tcp/127.0.0.1/${open.port} || exit 1
        (: >vendor/$1) || (: >/dev/tcp/127.0.0.1/${closed.port}) || git tag $1 || cp .env docs/$1 || echo $1 is governed`,
    },
  });
  const run = await project.steps(`
    mkfifo ../orphaned ../done
    (setsid bash -c "read <../orphaned; work daemon; $(declare -f py); py \\"\\$INTERRUPTED\\" && echo not interrupted" >../done &)
    exec 5<../done; echo >../orphaned; cat <&5
    bwrap --unshare-user --unshare-pid --dev-bind / / --proc /proc work sandbox
    strace -f -o /dev/null work traced
    py 'ctypes.CDLL(None).prctl(4, 0); open("src/not-dumpable", "w")'`);
  expect(run.stdout).toStartWith("daemon is governed\nnot interrupted\nsandbox is governed\ntraced is governed\n");
  expect(await open.received()).toBe("daemon\nsandbox\ntraced\n");
  expect(run.violations.map(({ rule }) => rule)).toEqual(Array(3).fill(["vendored", "closed", "tags", "leak"]).flat());
});
