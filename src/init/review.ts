/** `check`, for a draft that is not on disk yet. */
import { checkPolicy } from "../check/check.ts";
import { PolicyError } from "../policy/error.ts";
import { formatDiagnostic, formatPolicyError } from "../policy/format-error.ts";
import { parsePolicy } from "../policy/parse.ts";
import { POLICY_NAME } from "../policy/policy.ts";
import { findSite } from "../project/site.ts";
import { citationProblems, type Prose } from "./citations.ts";

interface DraftReview {
  errors: string[];
  warnings: string[];
}

export function reviewDraft(draft: string, root: string, prose: Prose): DraftReview {
  let texts: Record<string, string> = {};
  try {
    const policy = parsePolicy(draft, POLICY_NAME);
    texts = policy.texts;
    const { warnings, tests } = checkPolicy(policy, findSite({ cwd: root }));
    const failures = tests.flatMap(({ failure }) => (failure ? formatDiagnostic("error", failure, texts) : []));
    return {
      errors: [...failures, ...citationProblems(draft, POLICY_NAME, prose)],
      warnings: warnings.map((warning) => formatDiagnostic("warning", warning, texts)),
    };
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    return { errors: [formatPolicyError(error, texts)], warnings: [] };
  }
}
