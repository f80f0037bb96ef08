import { Monitor } from "../../evaluate/monitor.ts";
import { toBytes } from "../../evaluate/operation.ts";
import { Epoll } from "../../system/epoll.ts";
import type { RunSpec } from "../engine.ts";
import type { LauncherLink } from "../launcher-link.ts";
import { ActiveLayers } from "./active-layers.ts";
import type { Parts } from "./calls/parts.ts";
import type { Coverage } from "./coverage.ts";
import { LauncherPaths } from "./files/launcher-paths.ts";
import { ObjectRecords } from "./files/records.ts";
import { RegularPaths } from "./files/regular-paths.ts";
import { PathResolver } from "./files/resolve.ts";
import { OpenObjects } from "./labels/open-objects.ts";
import { DnsRedirect } from "./net/dns-redirect.ts";
import { RelayedSockets } from "./net/relayed-sockets.ts";
import { SocketNotes } from "./net/socket-notes.ts";
import { CallerCredentials } from "./process/credentials.ts";
import { forbidCoreFiles } from "./process/fixed-limits.ts";
import { Tree } from "./process/tree.ts";
import { Judge } from "./verdicts/judge.ts";
import { Reports } from "./verdicts/reports.ts";
import { WriteWatcher } from "./verdicts/write-watcher.ts";

/** Everything that the engine knows about a run. */
export interface Supervisor extends Parts {
  /** The descriptors that the supervisor waits on, besides the listener. */
  epoll: Epoll;
}

/** Makes the parts, each from those before it. */
export function createSupervisor(
  spec: Omit<RunSpec, "events">,
  coverage: Coverage,
  launcher: LauncherLink,
): Supervisor {
  forbidCoreFiles(spec.process.pid);
  const epoll = new Epoll();
  const monitor = new Monitor(spec.layers, spec.knownAgent);
  const layers = new ActiveLayers(monitor);
  const tree = new Tree(monitor, epoll);
  const paths = new LauncherPaths(toBytes(spec.root), epoll);
  const resolver = new PathResolver(paths);
  const regularPaths = new RegularPaths(paths);
  const records = new ObjectRecords(monitor);
  const credentials = CallerCredentials.ofSupervisor(spec.process.pid);
  const socketNotes = new SocketNotes(records);
  const dns = new DnsRedirect(monitor, tree);
  const relayed = new RelayedSockets();
  const openObjects = new OpenObjects({ tree, credentials, paths, records, socketNotes, dns, relayed });
  const writeWatcher = new WriteWatcher({ monitor, tree, paths, records, openObjects });
  const reports = new Reports(monitor, launcher);
  const judge = new Judge({ monitor, layers, tree, records, socketNotes, openObjects, writeWatcher, reports });
  return {
    epoll,
    monitor,
    layers,
    coverage,
    tree,
    tracer: reports.tracer,
    credentials,
    paths,
    resolver,
    regularPaths,
    records,
    socketNotes,
    dns,
    relayed,
    openObjects,
    writeWatcher,
    reports,
    judge,
  };
}

export function closeSupervisor({ tree, writeWatcher, paths, epoll }: Supervisor): void {
  for (const part of [tree, writeWatcher, paths, epoll]) part.close();
}
