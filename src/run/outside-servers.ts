/** Recognises the servers that run commands for whoever connects, by their process and not by their address. */
import { listNumbers, listUserProcesses, readLink, readProcFile, readStrings } from "../system/proc.ts";

interface OutsideServer {
  pid: number;
  name: string;
  /** It takes commands over TCP too. An editor's ports are those that it forwards for the user. */
  usesTcp: boolean;
}

/** By the name that the kernel has for the process, which is cut to 15 bytes. */
const UNIX_SERVERS =
  /^(tmux|screen|SCREEN|zellij|kitty|wezterm|alacritty|[gn]?vim|emacs|code|codium|cursor|windsurf|zed|systemd$|dbus-(daemon|broker)|dockerd|podman|watchman|pueued|PM2 )(\b|_)/;
const TCP_SERVERS = /^(sccache|mvnd|distccd)\b/;
/** Runtimes, and what in their arguments makes them such a server. */
const RUNTIMES = /^(java|node|MainThread|bazel\()/;
const JAVA_SERVERS = /GradleDaemon|KotlinCompileDaemon|mvndaemon|nailgun|NGServer|A-server\.jar|sbt-launch|bloop/;
const NODE_SERVERS = /\/\.(vscode|cursor|windsurf|vscodium)-server|code-server|\/nx\/.*\/daemon\/server/;

function serverAt(pid: number): OutsideServer | undefined {
  const name = readProcFile(`/proc/${pid}/comm`)?.trimEnd() ?? "";
  if (TCP_SERVERS.test(name)) return { pid, name, usesTcp: true };
  if (UNIX_SERVERS.test(name)) return { pid, name, usesTcp: false };
  const line = (RUNTIMES.test(name) && readStrings(pid, "cmdline")?.join(" ")) || "";
  const usesTcp = JAVA_SERVERS.test(line);
  return usesTcp || NODE_SERVERS.test(line) ? { pid, name, usesTcp } : undefined;
}

/** Every such process on the machine. One of them may be a client, which has the same name and listens nowhere. */
export const findServers = (): OutsideServer[] => listUserProcesses().flatMap((pid) => serverAt(pid) ?? []);

/** False for another user's process, whose descriptors cannot be seen. */
export const holdsSocket = ({ pid }: OutsideServer, inode: number): boolean =>
  listNumbers(`/proc/${pid}/fd`).some((fd) => readLink(`/proc/${pid}/fd/${fd}`) === `socket:[${inode}]`);
