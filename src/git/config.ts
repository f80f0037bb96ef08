import { fromBytes } from "../evaluate/operation.ts";
import { splitAtNul } from "./files.ts";
import { runGit } from "./program.ts";

/** The variables that decide which settings git has. None of them makes `git config` run a program. */
const CHOOSES_SETTINGS = /^(HOME|XDG_CONFIG_HOME|GIT_CONFIG_\w+)$/;

/** Git's settings. The first and last part of a key are in lower case. */
export class Config {
  constructor(readonly entries: [key: string, value: string][]) {}

  all(key: string): string[] {
    return this.entries.flatMap(([name, value]) => (name === key ? value : []));
  }

  get(key: string): string | undefined {
    return this.all(key).at(-1);
  }

  isOn(key: string): boolean {
    return !/^(false|no|off|0|)$/i.test(this.get(key) ?? "");
  }

  /** Each NAME for which `SECTION.NAME.VARIABLE` is set, with its value. */
  named(section: string, variable: string): [name: string, value: string][] {
    return this.entries
      .filter(([key]) => key.startsWith(`${section}.`) && key.slice(section.length + 1).endsWith(`.${variable}`))
      .map(([key, value]) => [key.slice(section.length + 1, -variable.length - 1), value]);
  }
}

/** The settings that a git with this environment has in the worktree whose own folder is `own`. */
export async function readConfig(
  own: string,
  variables: Record<string, string | undefined> = process.env,
): Promise<Config> {
  const chosen = Object.entries(variables).filter(
    ([name, value]) => CHOOSES_SETTINGS.test(name) && value !== undefined,
  );
  const environment = { ...Object.fromEntries(chosen), GIT_DIR: own };
  const fields = splitAtNul(await runGit(["config", "--null", "--list"], { environment })).map(fromBytes);
  return new Config(
    fields.map((field) => {
      const end = field.indexOf("\n");
      return end < 0 ? [field, "true"] : [field.slice(0, end), field.slice(end + 1)];
    }),
  );
}
