import { AGENT_HOSTS, AGENT_SETTINGS, AGENT_STATE } from "../src/agents/catalogue.ts";
import changelogFollowsCode from "./changelog-follows-code.ap" with { type: "text" };
import { CHECK_PACKS } from "./checks.ts";
import ciNeedsApproval from "./ci-needs-approval.ap" with { type: "text" };
import conventionalCommits from "./conventional-commits.ap" with { type: "text" };
import dependenciesNeedApproval from "./dependencies-need-approval.ap" with { type: "text" };
import docsFollowCode from "./docs-follow-code.ap" with { type: "text" };
import generatedReadOnly from "./generated-read-only.ap" with { type: "text" };
import githubReadOnly from "./github-read-only.ap" with { type: "text" };
import hiddenTokens from "./hidden-tokens.ap" with { type: "text" };
import lockfilesReadOnly from "./lockfiles-read-only.ap" with { type: "text" };
import networkAllowList from "./network-allow-list.ap" with { type: "text" };
import noCommitsOnMain from "./no-commits-on-main.ap" with { type: "text" };
import noCommittedSecrets from "./no-committed-secrets.ap" with { type: "text" };
import noDeletingTests from "./no-deleting-tests.ap" with { type: "text" };
import noDestructiveGit from "./no-destructive-git.ap" with { type: "text" };
import noForcePush from "./no-force-push.ap" with { type: "text" };
import noNewSuppressions from "./no-new-suppressions.ap" with { type: "text" };
import noOutsideSignals from "./no-outside-signals.ap" with { type: "text" };
import noPlanting from "./no-planting.ap" with { type: "text" };
import noPublishing from "./no-publishing.ap" with { type: "text" };
import noPushToMain from "./no-push-to-main.ap" with { type: "text" };
import noSkipHooks from "./no-skip-hooks.ap" with { type: "text" };
import nodePackageManager from "./node-package-manager.ap" with { type: "text" };
import pushNeedsApproval from "./push-needs-approval.ap" with { type: "text" };
import pythonPackageManager from "./python-package-manager.ap" with { type: "text" };
import readOnlyReviewer from "./read-only-reviewer.ap" with { type: "text" };
import regenerateAfterSchema from "./regenerate-after-schema.ap" with { type: "text" };
import secretsStayLocal from "./secrets-stay-local.ap" with { type: "text" };
import unreadableCredentials from "./unreadable-credentials.ap" with { type: "text" };
import vendoredReadOnly from "./vendored-read-only.ap" with { type: "text" };
import workspace from "./workspace.ap" with { type: "text" };

const TEMPLATES: Record<string, string> = {
  ...CHECK_PACKS,
  "changelog-follows-code": changelogFollowsCode,
  "ci-needs-approval": ciNeedsApproval,
  "conventional-commits": conventionalCommits,
  "dependencies-need-approval": dependenciesNeedApproval,
  "docs-follow-code": docsFollowCode,
  "generated-read-only": generatedReadOnly,
  "github-read-only": githubReadOnly,
  "hidden-tokens": hiddenTokens,
  "lockfiles-read-only": lockfilesReadOnly,
  "network-allow-list": networkAllowList,
  "no-commits-on-main": noCommitsOnMain,
  "no-committed-secrets": noCommittedSecrets,
  "no-deleting-tests": noDeletingTests,
  "no-destructive-git": noDestructiveGit,
  "no-force-push": noForcePush,
  "no-outside-signals": noOutsideSignals,
  "no-planting": noPlanting,
  "no-new-suppressions": noNewSuppressions,
  "no-publishing": noPublishing,
  "no-push-to-main": noPushToMain,
  "no-skip-hooks": noSkipHooks,
  "node-package-manager": nodePackageManager,
  "push-needs-approval": pushNeedsApproval,
  "python-package-manager": pythonPackageManager,
  "read-only-reviewer": readOnlyReviewer,
  "regenerate-after-schema": regenerateAfterSchema,
  "secrets-stay-local": secretsStayLocal,
  "unreadable-credentials": unreadableCredentials,
  "vendored-read-only": vendoredReadOnly,
  workspace,
};

/** Lists that a pack's file may use without declaring them. */
const SHARED_LISTS: Record<string, string[]> = {
  "$source-files": ["*.{js,jsx,mjs,cjs,ts,tsx,mts,cts,vue,svelte,py,go,rs,c,h,cc,cpp,hpp,java,kt,rb,php,cs,swift}"],
  "$agent-hosts": AGENT_HOSTS,
  "$agent-settings": AGENT_SETTINGS,
  "$agent-state": AGENT_STATE,
};

const withSharedLists = (text: string): string =>
  text.replace(/\$[a-z]+(-[a-z]+)+/g, (name) => SHARED_LISTS[name]?.map((each) => `"${each}"`).join(" ") ?? name);

/** The text of each pack, by the name that `use` gives. */
export const PACKS: Record<string, string> = Object.fromEntries(
  Object.entries(TEMPLATES)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, text]) => [name, withSharedLists(text)]),
);
