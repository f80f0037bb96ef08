import { beforeAll, describe, expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { atEnd, temporaryFolder } from "../support/cleanup.ts";
import { CHECKOUT, mustRun, run } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const SCRIPT = readFileSync(`${CHECKOUT}/install.sh`, "utf8");
const OLD_BINARY = "#!/bin/sh\necho old\n";

/** Serves `files` on loopback. The file named `cut` breaks off halfway. */
async function serve(files, cut?) {
  const server = createServer((request, response) => {
    const name = request.url.slice(1);
    if (!(name in files)) return response.writeHead(404).end();
    const body = Buffer.from(files[name]);
    response.writeHead(200, { "content-length": body.length });
    if (name === cut) response.write(body.subarray(0, body.length / 2), () => response.destroy());
    else response.end(body);
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  atEnd(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

const fileName = (version) => `actplane-${version}-linux-${process.arch}.gz`;
const standIn = (version) => `#!/bin/sh\n[ "$1" = doctor ] && echo "doctor ran" || echo "actplane ${version}"\n`;

function release(versions, program = standIn) {
  const files = Object.fromEntries(versions.map((version) => [fileName(version), Bun.gzipSync(program(version))]));
  const sums = Object.entries(files).map(([name, bytes]) => `${Bun.SHA256.hash(bytes, "hex")}  ${name}\n`);
  return { ...files, SHA256SUMS: sums.join(""), "install.sh": SCRIPT };
}

/** A user who already has an older binary, in a prefix whose name needs quoting. */
async function user() {
  const project = await createProject({ files: { "../home/my tools/bin/actplane": OLD_BINARY } });
  const bin = `${project.home}/my tools/bin`;
  project.env.ACTPLANE_PREFIX = `${project.home}/my tools`;
  return {
    project,
    install: (url, env = {}) =>
      project.spawn(["sh", "-c", `curl -fsS ${url}/install.sh | sh`], { env: { ACTPLANE_RELEASE_URL: url, ...env } })
        .finished,
    installed: () => Object.fromEntries(readdirSync(bin).map((name) => [name, project.read(`${bin}/${name}`)])),
  };
}

describe("install.sh, piped", () => {
  test("replaces the old binary, ends with doctor, and uninstalls", async () => {
    const { project, install, installed } = await user();
    const outcome = await install(await serve(release(["1.2.3"])));
    expect(outcome).toMatchObject({ status: 0, stderr: "" });
    expect(outcome.stdout).toContain("Installed actplane 1.2.3");
    expect(outcome.stdout).toContain("to your PATH");
    expect(outcome.stdout).toEndWith("doctor ran\n");
    expect(installed()).toEqual({ actplane: standIn("1.2.3") });

    await project.shell("sh -s -- --uninstall", { stdin: SCRIPT });
    expect(installed()).toEqual({});
  });

  test("ACTPLANE_VERSION picks a file, and a folder where the address has {version}", async () => {
    const { install, installed } = await user();
    const url = await serve(release(["1.0.0", "2.0.0"]));
    await install(url, { ACTPLANE_VERSION: "v1.0.0", ACTPLANE_PREFIX: "~/my tools" });
    expect(installed()).toEqual({ actplane: standIn("1.0.0") });

    const nested = Object.entries(release(["3.0.0"])).map(([name, body]) => [`v3.0.0/${name}`, body]);
    const folder = `${await serve(Object.fromEntries(nested))}/v{version}/`;
    await install(url, { ACTPLANE_VERSION: "3.0.0", ACTPLANE_RELEASE_URL: folder });
    expect(installed()).toEqual({ actplane: standIn("3.0.0") });
  });

  const good = release(["1.0.0"]);
  test.each([
    ["a wrong checksum", { files: { ...good, [fileName("1.0.0")]: Bun.gzipSync(standIn("6.6.6")) } }, "SHA-256"],
    ["a cut download", { files: good, cut: fileName("1.0.0") }, "could not download"],
    ["cut checksums", { files: good, cut: "SHA256SUMS" }, "could not download"],
    ["a missing release", { files: { "install.sh": SCRIPT } }, "could not download"],
    ["a missing version", { files: good, env: { ACTPLANE_VERSION: "9.9.9" } }, "has no actplane 9.9.9"],
    ["an open choice of versions", { files: release(["1.0.0", "2.0.0"]) }, "ACTPLANE_VERSION"],
    ["a binary that cannot run", { files: release(["1.0.0"], () => "#!/no/loader\n") }, "does not run here"],
    ["no address", { files: good, env: { ACTPLANE_RELEASE_URL: "" } }, "set ACTPLANE_RELEASE_URL"],
    ["an unwritable prefix", { files: good, env: { ACTPLANE_PREFIX: "/dev/null" } }, "cannot write to"],
  ])("%s is named and changes nothing", async (_, { files, cut, env }, message) => {
    const { install, installed } = await user();
    const outcome = await install(await serve(files, cut), env);
    expect(outcome.stderr).toContain(message);
    expect(outcome.status).toBe(1);
    expect(installed()).toEqual({ actplane: OLD_BINARY });
  });

  test("a script cut at any line, or anywhere in its last, does nothing", async () => {
    const { project, installed } = await user();
    const env = { ACTPLANE_RELEASE_URL: await serve(good) };
    const whole = SCRIPT.trimEnd();
    for (let length = 1; length < whole.length; length++) {
      if (whole[length] !== "\n" && length < whole.lastIndexOf("\n")) continue;
      await project.spawn(["sh"], { stdin: whole.slice(0, length), env }).finished;
      expect(installed()).toEqual({ actplane: OLD_BINARY });
    }
  });
});

describe("from a clone", () => {
  let clone: string;
  beforeAll(async () => {
    clone = temporaryFolder();
    await mustRun(["git", "clone", "--quiet", `file://${CHECKOUT}`, clone]);
  });

  test("install.sh builds from source", async () => {
    const prefix = temporaryFolder();
    // The release below is built the default way.
    const env = { ...process.env, ACTPLANE_PREFIX: prefix, ACTPLANE_BUILD: "bytecode" };
    const outcome = await run([`${clone}/install.sh`], { cwd: "/", env });
    expect(outcome.output).toContain("Installed actplane");
    expect(outcome.status).toBe(0);
    expect((await mustRun([`${prefix}/bin/actplane`, "--version"])).stdout).toStartWith("actplane ");
  });

  test("a release, piped in by an ordinary user, writes a policy that refuses an untested commit", async () => {
    const files = {};
    const url = await serve(files);
    await mustRun([`${clone}/scripts/release`, "--arch", process.arch, "--unchecked", "--url", url]);
    const folder = `${clone}/dist/release`;
    for (const name of readdirSync(folder)) files[name] = readFileSync(`${folder}/${name}`);
    await mustRun(["sha256sum", "--check", "SHA256SUMS"], { cwd: folder });
    for (const part of ["Bun", "libbpf1", "libelf1", "zlib1g", "cac", "picocolors"]) {
      expect(files["NOTICES.txt"].toString()).toContain(`\n${part}`);
    }

    const project = await createProject({ files: { "go.mod": "module sample\n" }, ordinaryUser: true });
    await project.shell(`rm "$TOP/bin/actplane"; curl -fsS ${url}/install.sh | sh; ~/.local/bin/actplane init`);
    const governed = (script) =>
      project.spawn([`${project.home}/.local/bin/actplane`, "exec", "--", "sh", "-c", script]).finished;

    const refused = await governed("echo // >>src/main.go; git commit -qam untested");
    expect(refused.stderr).toContain("blocked committing to main");
    expect(await governed("go test ./... && git commit -qam tested")).toMatchObject({ status: 0 });
    expect(await project.shell("git log --format=%s")).toBe("tested\nFirst commit\n");
  });
});
