/*
 * The two locks of a draft, taken in this order.
 *
 * The gate is held by whoever changes the draft or its stage, for as long as that takes: one edit,
 * or a whole commit. Since nobody else changes the tree, its holder may read that without the lock.
 * Writes that change nothing but their own staged files *share* it. A holder that is scanning
 * *lends* it to whoever only wants to look, and stands still meanwhile.
 *
 * The lock guards the tree, and is held only while memory is read or changed, never during I/O. So
 * reads go on during a commit or a slow sync.
 *
 * A thread works on one draft at a time, which lets these rules be asserted.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

struct guard {
    pthread_rwlock_t gate, lock;
    atomic_int loan;
    atomic_uint overdue; /* those who want the whole gate, and have tried in vain */
};

void guard_init(struct guard *guard);
void guard_destroy(struct guard *guard);

void gate_enter(struct guard *guard);
/* Fails with EINTR once whoever asked has gone, since a commit can hold the gate for minutes. */
MUST_CHECK bool gate_enter_unless_cancelled(struct guard *guard);
/* These two fail in the same way. A borrower gets the gate itself if that comes first. */
MUST_CHECK bool gate_share(struct guard *guard);
MUST_CHECK bool gate_borrow(struct guard *guard);
void gate_leave(struct guard *guard);
/* For its holder, at a point where the draft and the stage are in order. */
void gate_lend_if_wanted(struct guard *guard);

void lock_shared(struct guard *guard);
void lock_exclusive(struct guard *guard);
void lock_leave(struct guard *guard);

/* For assertions. */
bool thread_has_gate(void);
bool thread_has_lock(void);
bool thread_has_lock_exclusively(void);
bool thread_may_read_tree(void);
