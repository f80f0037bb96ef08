// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Connecting, sending and receiving, and the labels that sockets carry.
#pragma once
#include "verdict.h"
#include "divert.h"
#include "allow-cache.h"
#include "syscall.h"

#define ADDRESS_DIGITS 32
#define MOST_NAMES 4096
#define TCP_CLOSE 7

// `sockaddr_in` and `sockaddr_in6`, whose layout is fixed.
struct inet_name {
    u16 family;
    u16 port;
    u32 v4;
    struct address v6;
};

INLINE u64 mix_inet_name(u64 hash, const struct inet_name *name) {
    u64 head = (u32)name->port << 16 | name->family;
    return name->family == AF_INET6 ? mix_address(mix(hash, head), name->v6) : mix(hash, (u64)name->v4 << 32 | head);
}

INLINE void set_peer(struct scratch *s, struct address address, u32 port) {
    *(struct address *)s->peer.address = specified(address);
    s->peer.port = port;
    s->peer.local = false;
}

static long spell_digit(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    u32 bits = at < ADDRESS_DIGITS ? s->peer.address[BELOW(16, at / 2)] >> (at & 1 ? 0 : 4)
                                   : s->peer.port >> (ADDRESS_DIGITS + 3 - at) * 4;
    bits &= 15;
    *text_at(s, at) = loop->a && at < ADDRESS_DIGITS ? 'x' : bits + (bits < 10 ? '0' : 'a' - 10);
    return 0;
}

// Spells the peer into TARGET. Only `*` matches one that is unknown.
INLINE void spell_peer(struct scratch *s, u32 slot, bool unknown) {
    REPEAT(ADDRESS_DIGITS + 4, spell_digit, unknown);
    s->decision.names[TARGET] = (struct text){0, ADDRESS_DIGITS + 4};
}

// Names a unix socket in TARGET. Returns FACT_OWN if the run made it.
GLOBAL u32 spell_unix_socket(u32 slot, u64 sock) {
    SCRATCH(slot);
    struct unix_address *address = PEEK(unix_sock, sock, addr);
    u64 dentry = (u64)PEEK(unix_sock, sock, path.dentry);
    s->peer.local = true;
    if (dentry) {
        name_file(slot, TARGET, dentry, mount_of(PEEK(unix_sock, sock, path.mnt)));
    } else if (address) {
        long size = bpf_probe_read_kernel_str(s->text + 1, REGION_BYTES, address->name[0].sun_path + 1);
        u32 length = BPF_CORE_READ(address, len) - sizeof(u16);
        s->text[0] = '@';
        s->decision.names[TARGET] = (struct text){0, size > 0 && size < length ? size : length};
    }
    struct domain *maker = domain_of(PEEK(sock, sock, sk_cgrp_data.cgroup, kn, id));
    return maker && maker->run == s->decision.run ? FACT_OWN : 0;
}

static long ask_about_name(u32 index, struct table_loop *loop) {
    UNPACK(loop);
    u64 *address = (u64 *)s->peer.address;
    struct name *name = find(&names, set_key(&s->key, s, index, address[0], address[1]));
    u8 *joined = s->text + JOINED * REGION_BYTES;
    long size = name ? bpf_probe_read_kernel_str(joined, sizeof name->text, name->text) : 0;
    if (size <= 0)
        return 1;
    joined[BELOW(sizeof name->text, size - 1)] = ':';
    bpf_probe_read_kernel(joined + BELOW(sizeof name->text + 1, size), 4, s->text + ADDRESS_DIGITS);
    s->decision.names[JOINED] = (struct text){JOINED * REGION_BYTES, size + 4};
    run_on(s, tables, loop->slot, HEADER_NAMES, JOINED);
    return 0;
}

static long judge_endpoint_in_layer(u32 position, struct table_loop *loop) {
    UNPACK(loop);
    u32 slot = loop->slot;
    if (!begin_layer(slot, position))
        return 0;
    begin_probe(s, tables, slot, 0);
    if (s->decision.names[TARGET].length)
        run_on(s, tables, slot, s->peer.local ? HEADER_SOCKETS : HEADER_ADDRESSES, TARGET);
    if (!s->peer.local && s->text[0] != 'x' && WORD(HEADER_NAMES))
        REPEAT_IN_TABLES(MOST_NAMES, ask_about_name, 0);
    try_triggers(slot, 1, WORD(HEADER_TRIGGER_END));
    return 0;
}

GLOBAL int judge_endpoint(u32 slot, u32 facts) {
    SCRATCH(slot);
    ARENA();
    s->decision.streams = true;
    u32 op = facts & FACT_SIGNAL ? ATTEMPT_SIGNAL : facts & FACT_CONNECT ? ATTEMPT_CONNECT : ATTEMPT_RECV;
    add_probe(s, facts, op, TARGET, TARGET, PROBE_PLAIN);
    REPEAT_IN_TABLES(s->decision.depth, judge_endpoint_in_layer, 0);
    return 0;
}

INLINE bool is_inet(u32 family) {
    return family == AF_INET || family == AF_INET6;
}

INLINE bool peer_is_here(const struct scratch *s, u64 sock) {
    struct address peer = *(struct address *)s->peer.address;
    return is_loopback(peer) || (is_ipv4(peer) && peer.low >> 32 == PEEK(sock, sock, __sk_common.skc_rcv_saddr));
}

// To rank a name's addresses, the C library connects a UDP socket to each and sends nothing. Such a socket is judged
// only if something is sent.
INLINE bool only_ranks(u32 type, u32 port) {
    return type == SOCK_DGRAM && (port == RANKING_PORT_GLIBC || port == RANKING_PORT_MUSL);
}

INLINE struct address peer_of(u64 sock, u32 family) {
    struct address address = {0, MAPPED(PEEK(sock, sock, __sk_common.skc_daddr))};
    if (family == AF_INET6 && bpf_core_field_exists(struct sock_common, skc_v6_daddr))
        bpf_core_read(&address, sizeof address, &((struct sock *)sock)->__sk_common.skc_v6_daddr);
    return address;
}

GLOBAL int is_connected_to_relay(u64 sock) {
    STILL_GOVERNED();
    u32 port = __builtin_bswap16(PEEK(sock, sock, __sk_common.skc_dport));
    return is_relay(run, peer_of(sock, PEEK(sock, sock, __sk_common.skc_family)), port);
}

// An address that the caller gave, for a connect or, with `sending`, for one message.
INLINE int use_address(struct socket *socket, const struct inet_name *name, bool sending, enum wait_mode wait_mode) {
    GOVERNED();
    // A connect is looked at under any policy, for the run's report.
    if (sending && !(run->uses & (USES_NETWORK | USES_LABELS) || run->stub_port))
        return 0;
    struct sock *sock = socket->sk;
    if (!sock)
        return 0;
    // Sending to an address invites its answer, so the rules on receiving apply too.
    u32 facts = sending ? FACT_CONNECT | FACT_RECV : FACT_CONNECT;
    if (socket->type != SOCK_STREAM)
        facts |= FACT_DATAGRAM;
    // Programs call connect() again to learn how the first call ended.
    else if (sock->__sk_common.skc_state == TCP_CLOSE || !is_connected_to_relay(address_of(sock)))
        facts |= FACT_DIALLING;
    facts = hide_value(facts);
    u64 fingerprint = mix_inet_name(policy_fingerprint(domain, run, facts), name);
    if (is_cached(fingerprint) && !(sending && run->labelled[filter_index(current_tgid())]))
        return 0;
    // To connect() an unspecified family means "disconnect", and to sendto() it means IPv4.
    if (!is_inet(sock->__sk_common.skc_family) || (name->family == AF_UNSPEC && !sending))
        return 0;
    u32 port = __builtin_bswap16(name->port);
    struct address to = specified(name->family == AF_INET6 ? name->v6 : (struct address){0, MAPPED(name->v4)});
    if (run->stub_port && (port == DNS_PORT || is_stub(run, to, port))) {
        if (is_divertible(domain, run, address_of(sock)))
            return port == DNS_PORT ? announce_lookup(domain, address_of(socket), to, !sending, wait_mode)
                                    : deny_if(true);
        // The verdict on this socket is not that on one which can be led to the stub resolver.
        fingerprint = 0;
    }
    if (!sending && only_ranks(socket->type, port))
        return 0;
    BEGIN(ATTEMPT_CONNECT);
    set_peer(s, to, port);
    spell_peer(s, slot, false);
    if (sending && peer_is_here(s, address_of(sock)))
        s->decision.output = (struct holder){port, socket->type == SOCK_STREAM ? SPACE_OPENING : SPACE_PORT};
    struct question *question = allow_asks(s);
    question->flags = QUESTION_FLAG_HAS_PEER;
    question->network = PEEK(sock, address_of(sock), __sk_common.skc_net.net, net_cookie);
    judge_endpoint(slot, facts);
    if (!sending && s->decision.awaited_asks && sock->sk_protocol == IPPROTO_TCP) {
        question->cookie = bpf_get_socket_cookie(sock);
        question->flags |= PEEK(socket, address_of(socket), file, f_flags) & O_NONBLOCK ? 0 : QUESTION_FLAG_BLOCKING;
    }
    if (!is_answered(s, slot, wait_mode))
        return restart_decision(s, domain);
    if (!sending && question->flags & QUESTION_FLAG_RELAYED)
        lead_to_relay(slot, address_of(sock));
    sending ? commit_labels(slot) : commit_gates(slot);
    if (met_nothing(s))
        add_to_cache(fingerprint);
    return conclude(s, slot, wait_mode);
}

SEC("lsm.s/socket_connect")
int BPF_PROG(socket_connect, struct socket *socket, const volatile struct inet_name *address) {
    // The verifier lets these three be loaded, which is much quicker than a copy.
    struct inet_name name = {address->family, address->port, address->v4};
    if (name.family == AF_INET6)
        COPY(name, (void *)address);
    return use_address(socket, &name, false, WAIT_YIELDING);
}

// What holds the labels of the data that a socket receives. A connection is known by its two ports.
INLINE struct holder inbox_of(u64 sock) {
    u32 own = PEEK(sock, sock, __sk_common.skc_num), peer = __builtin_bswap16(PEEK(sock, sock, __sk_common.skc_dport));
    if (PEEK(sock, sock, __sk_common.skc_family) == AF_UNIX)
        return (struct holder){sock, SPACE_UNIX};
    return PEEK(sock, sock, sk_type) == SOCK_STREAM ? (struct holder){own << 16 | peer, SPACE_CONNECTION}
                                                    : (struct holder){own, SPACE_PORT};
}

INLINE struct address own_address(u64 sock, u32 family) {
    struct address address = {0, MAPPED(PEEK(sock, sock, __sk_common.skc_rcv_saddr))};
    if (family == AF_INET6 && bpf_core_field_exists(struct sock_common, skc_v6_rcv_saddr))
        bpf_core_read(&address, sizeof address, &((struct sock *)sock)->__sk_common.skc_v6_rcv_saddr);
    return address;
}

INLINE bool is_connected_to_stub(const struct domain *domain, const struct run *run, u64 sock, u32 family) {
    u32 port = __builtin_bswap16(PEEK(sock, sock, __sk_common.skc_dport));
    return port == run->stub_port && is_inet(family) && is_stub(run, peer_of(sock, family), port) &&
           is_divertible(domain, run, sock);
}

// For a socket that is connected to the relay, makes the peer the endpoint that it stands for. False for any other.
GLOBAL int describe_relayed(u32 slot, u64 sock) {
    SCRATCH(slot);
    if (!is_connected_to_relay(sock))
        return false;
    u64 cookie = PEEK(sock, sock, __sk_common.skc_cookie.counter);
    struct relayed *entry = find(&relayed, set_key(&s->key, s, 0, cookie, SPACE_SOCKET));
    // Once the relay is done with it the socket leads nowhere, like a unix socket with no name.
    s->peer.local = !entry;
    if (entry) {
        set_peer(s, *(struct address *)entry->address, entry->port);
        spell_peer(s, slot, false);
    }
    return true;
}

// Describes a socket's peer, and where its data goes or comes from. Returns the probe's facts.
GLOBAL u32 describe_socket(u32 slot, u64 sock, u32 sending) {
    SCRATCH(slot);
    u32 facts = sending ? FACT_CONNECT | FACT_HELD : FACT_RECV, family = PEEK(sock, sock, __sk_common.skc_family);
    if (!sending)
        s->decision.inputs[0] = inbox_of(sock);
    if (family == AF_UNIX) {
        u64 peer = (u64)PEEK(unix_sock, sock, peer);
        if (sending && peer)
            s->decision.output = (struct holder){peer, SPACE_UNIX};
        return facts | spell_unix_socket(slot, peer);
    }
    u32 own = PEEK(sock, sock, __sk_common.skc_num), port = __builtin_bswap16(PEEK(sock, sock, __sk_common.skc_dport));
    if (only_ranks(PEEK(sock, sock, sk_type), port))
        facts &= ~FACT_HELD;
    bool stream = PEEK(sock, sock, sk_type) == SOCK_STREAM;
    if (stream && describe_relayed(slot, sock))
        return facts;
    // An accepted socket has its listener's backlog, and is matched by its own port.
    set_peer(s, peer_of(sock, family), stream && PEEK(sock, sock, sk_max_ack_backlog) ? own : port);
    bool unknown = !stream && PEEK(sock, sock, __sk_common.skc_state) == TCP_CLOSE;
    // Only this machine can send to a socket that is bound to loopback.
    if (unknown && is_loopback(own_address(sock, family))) {
        set_peer(s, own_address(sock, family), own);
        unknown = false;
    }
    spell_peer(s, slot, unknown);
    if (sending && peer_is_here(s, sock))
        s->decision.output =
            stream ? (struct holder){port << 16 | own, SPACE_CONNECTION} : (struct holder){port, SPACE_PORT};
    // Data can also come with a connection's first packet, which names only the port.
    if (!sending && stream)
        s->decision.inputs[1] = (struct holder){own, SPACE_OPENING};
    return facts;
}

// The channel of a splice that is waiting on an empty pipe, or NULL.
INLINE struct channel *waiting_splice(const struct scratch *s, const struct run *run) {
    struct channel *channel = s->decision.uses & USES_LABELS && allowed(s) ? thread_channel(run) : NULL;
    return channel && channel->awaits_data && may_be_splicing() ? channel : NULL;
}

// Commits a decision about an open descriptor. A splice from an empty pipe is judged before its data has come, and that
// data's labels will follow a channel. No rule can judge by those, so if one asks about labels this returns false.
INLINE bool commit_transfer(struct scratch *s, u32 slot, const struct run *run, bool writing) {
    struct channel *channel = writing ? waiting_splice(s, run) : NULL;
    bool blind = channel && s->decision.labels_tested;
    if (channel) {
        channel->awaits_data = false;
        blind |= !open_thread_channel(s->decision.run, s->decision.output.id, s->decision.output.space, CHANNEL_WRITES);
    }
    commit_labels(slot);
    return !blind;
}

// Ends a decision about an open descriptor, and caches it until anything in the run changes. `followed` is the result
// of `commit_transfer`. After EINVAL from a splice, programs fall back on read() and write().
INLINE int conclude_transfer(struct scratch *s, u32 slot, u64 until_change, bool followed, enum wait_mode wait_mode) {
    if (allowed(s) && followed && !s->decision.expires)
        add_to_cache(until_change);
    int result = conclude(s, slot, wait_mode);
    return followed ? result : -EINVAL;
}

// Sending to or receiving from the peer that a socket already has.
INLINE int use_socket(u64 socket, bool sending, enum wait_mode wait_mode) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & (USES_LABELS | (sending ? USES_NETWORK : USES_RECV)) || (sending && run->stub_port)))
        return 0;
    u64 sock = (u64)PEEK(socket, socket, sk);
    u32 family = PEEK(sock, sock, __sk_common.skc_family);
    if (run->stub_port && is_connected_to_stub(domain, run, sock, family))
        return sending ? announce_lookup(domain, socket, (struct address){}, false, wait_mode) : 0;
    if (family != AF_UNIX && !is_inet(family))
        return 0;
    if (!sending && run->uses & USES_LABELS) {
        struct holder inbox = inbox_of(sock);
        if (!open_thread_channel(domain->run, inbox.id, inbox.space, CHANNEL_READS))
            return deny_when_full(ATTEMPT_RECV);
    }
    u64 port = PEEK(sock, sock, __sk_common.skc_dport), inode = PEEK(socket, socket, file, f_inode, i_ino);
    struct address peer = peer_of(sock, family);
    u64 until_change = until_change_fingerprint(
        mix_address(mix(policy_fingerprint(domain, run, port << 16 | sending), inode), peer), run);
    if (is_cached(until_change))
        return 0;
    BEGIN(sending ? ATTEMPT_CONNECT : ATTEMPT_RECV);
    judge_endpoint(slot, describe_socket(slot, sock, sending));
    return conclude_transfer(s, slot, until_change, commit_transfer(s, slot, run, sending), wait_mode);
}

SEC("lsm.s/socket_sendmsg")
int BPF_PROG(labels__network__socket_sendmsg, struct socket *socket, struct msghdr *message) {
    struct sock *sock = current_domain() ? socket->sk : NULL;
    if (!sock)
        return 0;
    u32 family = sock->__sk_common.skc_family;
    bool connected = sock->__sk_common.skc_state != TCP_CLOSE;
    void *address = message->msg_name;
    struct inet_name name;
    COPY(name, address);
    // Where the kernel ignores the address that came with a message, so does the rule.
    bool ignored = (sock->sk_protocol == IPPROTO_TCP && connected) || (family == AF_INET6 && name.family == AF_UNSPEC);
    if (family == AF_UNIX && socket->type == SOCK_DGRAM)
        return 0;
    if (is_inet(family) && address && !ignored)
        return use_address(socket, &name, true, WAIT_YIELDING);
    return family == AF_UNIX || connected ? use_socket(address_of(socket), true, WAIT_YIELDING) : 0;
}

SEC("lsm.s/socket_recvmsg")
int BPF_PROG(labels__recv__socket_recvmsg, struct socket *socket) {
    return current_domain() ? use_socket(address_of(socket), false, WAIT_YIELDING) : 0;
}

// These two run under the peer's lock, so they cannot sleep.
INLINE int reach_unix_socket(struct sock *peer, bool datagram) {
    GOVERNED();
    u64 address = address_of(peer);
    BEGIN(ATTEMPT_CONNECT);
    if (datagram)
        s->decision.output = (struct holder){address, SPACE_UNIX};
    allow_asks(s);
    judge_endpoint(slot, FACT_CONNECT | spell_unix_socket(slot, address));
    if (!is_answered(s, slot, WAIT_SPINNING))
        return restart_decision(s, domain);
    datagram ? commit_labels(slot) : commit_gates(slot);
    return conclude(s, slot, WAIT_SPINNING);
}

SEC("lsm/unix_stream_connect")
int BPF_PROG(unix_stream_connect, struct sock *sock, struct sock *listener) {
    return reach_unix_socket(listener, false);
}

SEC("lsm/unix_may_send")
int BPF_PROG(unix_may_send, struct socket *socket, struct socket *peer) {
    return reach_unix_socket(peer->sk, true);
}

// A unix socket is known by its address in memory, which an earlier one may have had.
SEC("lsm/sk_alloc_security")
int BPF_PROG(labels__socket_alloc, struct sock *sock, int family) {
    struct domain *domain = family == AF_UNIX ? current_domain() : NULL;
    struct run *run = domain ? run_of(domain) : NULL;
    u64 address = run ? address_of(sock) : 0;
    if (run && run->labelled[filter_index(address)])
        forget_now(address, SPACE_UNIX);
    return 0;
}
