/** Times connections and downloads through the relay, in the tests' own network. Run by `scripts/bench relay`. */
import { openLab } from "../names/lab.ts";
import { cleanUp } from "../support/cleanup.ts";

const CONNECTIONS = 10_000;
const MEBIBYTES = 10 * 1024;
const POLICIES = {
  native: undefined,
  "rule on names": 'block connect "*" except "api.test"',
  decrypted: 'secret "GH_TOKEN" for "api.test"',
};
const BATCHES = 10;

/** Prints the seconds that each batch took, and after it the launcher's anonymous memory in kB. */
const batches = (name: string, command: string): string => `
  for n in $(seq ${BATCHES}); do
    printf '${name} '; { time ${command} >/dev/null; } 2>&1
    printf '${name}-memory '; awk '/^RssAnon/ { print $2 }' /proc/$PPID/status
  done`;

const CURL = "curl --silent --fail --http1.1";
const ROUNDS = `set -e; TIMEFORMAT=%R
  ${batches("connections", `${CURL} --header 'Connection: close' 'https://api.test/[1-${CONNECTIONS / BATCHES}]?unnoted'`)}
  ${batches("download", `${CURL} 'https://api.test/large?mebibytes=${MEBIBYTES / BATCHES}&unnoted'`)}`;

const lab = await openLab();
try {
  console.log("| | ms for a connection | MiB/s | launcher's MB over the connections | over the download |");
  console.log("| --- | ---: | ---: | ---: | ---: |");
  for (const [name, policy] of Object.entries(POLICIES)) {
    const env = { SSL_CERT_FILE: lab.authority, GH_TOKEN: "ghp_made0up7Qz4LmX9vT2bK8wR5nY" };
    const project = await lab.project({ policy, env, files: { "rounds.sh": ROUNDS } });
    const launch = policy ? ["actplane", "exec", "--quiet", "--engine", "seccomp", "--"] : [];
    const { status, output } = await project.spawn([...launch, "bash", "rounds.sh"], { deadlineMs: 900_000 }).finished;
    if (status !== 0) throw new Error(output);
    const samples = (of: string) =>
      [...output.matchAll(new RegExp(`^${of} (.+)`, "gm"))].map(([, text]) => Number(text));
    const memory = (of: string) => {
      const megabytes = samples(`${of}-memory`).map((kilobytes) => Math.round(kilobytes / 1000));
      return policy ? `${megabytes[0]}, ${megabytes[BATCHES / 2 - 1]}, ${megabytes.at(-1)}` : "";
    };
    const connection = (Math.min(...samples("connections")) * 1000 * BATCHES) / CONNECTIONS;
    const speed = MEBIBYTES / BATCHES / Math.min(...samples("download"));
    console.log(
      `| ${name} | ${connection.toFixed(2)} | ${Math.round(speed)} | ${memory("connections")} | ${memory("download")} |`,
    );
  }
} finally {
  await cleanUp();
}
