import { attempt, call, check, close } from "./libc.ts";

const CREATE_RULESET_VERSION = 1;
/** Linux 6.7, the first in which a domain need not handle any access to files. */
const ABI_WITH_NETWORK = 4;
const ACCESS_NET_BIND_TCP = 1n;

export const hasLandlockWithoutFiles = (): boolean =>
  attempt("landlock_create_ruleset", 0, 0, CREATE_RULESET_VERSION) >= ABI_WITH_NETWORK;

/**
 * Puts the calling thread in a new Landlock domain. The kernel then keeps it and its descendants out of the memory,
 * environment and descriptors of every process outside that domain. A domain must forbid something, and this one
 * forbids binding a TCP port. Forbidding any access to files would also forbid mounts, which nested sandboxes need.
 */
export function enterLandlockDomain(): void {
  // A `struct landlock_ruleset_attr`: the handled accesses to files, then those to the network.
  const handled = BigUint64Array.of(0n, ACCESS_NET_BIND_TCP);
  const ruleset = call("landlock_create_ruleset", handled, handled.byteLength, 0);
  const result = attempt("landlock_restrict_self", ruleset, 0);
  close(ruleset);
  check(result, "cannot enter a Landlock domain");
}
