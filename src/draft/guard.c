#include "draft/guard.h"

#include "base/clock.h"
#include "base/report.h"

#define CANCEL_CHECK_INTERVAL (20 * MILLISECOND)

enum { LOAN_NONE, LOAN_WANTED, LOAN_GIVEN };

static _Thread_local enum { OUTSIDE, HOLDING, SHARING, BORROWING } gate_state;
static _Thread_local enum { UNLOCKED, SHARED, EXCLUSIVE } lock_state;

void guard_init(struct guard *guard)
{
    /* A steady stream of reads, or of writes, must not keep an edit waiting for ever. */
    guard->gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    guard->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    guard->loan = LOAN_NONE;
    guard->overdue = 0;
}

void guard_destroy(struct guard *guard)
{
    pthread_rwlock_destroy(&guard->lock);
    pthread_rwlock_destroy(&guard->gate);
}

void gate_enter(struct guard *guard)
{
    assert(gate_state == OUTSIDE && lock_state == UNLOCKED);
    pthread_rwlock_wrlock(&guard->gate);
    gate_state = HOLDING;
}

/* Each of these waits a moment for the gate, and says whether it got it. */
static bool try_holding(struct guard *guard)
{
    struct timespec until = time_to_spec(clock_now() + CANCEL_CHECK_INTERVAL);
    if (pthread_rwlock_timedwrlock(&guard->gate, &until) != 0)
        return false;
    gate_state = HOLDING;
    return true;
}

static bool try_sharing(struct guard *guard)
{
    struct timespec until = time_to_spec(clock_now() + CANCEL_CHECK_INTERVAL);
    if (pthread_rwlock_timedrdlock(&guard->gate, &until) != 0)
        return false;
    /* Between two attempts of a holder the lock lets sharers in, and slow ones would overlap. */
    if (guard->overdue) {
        pthread_rwlock_unlock(&guard->gate);
        return false;
    }
    gate_state = SHARING;
    return true;
}

static bool move_loan(struct guard *guard, int from, int to)
{
    return atomic_compare_exchange_strong(&guard->loan, &from, to);
}

static bool try_borrowing(struct guard *guard)
{
    bool has_asked = move_loan(guard, LOAN_NONE, LOAN_WANTED), has_entered = try_holding(guard);
    if (!has_asked || move_loan(guard, LOAN_WANTED, LOAN_NONE))
        return has_entered;
    assert(!has_entered);
    gate_state = BORROWING;
    return true;
}

static bool await_gate(struct guard *guard, bool (*try_gate)(struct guard *guard))
{
    assert(gate_state == OUTSIDE && lock_state == UNLOCKED);
    if (try_gate(guard))
        return true;
    bool needs_all = try_gate != try_sharing, has_entered = false;
    guard->overdue += needs_all;
    while (!has_entered && !work_is_cancelled())
        has_entered = try_gate(guard);
    guard->overdue -= needs_all;
    return has_entered || FAIL_CODE(EINTR);
}

bool gate_enter_unless_cancelled(struct guard *guard)
{
    return await_gate(guard, try_holding);
}

bool gate_share(struct guard *guard)
{
    return await_gate(guard, try_sharing);
}

bool gate_borrow(struct guard *guard)
{
    return await_gate(guard, try_borrowing);
}

void gate_lend_if_wanted(struct guard *guard)
{
    assert(gate_state == HOLDING && lock_state == UNLOCKED);
    if (!move_loan(guard, LOAN_WANTED, LOAN_GIVEN))
        return;
    while (guard->loan == LOAN_GIVEN)
        clock_sleep(MILLISECOND);
}

void gate_leave(struct guard *guard)
{
    assert(gate_state != OUTSIDE && lock_state == UNLOCKED);
    if (gate_state == BORROWING)
        guard->loan = LOAN_NONE;
    else
        pthread_rwlock_unlock(&guard->gate);
    gate_state = OUTSIDE;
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
    return gate_state == HOLDING || gate_state == BORROWING;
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
    return gate_state != OUTSIDE || lock_state != UNLOCKED;
}
