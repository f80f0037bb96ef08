import { readProcFile } from "./proc.ts";
import { deviceNumber } from "./stat.ts";

export interface Mount {
  id: number;
  device: number;
  /** The folder of the filesystem that is mounted, and where. Both are bytes, one per character. */
  root: string;
  point: string;
  type: string;
}

const decode = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));

/** The mounts under a process's root, with their points as it sees them. */
export function readMounts(pid: number | "self"): Mount[] {
  const lines = (readProcFile(`/proc/${pid}/mountinfo`) ?? "").split("\n").slice(0, -1);
  return lines.map((line) => {
    const fields = line.split(" ");
    const [id, , device = "", root = "", point = ""] = fields;
    const [major = 0, minor = 0] = device.split(":").map(Number);
    const type = fields[fields.indexOf("-", 6) + 1] ?? "";
    return { id: Number(id), device: deviceNumber(major, minor), root: decode(root), point: decode(point), type };
  });
}
