import { becomeDumpable } from "../system/process-control.ts";
import { Refusal } from "../text/refusal.ts";

interface Invoker {
  uid: number;
  gid: number;
  name: string;
}

/** The user who ran `sudo actplane`, if that is how this process came to be root. */
export function sudoInvoker(): Invoker | undefined {
  const { SUDO_UID, SUDO_GID, SUDO_USER } = process.env;
  if (process.geteuid?.() !== 0 || !Number(SUDO_UID) || !SUDO_GID || !SUDO_USER) return undefined;
  return { uid: Number(SUDO_UID), gid: Number(SUDO_GID), name: SUDO_USER };
}

/** The C library's own tools answer for every source of users, such as LDAP. */
function lookUp(...argv: string[]): string {
  const { stdout, success } = Bun.spawnSync(argv, { env: { PATH: "/usr/bin:/bin" } });
  if (!success) throw new Refusal(`cannot look up the user who ran sudo: \`${argv.join(" ")}\` failed`);
  return stdout.toString().trim();
}

/** Gives up root for good. Returns how the environment changed; `undefined` is a variable that went. */
export function becomeInvoker({ uid, gid, name }: Invoker): Record<string, string | undefined> {
  const [, , , , , HOME, SHELL] = lookUp("getent", "passwd", String(uid)).split(":");
  process.setgroups?.(lookUp("id", "-G", "--", name).split(" ").map(Number));
  process.setgid?.(gid);
  process.setuid?.(uid);
  // Changing uid makes /proc/self root's, and the launcher reads it.
  becomeDumpable();
  const gone = Object.keys(process.env).filter((variable) => /^(SUDO_.*|MAIL)$/.test(variable));
  const changes = {
    ...Object.fromEntries(gone.map((each) => [each, undefined])),
    HOME,
    SHELL,
    USER: name,
    LOGNAME: name,
  };
  for (const [variable, value] of Object.entries(changes)) {
    if (value === undefined) delete process.env[variable];
    else process.env[variable] = value;
  }
  return changes;
}
