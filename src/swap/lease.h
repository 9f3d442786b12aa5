/*
 * Having a file to oneself. The kernel grants a write lease only while no other descriptor or
 * mapping of the file exists, and makes whoever opens the file wait until the lease ends.
 */
#pragma once

#include "base/io.h"

/* Whether its filesystem is known to refuse a lease for every user of the file. NFS does not. */
bool lease_is_conclusive(struct file file);
/* Fails with EBUSY if the file is in use. This process must not open it again while it lasts. */
MUST_CHECK bool lease_take(struct file file);
/* Takes a file without a lease too. */
void lease_end(struct file file);
