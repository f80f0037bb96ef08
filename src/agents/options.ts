import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Profile } from "./catalogue.ts";

/** The arguments before `--`, after which nothing is an option. */
export function optionsOf(args: string[]): string[] {
  return args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
}

/** The first of `names` that is given. */
export function findOption(args: string[], names: string[] = []): string | undefined {
  return names.find((name) => optionsOf(args).some((arg) => arg === name || arg.startsWith(`${name}=`)));
}

/** The last value given to one of `names`, as `-C x`, `-Cx`, `-C=x` or `--cd=x`. */
export function optionValue(args: string[], names: string[] = []): string | undefined {
  const valueAt = (arg: string, index: number): string[] =>
    names.flatMap((name) => {
      if (arg === name) return args[index + 1] ?? [];
      const start = [`${name}=`, ...(name.length === 2 ? [name] : [])].find((each) => arg.startsWith(each));
      return start ? arg.slice(start.length) : [];
    });
  return optionsOf(args).flatMap(valueAt).at(-1);
}

/** Adds options after the user's own, where they cannot hide a subcommand. */
export const withOptions = (args: string[], options: string[]): string[] =>
  args.toSpliced(optionsOf(args).length, 0, ...options);

/** The folder that an agent works in, if it is started in `cwd` with these arguments. */
export function workFolderOf({ folderOptions, takesFolder }: Profile, args: string[], cwd: string): string {
  const first = takesFolder && existsSync(`${resolve(cwd, args[0] ?? ".")}/`) ? args[0] : undefined;
  return resolve(cwd, optionValue(args, folderOptions) ?? first ?? ".");
}
