/** Prepares a launch for the build servers on loopback, which would compile and run things outside the run. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { CommandLine } from "../run/command-line.ts";
import { findServers } from "../run/outside-servers.ts";

function freePort(): number {
  const listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const { port } = listener;
  listener.stop(true);
  return port;
}

/**
 * Returns whether the run has to ask who listens before it connects to loopback, which takes a millisecond each time.
 * Gradle starts a daemon of its own when it is refused. sccache has to be sent to another port.
 */
export function avoidBuildServers(command: CommandLine, root: string): boolean {
  const servers = findServers().filter(({ usesTcp }) => usesTcp);
  if (servers.some(({ name }) => name === "sccache"))
    command.setVariables({ SCCACHE_SERVER_PORT: String(freePort()), SCCACHE_SERVER_UDS: undefined });
  const usesGradle = ["gradlew", "settings.gradle", "settings.gradle.kts"].some((name) => existsSync(join(root, name)));
  return servers.length > 0 || usesGradle || /sccache/.test(command.variables.RUSTC_WRAPPER ?? "");
}
