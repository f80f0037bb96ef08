// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Leading a run's port-53 traffic to the launcher's stub resolver. The security hooks see an address before the
// cgroup programs rewrite it, and must let through only what those are sure to rewrite.
#pragma once
#include "report.h"

#define IPPROTO_TCP 6
#define IPPROTO_UDP 17

// An address is two words in network order, with IPv4 mapped into IPv6.
#define MAPPED(v4) (0xffff0000ULL | (u64)(v4) << 32)
#define LOOPBACK_V4 0x0100007f
#define LOOPBACK_V6 (1ULL << 56)

struct address {
    u64 high, low;
};

INLINE u64 mix_address(u64 hash, struct address address) {
    return mix(mix_chosen(hash, address.high), address.low);
}

INLINE bool is_ipv4(struct address address) {
    return !address.high && (u32)address.low == (u32)MAPPED(0);
}

INLINE struct address loopback_for(struct address address) {
    return (struct address){0, is_ipv4(address) ? MAPPED(LOOPBACK_V4) : LOOPBACK_V6};
}

INLINE bool is_loopback(struct address address) {
    return is_ipv4(address) ? (u8)(address.low >> 32) == (u8)LOOPBACK_V4 : !address.high && address.low == LOOPBACK_V6;
}

// The kernel takes "any address" for loopback.
INLINE struct address specified(struct address address) {
    return address.high || (address.low && address.low != MAPPED(0)) ? address : loopback_for(address);
}

INLINE bool is_stub(const struct run *run, struct address address, u32 port) {
    return port == run->stub_port && !address.high && address.low == loopback_for(address).low;
}

// Another network namespace has a loopback of its own.
INLINE bool reaches_stub(const struct run *run, u32 protocol, u32 network) {
    return run->stub_port && network == run->stub_network && (protocol == IPPROTO_UDP || protocol == IPPROTO_TCP);
}

// The cgroup programs see only the sockets that were made in the run.
INLINE bool is_divertible(const struct domain *domain, const struct run *run, u64 sock) {
    struct domain *maker = domain_of(PEEK(sock, sock, sk_cgrp_data.cgroup, kn, id));
    u32 type = PEEK(sock, sock, sk_type);
    return maker && maker->run == domain->run && (type == SOCK_STREAM || type == SOCK_DGRAM) &&
           reaches_stub(run, PEEK(sock, sock, sk_protocol), PEEK(sock, sock, __sk_common.skc_net.net, net_cookie));
}

// Tells the helper who is about to use the stub resolver. Returns the ring position to wait for, or 0 if the record was
// lost.
GLOBAL u64 send_lookup(u64 socket, u64 high, u64 low, u32 connecting) {
    STILL_GOVERNED();
    struct lookup lookup = {.head = {.kind = REPORT_KIND_LOOKUP, .code = connecting}};
    lookup.socket = PEEK(socket, socket, file, f_inode, i_ino);
    __builtin_memcpy(lookup.server, &(struct address){high, low}, sizeof lookup.server);
    describe_actor(&lookup.head, domain->run, domain->id);
    return send(domain, run, &lookup.head, sizeof lookup);
}

// Holds the sender until the helper has read its state, by which the query will be judged. Gives the hook's result.
INLINE int announce_lookup(const struct domain *domain, u64 socket, struct address server, bool connecting,
                           enum wait_mode wait_mode) {
    u64 position = send_lookup(socket, server.high, server.low, connecting);
    if (position && wait_mode == WAIT_SPINNING && wait_for(domain->run, position, wait_mode))
        return 0;
    return hold_operation(domain, position ?: UNTIL_TIMEOUT, ATTEMPT_CONNECT, wait_mode);
}
