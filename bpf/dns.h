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
    GOVERNED();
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

// The context of a cgroup program, whose layout is fixed. Each word must be accessed by itself.
struct bpf_sock_addr {
    u32 user_family;
    volatile u32 user_ip4, user_ip6[4], user_port;
    u32 family, type, protocol;
    u32 msg_src_ip4, msg_src_ip6[4];
    struct bpf_sock *sk;
};

enum { SOCK_ADDR_REFUSE, SOCK_ADDR_ALLOW };

// The name server that a socket last asked for.
struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct address);
} asked_servers SEC(".maps");

INLINE struct address address_in(const struct bpf_sock_addr *call, u32 family) {
    if (family == AF_INET)
        return (struct address){0, MAPPED(call->user_ip4)};
    return (struct address){call->user_ip6[0] | (u64)call->user_ip6[1] << 32,
                            call->user_ip6[2] | (u64)call->user_ip6[3] << 32};
}

INLINE void rewrite(struct bpf_sock_addr *call, u32 family, struct address address, u16 port) {
    call->user_port = __builtin_bswap16(port);
    if (family == AF_INET) {
        call->user_ip4 = address.low >> 32;
        return;
    }
    call->user_ip6[0] = address.high;
    call->user_ip6[1] = address.high >> 32;
    call->user_ip6[2] = address.low;
    call->user_ip6[3] = address.low >> 32;
}

INLINE struct run *diverting_run(struct bpf_sock_addr *call) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    return run && reaches_stub(run, call->protocol, bpf_get_netns_cookie(call)) ? run : NULL;
}

INLINE int divert(struct bpf_sock_addr *call, u32 family) {
    struct run *run = __builtin_bswap16(call->user_port) == DNS_PORT ? diverting_run(call) : NULL;
    if (!run)
        return SOCK_ADDR_ALLOW;
    struct address *server = bpf_sk_storage_get(&asked_servers, call->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
    if (!server)
        return SOCK_ADDR_REFUSE;
    struct address given = address_in(call, family);
    *server = given;
    rewrite(call, family, loopback_for(given), run->stub_port);
    return SOCK_ADDR_ALLOW;
}

// A client may discard an answer that does not come from the server it asked.
INLINE int restore_server(struct bpf_sock_addr *call, u32 family) {
    struct address *server = bpf_sk_storage_get(&asked_servers, call->sk, NULL, 0);
    struct run *run = server ? diverting_run(call) : NULL;
    if (server && run && is_stub(run, address_in(call, family), __builtin_bswap16(call->user_port)))
        rewrite(call, family, *server, DNS_PORT);
    return SOCK_ADDR_ALLOW;
}

#define ON_BOTH_FAMILIES(hook, action)                                                                                 \
    SEC("cgroup/" #hook "4") int network__##hook##4(struct bpf_sock_addr * call) {                                     \
        return action(call, AF_INET);                                                                                  \
    }                                                                                                                  \
    SEC("cgroup/" #hook "6") int network__##hook##6(struct bpf_sock_addr * call) {                                     \
        return action(call, AF_INET6);                                                                                 \
    }

ON_BOTH_FAMILIES(connect, divert)
ON_BOTH_FAMILIES(sendmsg, divert)
ON_BOTH_FAMILIES(recvmsg, restore_server)
ON_BOTH_FAMILIES(getpeername, restore_server)
