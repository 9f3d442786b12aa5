#include "draft/guard.h"

#include "base/clock.h"
#include "base/report.h"

#define CANCEL_CHECK_INTERVAL (20 * MILLISECOND)

static _Thread_local bool has_gate;
static _Thread_local enum { UNLOCKED, SHARED, EXCLUSIVE } lock_state;

void guard_init(struct guard *guard)
{
    guard->gate = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    /* A steady stream of reads must not keep an edit waiting for ever. */
    guard->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

void guard_destroy(struct guard *guard)
{
    pthread_rwlock_destroy(&guard->lock);
    pthread_mutex_destroy(&guard->gate);
}

void gate_enter(struct guard *guard)
{
    assert(!has_gate && lock_state == UNLOCKED);
    pthread_mutex_lock(&guard->gate);
    has_gate = true;
}

bool gate_enter_unless_cancelled(struct guard *guard)
{
    assert(!has_gate && lock_state == UNLOCKED);
    for (int busy = pthread_mutex_trylock(&guard->gate); busy;) {
        struct timespec until = time_to_spec(clock_now() + CANCEL_CHECK_INTERVAL);
        busy = pthread_mutex_timedlock(&guard->gate, &until);
        if (busy && work_is_cancelled())
            return FAIL_CODE(EINTR);
    }
    has_gate = true;
    return true;
}

void gate_leave(struct guard *guard)
{
    assert(has_gate && lock_state == UNLOCKED);
    has_gate = false;
    pthread_mutex_unlock(&guard->gate);
}

void lock_shared(struct guard *guard)
{
    assert(lock_state == UNLOCKED);
    pthread_rwlock_rdlock(&guard->lock);
    lock_state = SHARED;
}

void lock_exclusive(struct guard *guard)
{
    assert(lock_state == UNLOCKED);
    pthread_rwlock_wrlock(&guard->lock);
    lock_state = EXCLUSIVE;
}

void lock_leave(struct guard *guard)
{
    assert(lock_state != UNLOCKED);
    lock_state = UNLOCKED;
    pthread_rwlock_unlock(&guard->lock);
}

bool thread_has_gate(void)
{
    return has_gate;
}

bool thread_has_lock(void)
{
    return lock_state != UNLOCKED;
}

bool thread_has_lock_exclusively(void)
{
    return lock_state == EXCLUSIVE;
}

bool thread_may_read_tree(void)
{
    return has_gate || lock_state != UNLOCKED;
}
