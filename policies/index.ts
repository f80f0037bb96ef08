import { AGENT_HOSTS, AGENT_SETTINGS, AGENT_STATE } from "../src/agents/catalogue.ts";
import changelogFollowsCode from "./changelog-follows-code.ap" with { type: "text" };
import ciNeedsApproval from "./ci-needs-approval.ap" with { type: "text" };
import dependenciesNeedApproval from "./dependencies-need-approval.ap" with { type: "text" };
import docsFollowCode from "./docs-follow-code.ap" with { type: "text" };
import formatBeforeCommit from "./format-before-commit.ap" with { type: "text" };
import formatBeforeFinish from "./format-before-finish.ap" with { type: "text" };
import generatedReadOnly from "./generated-read-only.ap" with { type: "text" };
import lintBeforeCommit from "./lint-before-commit.ap" with { type: "text" };
import lintBeforeFinish from "./lint-before-finish.ap" with { type: "text" };
import lockfilesReadOnly from "./lockfiles-read-only.ap" with { type: "text" };
import networkAllowList from "./network-allow-list.ap" with { type: "text" };
import noDeletingTests from "./no-deleting-tests.ap" with { type: "text" };
import noDestructiveGit from "./no-destructive-git.ap" with { type: "text" };
import noForcePush from "./no-force-push.ap" with { type: "text" };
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
import testsBeforeCommit from "./tests-before-commit.ap" with { type: "text" };
import testsBeforeFinish from "./tests-before-finish.ap" with { type: "text" };
import testsBeforePush from "./tests-before-push.ap" with { type: "text" };
import unreadableCredentials from "./unreadable-credentials.ap" with { type: "text" };
import vendoredReadOnly from "./vendored-read-only.ap" with { type: "text" };
import workspace from "./workspace.ap" with { type: "text" };

const TEMPLATES: Record<string, string> = {
  "changelog-follows-code": changelogFollowsCode,
  "ci-needs-approval": ciNeedsApproval,
  "dependencies-need-approval": dependenciesNeedApproval,
  "docs-follow-code": docsFollowCode,
  "format-before-commit": formatBeforeCommit,
  "format-before-finish": formatBeforeFinish,
  "generated-read-only": generatedReadOnly,
  "lint-before-commit": lintBeforeCommit,
  "lint-before-finish": lintBeforeFinish,
  "lockfiles-read-only": lockfilesReadOnly,
  "network-allow-list": networkAllowList,
  "no-deleting-tests": noDeletingTests,
  "no-destructive-git": noDestructiveGit,
  "no-force-push": noForcePush,
  "no-planting": noPlanting,
  "no-publishing": noPublishing,
  "no-push-to-main": noPushToMain,
  "no-skip-hooks": noSkipHooks,
  "node-package-manager": nodePackageManager,
  "push-needs-approval": pushNeedsApproval,
  "python-package-manager": pythonPackageManager,
  "read-only-reviewer": readOnlyReviewer,
  "regenerate-after-schema": regenerateAfterSchema,
  "secrets-stay-local": secretsStayLocal,
  "tests-before-commit": testsBeforeCommit,
  "tests-before-finish": testsBeforeFinish,
  "tests-before-push": testsBeforePush,
  "unreadable-credentials": unreadableCredentials,
  "vendored-read-only": vendoredReadOnly,
  workspace,
};

/** Lists that a pack's file may use without declaring them. */
const AGENT_LISTS: Record<string, string[]> = {
  "$agent-hosts": AGENT_HOSTS,
  "$agent-settings": AGENT_SETTINGS,
  "$agent-state": AGENT_STATE,
};

const withAgentLists = (text: string): string =>
  text.replace(/\$agent-[a-z]+/g, (name) => AGENT_LISTS[name]?.map((each) => `"${each}"`).join(" ") ?? name);

/** The text of each pack, by the name that `use` gives. */
export const PACKS: Record<string, string> = Object.fromEntries(
  Object.entries(TEMPLATES).map(([name, text]) => [name, withAgentLists(text)]),
);
