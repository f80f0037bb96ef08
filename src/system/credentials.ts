import { call, Memory } from "./libc.ts";
import { procField, readProcFile, readStat } from "./proc.ts";
import { PR } from "./process.ts";
import type { Step } from "./syscall-process.ts";
import { NR } from "./syscalls.ts";

export interface Credentials {
  /** Real, effective, saved and filesystem ids, as the supervisor's namespace numbers them. */
  uids: number[];
  gids: number[];
  groups: number[];
  effective: bigint;
  permitted: bigint;
  /** Its pid in each pid namespace, from the supervisor's inwards. */
  pids: number[];
}

const CAPABILITY_VERSION_3 = 0x20080522;

export function readCredentials(task: number | "thread-self"): Credentials | undefined {
  const status = readProcFile(`/proc/${task}/status`);
  if (!status) return undefined;
  const numbers = (name: string): number[] => (procField(status, name)?.match(/\d+/g) ?? []).map(Number);
  const capabilities = (name: string): bigint => BigInt(`0x${procField(status, name)}`);
  return {
    uids: numbers("Uid"),
    gids: numbers("Gid"),
    groups: numbers("Groups"),
    effective: capabilities("CapEff"),
    permitted: capabilities("CapPrm"),
    pids: numbers("NStgid"),
  };
}

/** Tells a thread from a later one with its id. */
export const threadKey = (tid: number): string => `${tid} ${readStat(tid)?.startTime}`;

/** The two arguments of `capset`, one after the other. */
function capabilitySets(effective: bigint, permitted: bigint): Memory {
  const memory = new Memory(32);
  const half = (shift: bigint): number[] =>
    [effective, permitted, 0n].map((set) => Number((set >> shift) & 0xffffffffn));
  memory.u32.set([CAPABILITY_VERSION_3, 0, ...half(0n), ...half(32n)]);
  return memory;
}

/** Of the calling thread. */
export function setCapabilities(effective: bigint, permitted: bigint): void {
  const { bytes } = capabilitySets(effective, permitted);
  call("capset", bytes, bytes.subarray(8));
}

/** Makes steps that change the credentials of a `SyscallProcess`, and keeps alive the structs that they point to. */
export class CredentialSteps {
  private readonly structs: Memory[] = [];

  capabilities(effective: bigint, permitted: bigint): Step {
    const sets = capabilitySets(effective, permitted);
    this.structs.push(sets);
    return [NR.capset, sets.address, sets.address + 8];
  }

  /** From the ids of `own` to those of `theirs`, keeping the permitted capabilities. */
  ids(own: Credentials, { uids, gids, groups }: Credentials): Step[] {
    const list = new Memory(groups.length * 4 + 4);
    list.u32.set(groups);
    this.structs.push(list);
    const [realUid = 0, , savedUid = 0, fileUid = 0] = uids;
    const [realGid = 0, , savedGid = 0, fileGid = 0] = gids;
    return [
      [NR.prctl, PR.SET_KEEPCAPS, 1],
      ...(`${groups}` === `${own.groups}` ? [] : [[NR.setgroups, groups.length, list.address]]),
      [NR.setresgid, realGid, fileGid, savedGid],
      [NR.setresuid, realUid, fileUid, savedUid],
    ];
  }
}
