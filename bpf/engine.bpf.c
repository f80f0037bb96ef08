// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel engine. Each hook finds the task's domain, describes the operation, asks each layer's tables about it, and
// applies the effects if all allow it. open.h is the shortest example.
//
// A program whose name starts with a NEEDS bit of the loader, as in `labels__`, is loaded only for runs that have that
// bit. One whose section starts with `?` is left out on a kernel that lacks its hook. Any other hook that is missing
// refuses the run.
#include "change.h"
#include "control.h"
#include "datagram.h"
#include "guard.h"
#include "mmap.h"
#include "move.h"
#include "open.h"
#include "overlay.h"
#include "process.h"
#include "signal.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
