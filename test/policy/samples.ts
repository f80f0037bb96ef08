import { PACKS } from "../../policies/index.ts";

/** Uses every construct of the language. */
export const TOUR = `# A tour.
use "no-force-push"
let code = "*.go" "go.mod"
let go-test = "go" "test"

rule tested:
  block exec "git" "commit" without "--dry-run" with "CI=*" in "./**"  # why not
    unless after exec $go-test exits 0 or exec "make"
      since write $code except "*.log"
  because "Run the \\"tests\\" # first."

source SECRET = file ".env" except "test/**"
source REMOTE = endpoint "*.example.com:443" "10.0.0.0/8"
source REVIEW = exec "reviewer"
declassify SECRET by exec "redact"
endorse SEEN by exec "look"
fresh SECRET under exec "agent"
trust exec "tools/**"
trust endpoint "unix:/run/x.sock"

rule données:
  kill connect endpoint "*" if (SECRET or REMOTE) and not HARNESS unless target "localhost"
  notify exec "rm" if args "-r" and not SEEN unless lineage-includes exec "make" or approved
  block unlink file "café/{a,b}/[0-9]*" if REVIEW and true unless target not "*.md"
  notify finish if after create "specs/"

test "a pass":
  exec "go" "test" exits 0
  approve données
  read ".env"
  finish => allow
`;

export const SAMPLES = [TOUR, ...Object.values(PACKS)];

/** What a policy means, without where it was written. */
export function meaning({ texts, files, ...policy }) {
  return JSON.parse(JSON.stringify(policy, (key, value) => (key === "span" ? undefined : value)));
}

export const SITE = {
  root: "/project",
  home: "/home/user",
  worktrees: [],
  resolve: (path) => path,
  environment: {},
  inheritedFiles: [],
};

/** The error that `action` throws. */
export function thrownBy(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  throw new Error("nothing was thrown");
}
