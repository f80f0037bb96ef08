import { PolicyError } from "../policy/error.ts";
import { formatPolicy } from "../policy/format.ts";
import { replaceFile } from "../project/files.ts";
import { isYaml, loadSources, policyFilesOr } from "../project/load.ts";
import { escapeLine } from "../text/display.ts";

export function fmt(named: string[], options: { check?: boolean }): number {
  // Every file is read before any is written, so that a mistake in one leaves them all as they were.
  const changes = policyFilesOr(named).flatMap((given) => {
    if (isYaml(given)) throw new PolicyError(`${given} is YAML, and \`fmt\` formats only \`.ap\` files`);
    // The full check, since indenting a misplaced clause would turn an error into a meaning.
    return loadSources({ files: [given], anyLabels: true }).sources.flatMap(({ text, file, path = given }) => {
      const formatted = formatPolicy(text, file);
      return formatted === text ? [] : [{ file, path, formatted }];
    });
  });
  for (const { file, path, formatted } of changes) {
    if (!options.check) replaceFile(path, formatted);
    console.log(escapeLine(options.check ? `${file} is not formatted: run \`actplane fmt\`` : `formatted ${file}`));
  }
  return options.check && changes.length > 0 ? 1 : 0;
}
