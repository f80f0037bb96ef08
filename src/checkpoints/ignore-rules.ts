import type { Ignore } from "ignore";
import type { Bytes } from "../evaluate/operation.ts";

/** The `.gitignore` files that apply in one folder. Most scans only compare their `key`, and parse nothing. */
export class IgnoreRules {
  /** Equal for equal rules. */
  readonly key: string;
  private matcher?: Ignore;

  /** `folder` is where the file lies, from the top and with a final `/`. */
  constructor(
    private readonly text: Bytes,
    private readonly folder: Bytes = "",
    private readonly outer?: IgnoreRules,
  ) {
    this.key = Bun.hash(`${outer?.key}\0${folder}\0${text}`).toString(36);
  }

  /** A folder's path ends in `/`. */
  ignores(path: Bytes): boolean {
    if (this.text) {
      this.matcher ??= (require("ignore") as (options: object) => Ignore)({
        ignorecase: false,
        allowRelativePaths: true,
      }).add(this.text.replace(/^\xef\xbb\xbf/, ""));
      const { ignored, unignored } = this.matcher.test(path.slice(this.folder.length));
      if (ignored || unignored) return ignored;
    }
    return this.outer?.ignores(path) ?? false;
  }
}
