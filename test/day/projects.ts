// The projects of the working day. Their dependencies are local, so no step needs the network.
import { readdirSync } from "node:fs";

export interface DayProject {
  files: Record<string, string>;
  /** Shell text that runs before `actplane init`. */
  setup?: string;
  env?: Record<string, string>;
}

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

const node: DayProject = {
  files: {
    ".gitignore": "node_modules/\n.env\n.port\n",
    ".env.example": "TOKEN=\n",
    "package.json": json({
      name: "sample",
      version: "1.0.0",
      scripts: { test: "node --test test/*.js", lint: "node --check src/sum.js" },
      dependencies: { helper: "file:../elsewhere/helper-1.0.0.tgz" },
    }),
    "src/sum.js": 'exports.sum = (a, b) => a + b + require("helper").zero;\n',
    "src/server.js": `const server = require("http").createServer((_, reply) => reply.end("ok"));
server.listen(0, "localhost", () => require("fs").writeFileSync(".port", String(server.address().port)));\n`,
    "test/sum.test.js": 'require("node:assert").equal(require("../src/sum.js").sum(1, 2), 3);\n',
    "../elsewhere/helper/package.json": json({ name: "helper", version: "1.0.0" }),
    "../elsewhere/helper/index.js": "exports.zero = 0;\n",
    "../elsewhere/formatter/package.json": json({ name: "formatter", version: "1.0.0", bin: "index.js" }),
    "../elsewhere/formatter/index.js": "#!/usr/bin/env node\n",
    // Packages are often published with their authors' settings.
    "../elsewhere/formatter/.vscode/tasks.json": json({ tasks: [{ label: "build", command: "make" }] }),
  },
  setup: "cd ../elsewhere; npm pack --silent ./helper ./formatter; rm -rf ~/.npm",
  env: { npm_config_offline: "true", npm_config_update_notifier: "false" },
};

const PYTHON_BUILD = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n';

const python: DayProject = {
  files: {
    ".gitignore": ".venv/\n__pycache__/\n*.egg-info/\nbuild/\ndist/\n.env\n",
    "pyproject.toml": `${PYTHON_BUILD}[project]\nname = "total"\nversion = "1.0"\n[tool.pytest.ini_options]\n`,
    "src/total/__init__.py": "def total(a, b):\n    return a + b\n",
    "tests/test_total.py": "from total import total\n\n\ndef test_total():\n    assert total(1, 2) == 3\n",
    "../elsewhere/helper/pyproject.toml": `${PYTHON_BUILD}[project]\nname = "helper"\nversion = "1.0"\n`,
    "../elsewhere/helper/helper.py": "ZERO = 0\n",
  },
  setup: "cd ../elsewhere; python3 -m pip wheel -q --no-index --no-build-isolation --no-cache-dir ./helper",
  env: { PIP_DISABLE_PIP_VERSION_CHECK: "1" },
};

const go: DayProject = {
  files: {
    ".gitignore": "/bin/\n/.worktrees/\n.env\n",
    "go.mod": "module example.com/sample\n\ngo 1.19\n",
    "sum/sum.go": "package sum\n\nfunc Sum(a, b int) int { return a + b }\n",
    "sum/sum_test.go":
      'package sum\n\nimport "testing"\n\nfunc TestSum(t *testing.T) {\n\tif Sum(1, 2) != 3 {\n\t\tt.Fail()\n\t}\n}\n',
    "cmd/sum/main.go": 'package main\n\nimport "example.com/sample/sum"\n\nfunc main() { println(sum.Sum(1, 2)) }\n',
  },
  env: { GOPROXY: "off" },
};

const rust: DayProject = {
  files: {
    ".gitignore": "target/\n.env\n",
    "Cargo.toml": '[package]\nname = "sample"\nversion = "0.1.0"\nedition = "2021"\n\n[workspace]\n',
    "src/lib.rs": "pub fn sum(a: u8, b: u8) -> u8 { a + b }\n#[test]\nfn adds() { assert_eq!(sum(1, 2), 3); }\n",
  },
  env: { CARGO_NET_OFFLINE: "true", USER: "test" },
};

const DEBIAN_MAVEN = "/usr/share/maven-repo";

function mavenPlugin(name: string): string {
  const versions = readdirSync(`${DEBIAN_MAVEN}/org/apache/maven/plugins/maven-${name}-plugin`);
  const newest = versions.sort((a, b) => a.localeCompare(b, "en", { numeric: true })).at(-1);
  return `<plugin><artifactId>maven-${name}-plugin</artifactId><version>${newest}</version></plugin>`;
}

const java = (): DayProject => ({
  files: {
    ".gitignore": "target/\n.env\n",
    "pom.xml": `<project><modelVersion>4.0.0</modelVersion>
<groupId>sample</groupId><artifactId>sample</artifactId><version>1.0</version>
<properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
<dependencies><dependency>
<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope>
</dependency></dependencies>
<build><plugins>${["resources", "compiler", "surefire", "jar", "install"].map(mavenPlugin).join("\n")}</plugins></build>
</project>\n`,
    "src/main/java/sample/Sum.java":
      "package sample; public class Sum { public static int of(int a, int b) { return a + b; } }\n",
    "src/test/java/sample/SumTest.java":
      "package sample; public class SumTest { @org.junit.Test public void adds() { assert Sum.of(1, 2) == 3; } }\n",
    "../home/.m2/settings.xml": `<settings><mirrors><mirror>
<id>debian</id><mirrorOf>*</mirrorOf><url>file://${DEBIAN_MAVEN}</url>
</mirror></mirrors></settings>\n`,
  },
  // Java takes the home folder from the password file, and not from HOME.
  setup: 'echo "MAVEN_OPTS=\\"-Duser.home=$HOME -XX:TieredStopAtLevel=1\\"" >~/.mavenrc',
});

const tools: DayProject = {
  files: {
    ".gitignore": "/build/\n.env\n",
    "CMakeLists.txt":
      "cmake_minimum_required(VERSION 3.20)\nproject(sample C)\nenable_testing()\n" +
      "add_executable(sample src/main.c)\nadd_test(NAME sample COMMAND sample)\n",
    "src/main.c": "int main(void) { return 0; }\n",
    "../home/.ssh/config": "Host example.com\n  User git\n",
    "../home/.ssh/known_hosts": "",
  },
  setup: `
    ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519
    export GNUPGHOME=$TOP/elsewhere/keys; mkdir -m 700 $GNUPGHOME
    gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.com>' ed25519
    git branch signed $(git commit-tree -S -m Signed HEAD^{tree})
    cd ../elsewhere; echo release >release.txt; gpg -q --detach-sign release.txt; gpg --export >release.pub
    gpgconf --kill all`,
  env: { TERM: "xterm", SHELL: "/bin/bash" },
};

export const PROJECTS: Record<string, () => DayProject> = {
  node: () => node,
  python: () => python,
  go: () => go,
  rust: () => rust,
  java,
  tools: () => tools,
};
