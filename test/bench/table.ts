/** The best sample of each cell, by row and column. */
export class Table {
  readonly #rows = new Map<string, Map<string, number>>();

  /** With a `baseline` column, the others are shown as multiples of it. */
  constructor(
    readonly title: string,
    readonly baseline?: string,
  ) {}

  record(row: string, column: string, sample: number): void {
    if (!Number.isFinite(sample)) throw new Error(`no figure for ${row}, ${column}`);
    const cells = this.#rows.get(row) ?? new Map<string, number>();
    this.#rows.set(row, cells.set(column, Math.min(sample, cells.get(column) ?? sample)));
  }

  toString(): string {
    const columns = [...new Set([...this.#rows.values()].flatMap((cells) => [...cells.keys()]))];
    const rows = [...this.#rows].map(([name, cells]) => [name, ...columns.map((each) => this.#cell(cells, each))]);
    const lines = [["", ...columns], ["---", ...columns.map(() => "---:")], ...rows];
    return `### ${this.title}\n\n${lines.map((line) => `| ${line.join(" | ")} |\n`).join("")}`;
  }

  #cell(cells: Map<string, number>, column: string): string {
    const value = cells.get(column);
    const base = this.baseline === undefined || this.baseline === column ? undefined : cells.get(this.baseline);
    if (value === undefined) return "";
    if (base !== undefined) return `${(value / base).toFixed(2)}×`;
    return value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
  }
}
