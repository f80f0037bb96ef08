// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Leading a TCP connection to the launcher's relay, when the answer to its question says so. The security hook notes
// the port, and the cgroup program that runs next in the same call rewrites the address.
#pragma once
#include "dns.h"
#include "question.h"

// By a socket's cookie. With a thread for its space: where that thread's `connect` is about to be led. With
// SPACE_SOCKET: the endpoint that the socket stands for, until the helper says that the relay is done with it.
HASH(relayed, struct key, struct relayed, 1 << 16);

INLINE bool is_relay(const struct run *run, struct address address, u32 port) {
    return port && port == run->relay_port && !address.high && address.low == loopback_for(address).low;
}

// Arranges what the answer asked for. If that cannot be done, the connection is denied.
GLOBAL int lead_to_relay(u32 slot, u64 sock) {
    SCRATCH(slot);
    STILL_GOVERNED();
    u64 cookie = s->ruling.question.cookie;
    struct relayed entry = {.port = s->peer.port};
    __builtin_memcpy(entry.address, s->peer.address, sizeof entry.address);
    if (!is_divertible(domain, run, sock))
        return fail(s, FAULT_FOREIGN_SOCKET), 0;
    // Port 0 refuses the connection, so the socket will stand for nothing.
    if (s->ruling.question.relay_port &&
        bpf_map_update_elem(&relayed, set_key(&s->key, s, 0, cookie, SPACE_SOCKET), &entry, BPF_ANY))
        return fail(s, FAULT_FULL), 0;
    entry.port = s->ruling.question.relay_port;
    if (bpf_map_update_elem(&relayed, set_key(&s->key, s, 0, cookie, bpf_get_current_pid_tgid()), &entry, BPF_ANY))
        fail(s, FAULT_FULL);
    return 0;
}
