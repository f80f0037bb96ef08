import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { HEARING, SENDER_RULES, STRANGERS } from "../e2e/strangers.ts";
import { play } from "../e2e/transcript.ts";
import { createProject } from "../support/project.ts";

test("each datagram to a socket that is not connected is judged by its sender", async () => {
  const project = await createProject({
    policy: `${SENDER_RULES}
      rule wary: block write "public" if WEB`,
    setup: "mkfifo ../request ../reply",
  });
  const strangers = project.spawn(["python3", "-ISc", STRANGERS]);
  const run = await play(
    project,
    `
    ok     assert heard(bound("0.0.0.0"), "127.5.0.1", "127.4.0.1:4567", "127.4.0.1:4568") == ["127.4.0.1:4568"]
    ok     assert heard(bound("::"), "127.5.0.1", "::1", "127.0.0.1") == ["127.0.0.1"]; write("public")
    ok     peer = bound("127.0.0.1"); assert heard(peer, "127.3.0.1") == ["127.3.0.1"]
           read(".env"); assert heard(peer, "127.3.0.1") == []
    EPERM  assert heard(bound("127.0.0.1"), "127.7.0.1") == ["127.7.0.1"]; write("public")
    # The read is already waiting when the datagram comes.
    EPERM  peer = bound("127.0.0.1"); fork(lambda: (until_parent_sleeps(), ask(peer, "127.6.0.1")))
           assert peer.recv(99) == b"127.6.0.1"; write("public")
    `,
    { definitions: HEARING },
  );
  strangers.child.kill();
  expect(run.fired).toEqual(["wary"]);
});
