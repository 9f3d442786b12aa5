/* The gate of a draft: whoever needs all of it gets it, however slow its sharers are. */
#include "base/clock.h"
#include "base/process.h"
#include "base/report.h"
#include "draft/guard.h"
#include "support/harness.h"

enum { SHARERS = 4, ROUNDS = 20 };
/* Each turn lasts several times as long as one attempt to take the gate. */
#define TURN (120 * MILLISECOND)

static struct guard guard;
static atomic_uint sharing, turns;
static atomic_bool is_over;

static void *share_slowly(void *unused)
{
    for (size_t round = 0; round < ROUNDS && !is_over && gate_share(&guard); round++) {
        sharing++;
        turns++;
        clock_sleep(TURN);
        sharing--;
        gate_leave(&guard);
    }
    return NULL;
}

/* Between two attempts a request reads /proc, and sharers on other processors have that time. */
static bool ask_slowly(void *unused)
{
    clock_sleep(5 * MILLISECOND);
    return false;
}

START_TEST(writes_that_overlap_keep_nobody_out)
{
    pthread_t threads[SHARERS];
    guard_init(&guard);
    report_redirect(&(struct reporter){.has_cancelled = ask_slowly});
    for (size_t i = 0; i < SHARERS; i++) {
        SUCCEEDS(thread_start(&threads[i], share_slowly, NULL));
        clock_sleep(TURN / SHARERS);
    }
    SUCCEEDS((_i ? gate_borrow : gate_enter_unless_cancelled)(&guard));
    is_over = true;
    REQUIRE(!sharing);
    ck_assert_uint_lt(turns, SHARERS * ROUNDS / 2);
    gate_leave(&guard);
    for (size_t i = 0; i < SHARERS; i++)
        pthread_join(threads[i], NULL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, writes_that_overlap_keep_nobody_out, 0, 2);
}
