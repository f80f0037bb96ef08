import { closeSync, openSync } from "node:fs";
import { O } from "./constants.ts";
import { attempt, close, ERRNO } from "./libc.ts";

const FILEID_KERNFS = 0xfe;

/** Whether the hierarchy that is mounted there has a cgroup with this id. True too if the kernel will not say. */
export function hasCgroupId(mountPoint: string, id: number): boolean {
  const handle = new Uint32Array([8, FILEID_KERNFS, id, id / 2 ** 32]);
  const mount = openSync(mountPoint, O.RDONLY);
  const fd = attempt("open_by_handle_at", mount, handle, O.PATH | O.CLOEXEC);
  closeSync(mount);
  if (fd >= 0) close(fd);
  return fd !== -ERRNO.ESTALE && fd !== -ERRNO.ENOENT;
}
