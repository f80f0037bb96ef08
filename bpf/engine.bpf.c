// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel engine. A program whose name starts with a `USES` bit, as in `labels__`, is needed only by runs that
// have that bit. Programs in a section that starts with `?` are for hooks that only some kernels have.
#include "change.h"
#include "control.h"
#include "datagram.h"
#include "guard.h"
#include "move.h"
#include "open.h"
#include "process.h"
#include "transfer.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
