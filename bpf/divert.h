// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The cgroup programs that rewrite a socket's address to that of the stub resolver or the relay, and that show the
// client the address which it asked for.
#pragma once
#include "relay.h"

// The context of a cgroup program, whose layout is fixed. Each word must be accessed by itself.
struct bpf_sock_addr {
    u32 user_family;
    volatile u32 user_ip4, user_ip6[4], user_port;
    u32 family, type, protocol;
    u32 msg_src_ip4, msg_src_ip6[4];
    struct bpf_sock *sk;
};

enum { SOCK_ADDR_REFUSE, SOCK_ADDR_ALLOW };

struct asked_server {
    struct address address;
    u64 port;
};

// The server that a diverted socket last asked for.
struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct asked_server);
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

INLINE int lead_to_loopback(struct bpf_sock_addr *call, u32 family, u16 port) {
    struct asked_server *server = bpf_sk_storage_get(&asked_servers, call->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
    if (!server)
        return SOCK_ADDR_REFUSE;
    struct address given = address_in(call, family);
    *server = (struct asked_server){given, __builtin_bswap16(call->user_port)};
    rewrite(call, family, loopback_for(given), port);
    return SOCK_ADDR_ALLOW;
}

INLINE int divert(struct bpf_sock_addr *call, u32 family) {
    bool is_lookup = __builtin_bswap16(call->user_port) == DNS_PORT;
    struct run *run = is_lookup || call->protocol == IPPROTO_TCP ? diverting_run(call) : NULL;
    if (!run)
        return SOCK_ADDR_ALLOW;
    if (is_lookup)
        return lead_to_loopback(call, family, run->stub_port);
    struct key key = {.run = run->id, .id = bpf_get_socket_cookie(call), .space = bpf_get_current_pid_tgid()};
    struct relayed *entry = find(&relayed, &key);
    if (!entry) {
        // The security hook asks nothing about a socket that is connected to the relay, and another thread could have
        // disconnected it since. So a socket that was once led there goes nowhere else.
        struct asked_server *earlier = bpf_sk_storage_get(&asked_servers, call->sk, NULL, 0);
        return earlier && earlier->port != DNS_PORT ? SOCK_ADDR_REFUSE : SOCK_ADDR_ALLOW;
    }
    u16 port = entry->port;
    bpf_map_delete_elem(&relayed, &key);
    return lead_to_loopback(call, family, port);
}

// A DNS client may discard an answer that does not come from the server it asked.
INLINE int restore_server(struct bpf_sock_addr *call, u32 family) {
    struct asked_server *server = bpf_sk_storage_get(&asked_servers, call->sk, NULL, 0);
    struct run *run = server ? diverting_run(call) : NULL;
    struct address peer = address_in(call, family);
    u32 port = __builtin_bswap16(call->user_port);
    if (server && run && (is_stub(run, peer, port) || is_relay(run, peer, port)))
        rewrite(call, family, server->address, server->port);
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
