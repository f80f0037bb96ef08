import type { Monitor } from "../../../evaluate/monitor.ts";
import type { ActiveLayers } from "../active-layers.ts";
import type { Coverage } from "../coverage.ts";
import type { LauncherPaths } from "../files/launcher-paths.ts";
import type { ObjectRecords } from "../files/records.ts";
import type { RegularPaths } from "../files/regular-paths.ts";
import type { PathResolver } from "../files/resolve.ts";
import type { OpenObjects } from "../labels/open-objects.ts";
import type { DnsRedirect } from "../net/dns-redirect.ts";
import type { RelayedSockets } from "../net/relayed-sockets.ts";
import type { SocketNotes } from "../net/socket-notes.ts";
import type { CallerCredentials } from "../process/credentials.ts";
import type { Tracing } from "../process/tracing.ts";
import type { Tree } from "../process/tree.ts";
import type { Judge } from "../verdicts/judge.ts";
import type { Reports } from "../verdicts/reports.ts";
import type { WriteWatcher } from "../verdicts/write-watcher.ts";

/** The parts of the supervisor. A handler names those that it uses. */
export interface Parts {
  monitor: Monitor;
  layers: ActiveLayers;
  coverage: Coverage;
  tree: Tree;
  tracer: Tracing;
  /** The supervisor's own. */
  credentials: CallerCredentials;
  paths: LauncherPaths;
  resolver: PathResolver;
  regularPaths: RegularPaths;
  records: ObjectRecords;
  socketNotes: SocketNotes;
  dns: DnsRedirect;
  relayed: RelayedSockets;
  openObjects: OpenObjects;
  writeWatcher: WriteWatcher;
  reports: Reports;
  judge: Judge;
}
