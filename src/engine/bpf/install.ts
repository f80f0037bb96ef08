import { spawnSync } from "node:child_process";
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { listFolder } from "../../system/proc.ts";
import { HELPER_ARGUMENT, INSTALLED_HELPER } from "./availability.ts";
import { idleEngines, unloadEngines } from "./helper/slots.ts";

const HELPER_FOLDER = dirname(INSTALLED_HELPER);
const SUDOERS_FOLDER = "/etc/sudoers.d";
/** sudo lets the last matching line decide, so ours must sort after a user's `ALL=(ALL) ALL`. */
const SUDOERS_PREFIX = "zz-actplane-";
const SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin";

/** One change to the machine, which is shown before any is made. */
export interface SetupStep {
  description: string;
  apply(): void;
}

/** No variable survives: `BUN_OPTIONS` or `BUN_BE_BUN` would turn the helper into a runtime for anyone's code. */
function sudoersText(uid: number): string {
  return [
    "# Lets one user start actplane's root helper. `sudo actplane setup --undo` removes this file.",
    `Defaults!${INSTALLED_HELPER} env_reset, !env_keep, !env_check, !use_pty`,
    `#${uid} ALL=(root) CWD=/ NOPASSWD:NOSETENV: ${INSTALLED_HELPER} ${HELPER_ARGUMENT}`,
    "",
  ].join("\n");
}

/** Whoever can replace the helper, or a folder above it, is root. */
function requireRootOnly(folder: string): void {
  let nearest = folder;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  for (const start of [nearest, realpathSync(nearest)]) {
    for (let path = start; path !== "/"; path = dirname(path)) {
      const { uid, gid, mode } = statSync(path);
      if (uid === 0 && !(mode & 0o002) && !(gid !== 0 && mode & 0o020)) continue;
      throw new Error(`others than root can write to ${path}, so no root helper may be installed below it`);
    }
  }
}

/** The file appears whole or not at all, and a helper that is running keeps the old one. sudo skips dotted names. */
export function publish(path: string, mode: number, write: (staged: string) => void): void {
  const staged = `${path}.new`;
  try {
    rmSync(staged, { force: true });
    write(staged);
    chmodSync(staged, mode);
    renameSync(staged, path);
  } finally {
    rmSync(staged, { force: true });
  }
}

function copyHelper(): void {
  process.umask(0o022);
  mkdirSync(HELPER_FOLDER, { recursive: true });
  publish(INSTALLED_HELPER, 0o755, (staged) => copyFileSync("/proc/self/exe", staged));
}

export const hasSystemTool = (name: string): boolean => Bun.which(name, { PATH: SYSTEM_PATH }) !== null;

export function runSystemTool(argv: [string, ...string[]], failure: string): string {
  const { status, stdout, stderr } = spawnSync(argv[0], argv.slice(1), {
    env: { PATH: SYSTEM_PATH },
    encoding: "utf8",
  });
  if (status !== 0) throw new Error(`${failure}: ${stderr ?? ""}${stdout ?? ""}`.replace(/:?\s*$/, ""));
  return stdout.trim();
}

function allowUser(path: string, uid: number): void {
  publish(path, 0o440, (staged) => {
    writeFileSync(staged, sudoersText(uid), { mode: 0o440 });
    runSystemTool(["visudo", "-cqf", staged], "this sudo does not accept the rule");
  });
  runSystemTool(
    [
      "sudo",
      "-l",
      "-U",
      runSystemTool(["id", "-nu", String(uid)], `user ${uid} has no account`),
      INSTALLED_HELPER,
      HELPER_ARGUMENT,
    ],
    `sudo ignores ${path}; /etc/sudoers needs the line \`@includedir ${SUDOERS_FOLDER}\``,
  );
}

export function planInstall(uid: number): SetupStep[] {
  if (!hasSystemTool("sudo")) throw new Error("the root helper is started by sudo: install sudo first");
  requireRootOnly(HELPER_FOLDER);
  const rule = `${SUDOERS_FOLDER}/${SUDOERS_PREFIX}${uid}`;
  return [
    { description: `copy this binary to ${INSTALLED_HELPER}, owned by root`, apply: copyHelper },
    {
      description: `write ${rule}:${`\n${sudoersText(uid).trimEnd()}`.replaceAll("\n", "\n    ")}`,
      apply: () => allowUser(rule, uid),
    },
  ];
}

/** Every user's rule goes first, so that none is left naming a path that is free. */
export function planRemoval(): SetupStep[] {
  const rules = listFolder(SUDOERS_FOLDER).filter((name) => name.startsWith(SUDOERS_PREFIX));
  const removals = [...rules.map((name) => `${SUDOERS_FOLDER}/${name}`), HELPER_FOLDER]
    .filter((path) => existsSync(path))
    .map((path) => ({ description: `remove ${path}`, apply: () => rmSync(path, { recursive: true }) }));
  if (idleEngines().length === 0) return removals;
  return [...removals, { description: "unload the idle kernel engine", apply: unloadEngines }];
}
