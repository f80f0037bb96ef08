// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel's types, as far as the engine reads them. libbpf finds each field's real offset at load time.
#pragma once

typedef unsigned char u8, __u8;
typedef unsigned short u16, __u16, __be16;
typedef unsigned int u32, __u32, __be32, __wsum;
typedef unsigned long long u64, __u64;
typedef short __s16;
typedef int s32, __s32;
typedef long long s64, __s64;
typedef _Bool bool;
enum { false, true };

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>
#include <bpf/bpf_core_read.h>

enum bpf_map_type {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
    BPF_MAP_TYPE_SK_STORAGE = 24,
    BPF_MAP_TYPE_RINGBUF = 27,
    BPF_MAP_TYPE_USER_RINGBUF = 31,
};
enum { BPF_ANY, BPF_NOEXIST };
enum { BPF_F_NO_PREALLOC = 1, BPF_F_MMAPABLE = 1 << 10, BPF_F_INNER_MAP = 1 << 12 };
enum { BPF_RB_AVAIL_DATA, BPF_RB_RING_SIZE, BPF_RB_CONS_POS, BPF_RB_PROD_POS };
enum { BPF_SK_STORAGE_GET_F_CREATE = 1 };
enum { BPF_RB_FORCE_WAKEUP = 2 };

#define EPERM 1
#define EINVAL 22
#define ERESTARTNOINTR 513
#define SIGKILL 9
#define SIGCONT 18
#define SIGSTOP 19
#define SIGTTOU 22
#define SIG_IGN 1
#define JOBCTL_STOP_PENDING (1 << 17)
#define PF_EXITING 4
#define PF_IO_WORKER 0x10
#define SIGNAL_GROUP_EXIT 4

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFLNK 0120000
#define S_IFREG 0100000
#define S_IFDIR 0040000
#define S_IFCHR 0020000
#define S_IFIFO 0010000
#define S_IXUGO 0111

#define O_NONBLOCK 04000
#define O_TRUNC 01000
#define O_EXECVE 0x20 // __FMODE_EXEC
#define FMODE_READ 1
#define FMODE_WRITE 2
#define FMODE_CREATED (1 << 20)
#define FMODE_NOACCOUNT (1 << 29)
#define MAY_WRITE 2
#define PROT_WRITE 2
#define MAP_SHARED 1
#define VM_SHARED 8
#define RENAME_EXCHANGE 2
#define ATTR_MODE 1
#define ATTR_NOT_TIMES 0xf // mode, uid, gid and size
#define ATTR_TIMES 0x30
#define MNT_NS_INTERNAL ((u64) - EINVAL)

#define CGROUP_SUPER_MAGIC 0x27e0eb
#define CGROUP2_SUPER_MAGIC 0x63677270
#define BPF_FS_MAGIC 0xcafe4a11
#define OVERLAYFS_SUPER_MAGIC 0x794c7630
#define TMPFS_MAGIC 0x01021994
#define PROC_SUPER_MAGIC 0x9fa0
#define PIPEFS_MAGIC 0x50495045

#define AF_UNSPEC 0
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SOCK_DGRAM 2

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;
typedef struct {
    u32 val;
} kuid_t;

struct list_head {
    struct list_head *next;
};

struct super_block {
    u32 s_dev;
    unsigned long s_magic;
};

struct hlist_node {
    void *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct inode {
    struct hlist_head i_dentry;
    u16 i_mode;
    kuid_t i_uid;
    struct super_block *i_sb;
    unsigned long i_ino;
    u32 i_nlink;
    u32 i_rdev;
    u32 i_generation;
    void *i_private;
};

struct qstr {
    u32 hash;
    u32 len;
    const u8 *name;
};

struct seqcount {
    u32 sequence;
};

struct seqcount_spinlock {
    struct seqcount seqcount;
};

struct hlist_bl_node {
    void *pprev;
};

struct dentry {
    struct hlist_bl_node d_hash;
    struct seqcount_spinlock d_seq;
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    struct super_block *d_sb;
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct vfsmount {
    struct dentry *mnt_root;
    struct super_block *mnt_sb;
};

struct mnt_namespace;

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
    struct list_head mnt_mounts;
    struct list_head mnt_child;
    struct mnt_namespace *mnt_ns;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    u32 f_flags;
    u32 f_mode;
    void *private_data;
};

struct ovl_file {
    struct file *realfile;
};

struct pipe_inode_info {
    u32 head;
    u32 tail;
};

struct iattr {
    u32 ia_valid;
};

struct vm_area_struct {
    unsigned long vm_flags;
    struct file *vm_file;
};

struct filename {
    const char *name;
};

struct nameidata {
    struct filename *name;
};

struct linux_binprm {
    unsigned long p;
    struct file *file;
    int argc;
    int envc;
    const char *filename;
    const char *interp;
    const char *fdpath;
    char buf[256];
};

struct pid_namespace {
    u32 level;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    u32 level;
    struct hlist_head tasks[1];
    struct upid numbers[1];
};

struct proc_inode {
    struct pid *pid;
    struct inode vfs_inode;
};

enum pid_type { PIDTYPE_PID, PIDTYPE_TGID, PIDTYPE_PGID, PIDTYPE_SID };

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigpending {
    sigset_t signal;
};

struct sigaction {
    void (*sa_handler)(int);
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[64];
};

struct signal_struct {
    struct sigpending shared_pending;
    atomic_t live;
    int group_exit_code;
    u32 flags;
    struct pid *pids[4];
    u32 is_child_subreaper : 1;
};

struct fs_struct {
    struct path root;
    struct path pwd;
};

struct fdtable {
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct file_system_type {
    const char *name;
};

struct fs_context {
    struct file_system_type *fs_type;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
};

struct kernfs_node {
    u64 id;
};

struct cgroup {
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct task_io_accounting {
    u64 syscr;
};

struct task_struct {
    struct hlist_node pid_links[1];
    u64 start_time;
    u64 self_exec_id;
    const struct cred *real_cred;
    const struct cred *cred;
    u32 flags;
    void *stack;
    int exit_code;
    int pid;
    int tgid;
    struct task_struct *group_leader;
    char comm[16];
    struct nameidata *nameidata;
    unsigned long atomic_flags;
    struct fs_struct *fs;
    struct files_struct *files;
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    struct sigpending pending;
    unsigned long jobctl;
    u32 ptrace;
    struct css_set *cgroups;
    struct task_io_accounting ioac;
};

struct pt_regs {
#if defined(__TARGET_ARCH_x86)
    unsigned long r10, dx, si, di, orig_ax, sp;
#else
    u64 regs[31];
    u64 sp;
    s32 syscallno;
#endif
};

struct in6_addr {
    u8 bytes[16];
};

struct net {
    u64 net_cookie;
};

typedef struct {
    struct net *net;
} possible_net_t;

typedef struct {
    long long counter;
} atomic64_t;

struct sock_common {
    atomic64_t skc_cookie;
    possible_net_t skc_net;
    u8 skc_state;
    u32 skc_daddr;
    u32 skc_rcv_saddr;
    u16 skc_dport;
    u16 skc_num;
    u16 skc_family;
    struct in6_addr skc_v6_daddr;
    struct in6_addr skc_v6_rcv_saddr;
};

struct sock_cgroup_data {
    struct cgroup *cgroup;
};

struct sock {
    u16 sk_protocol;
    u16 sk_type;
    struct sock_common __sk_common;
    u32 sk_max_ack_backlog;
    struct sock_cgroup_data sk_cgrp_data;
};

struct socket {
    short type;
    struct file *file;
    struct sock *sk;
};

struct sk_buff {
    u16 transport_header;
    u16 network_header;
    u8 *head;
};

struct sockaddr_un {
    char sun_path[108];
};

struct unix_address {
    int len;
    struct sockaddr_un name[1];
};

struct unix_sock {
    struct unix_address *addr;
    struct path path;
    struct sock *peer;
};

struct msghdr {
    void *msg_name;
    int msg_namelen;
};

#pragma clang attribute pop
