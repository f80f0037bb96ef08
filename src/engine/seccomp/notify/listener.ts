export type { Listener } from "../../../system/seccomp-listener.ts";
