/*
 * The two locks of a draft, taken in this order.
 *
 * The gate is held by whoever changes the draft or its stage, for as long as that takes: one edit,
 * or a whole commit. Since nobody else changes the tree, its holder may read that without the lock.
 *
 * The lock guards the tree, and is held only while memory is read or changed, never during I/O. So
 * reads go on during a commit or a slow sync.
 *
 * A thread works on one draft at a time, which lets these rules be asserted.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct guard {
    pthread_mutex_t gate;
    pthread_rwlock_t lock;
};

void guard_init(struct guard *guard);
void guard_destroy(struct guard *guard);

void gate_enter(struct guard *guard);
/* Fails with EINTR once whoever asked has gone, since a commit can hold the gate for minutes. */
MUST_CHECK bool gate_enter_unless_cancelled(struct guard *guard);
void gate_leave(struct guard *guard);

void lock_shared(struct guard *guard);
void lock_exclusive(struct guard *guard);
void lock_leave(struct guard *guard);

/* For assertions. */
bool thread_has_gate(void);
bool thread_has_lock(void);
bool thread_has_lock_exclusively(void);
bool thread_may_read_tree(void);
