// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Anyone can send to a socket that is not connected, and a read cannot tell who will. So each datagram is judged as it
// arrives, on behalf of the process that last read the socket or else made it. One that is denied is dropped.
#pragma once
#include "network.h"

#define IPPROTO_UDPLITE 136

struct datagram_reader {
    u64 cgroup;
    u32 tgid;
};

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct datagram_reader);
} datagram_readers SEC(".maps");

INLINE bool hears_anyone(const struct sock *sock) {
    return sock->sk_type == SOCK_DGRAM && sock->__sk_common.skc_state == TCP_CLOSE &&
           (sock->sk_protocol == IPPROTO_UDP || sock->sk_protocol == IPPROTO_UDPLITE) &&
           is_inet(sock->__sk_common.skc_family);
}

INLINE int note_reader(struct socket *socket) {
    struct domain *domain = current_domain();
    struct sock *sock = domain ? socket->sk : NULL;
    if (!domain || !sock || !hears_anyone(sock))
        return 0;
    struct datagram_reader *reader = bpf_sk_storage_get(&datagram_readers, sock, NULL, BPF_SK_STORAGE_GET_F_CREATE);
    if (!reader)
        return deny_when_full(ATTEMPT_RECV);
    *reader = (struct datagram_reader){domain->cgroup, current_tgid()};
    return 0;
}

SEC("lsm/socket_post_create")
int BPF_PROG(recv__socket_made, struct socket *socket) {
    return note_reader(socket);
}

SEC("lsm/socket_recvmsg")
int BPF_PROG(recv__socket_read, struct socket *socket) {
    return note_reader(socket);
}

// The start of an IPv6 header, or of an IPv4 header whose source is in the top half of `source[0]`.
struct ip_header {
    u8 version;
    u64 source[2];
};

struct ports {
    u16 from, to;
};

// This runs in an interrupt, so the current task means nothing, and nobody is told.
INLINE bool admits_datagram(u64 cgroup, u32 tgid, u64 packet) {
    struct domain *domain = domain_of(cgroup);
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & USES_RECV))
        return true;
    struct ip_header ip;
    struct ports ports;
    const u8 *head = PEEK(sk_buff, packet, head);
    COPY(ip, head + PEEK(sk_buff, packet, network_header));
    COPY(ports, head + PEEK(sk_buff, packet, transport_header));
    struct address from = {ip.source[0], ip.source[1]};
    if (ip.version >> 4 == 4)
        from = (struct address){0, MAPPED(ip.source[0] >> 32)};
    u32 port = __builtin_bswap16(ports.from), own = __builtin_bswap16(ports.to);
    u64 until_change = mix(mix(policy_fingerprint(domain, run, port << 16 | own), run->changes), tgid);
    until_change = mix_address(until_change, from);
    if (is_cached(until_change) || (run->stub_port && is_stub(run, from, port)))
        return true;
    u32 slot = take_scratch_for(cgroup, tgid);
    SCRATCH(slot);
    s->decision.only_object_gains = true;
    s->decision.objects[TARGET] = (struct holder){own, SPACE_PORT};
    set_peer(s, from, port);
    spell_peer(s, slot, false);
    judge_endpoint(slot, FACT_RECV);
    commit_labels(slot);
    bool admitted = allowed(s);
    add_to_cache(admitted && !s->decision.expires ? until_change : 0);
    release_scratch(s);
    return admitted;
}

SEC("lsm/socket_sock_rcv_skb")
int BPF_PROG(recv__datagram, struct sock *sock, struct sk_buff *packet) {
    if (!hears_anyone(sock))
        return 0;
    struct datagram_reader *known = bpf_sk_storage_get(&datagram_readers, sock, NULL, 0), reader = {};
    if (known && domain_of(known->cgroup))
        reader = *known;
    else
        reader.cgroup = PEEK(sock, address_of(sock), sk_cgrp_data.cgroup, kn, id);
    return deny_if(!admits_datagram(reader.cgroup, reader.tgid, address_of(packet)));
}
