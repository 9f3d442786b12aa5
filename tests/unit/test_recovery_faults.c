/* Cuts a commit off, then fails the Nth call of its recovery, for every N. */
#include <stdio.h>

#include "support/harness.h"
#include "support/injections.h"
#include "support/verdict.h"
#include "workspace/internal.h"

/* False once the recovery has fewer calls than that. */
static bool fail_call(struct trial *trial, struct crash crash, struct injection injection,
                      size_t nth)
{
    describe_case("%s, cut off at step %zu: %s, at call %zu", trial->scenario->name, crash.step,
                  injection.name, nth);
    crash_restore(&trial->tape, crash);
    enum outcome outcome = find_outcome(trial);
    seam_arm(injection, nth);
    struct workspace *ws = recover(trial, outcome);
    bool struck = seam_disarm();
    SUCCEEDS(ws || (struck && injection.failure != SHORT_WRITE));
    /* A mount whose journal has failed it says to mount again. */
    if (ws && ws->stage.sync_failed) {
        workspace_free(ws);
        ws = NULL;
    }
    struct allowance allowance = allowance_after(trial, crash);
    allowance.saved = outcome == NEW_MODEL;
    SUCCEEDS(guarantees_hold(trial, allowance, ws));
    return struck;
}

static size_t fail_each_call(struct trial *trial, struct crash crash)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(injections); i++)
        for (size_t nth = 0; fail_call(trial, crash, injections[i], nth); nth++)
            count++;
    REQUIRE(count > 0);
    return count;
}

static size_t find_switch(struct trial *trial)
{
    size_t step = trial->reached[trial->wanted.action_count];
    do
        crash_restore(&trial->tape, (struct crash){++step, KILLED});
    while (find_outcome(trial) == OLD_MODEL);
    return step;
}

/* Just before the switch there is the most to undo, and just after it the most to finish. */
START_TEST(a_failed_recovery_of_a_commit_loses_nothing)
{
    CLEANUP(trial_free) struct trial trial;
    trial_run(&trial, &scenarios[_i]);
    size_t last = is_thorough() ? trial.tape.events.count : find_switch(&trial), count = 0;
    for (size_t step = is_thorough() ? first_accident(&trial) : last - 1; step <= last; step++)
        count += fail_each_call(&trial, (struct crash){step, KILLED});
    printf("%zu fault points: %s\n", count, trial.scenario->name);
}
END_TEST

/* Recovery must then cut the journal short, or make a data file fit it. */
START_TEST(a_failed_recovery_of_torn_edits_loses_nothing)
{
    CLEANUP(trial_free) struct trial trial;
    trial_run(&trial, scenario_named("second commit"));
    size_t step = trial.reached[trial.wanted.action_count], count = 0;
    for (size_t lost = 0; lost < count_unsafe_events(&trial.tape, step); lost++)
        count += fail_each_call(&trial, (struct crash){step, DROP_ONE, lost});
    ck_assert_uint_gt(count, 0);
    printf("%zu fault points: torn edits\n", count);
}
END_TEST

START_TEST(a_failed_migration_of_format_1_loses_nothing)
{
    CLEANUP(trial_free) struct trial trial;
    trial_run(&trial, scenario_named("format 1"));
    size_t count = fail_each_call(&trial, (struct crash){first_accident(&trial), KILLED});
    printf("%zu fault points: migration\n", count);
}
END_TEST

void add_tests(TCase *tests)
{
    for (int i = 0; i < scenario_count; i++)
        if (sweeps_recovery(&scenarios[i]))
            tcase_add_loop_test(tests, a_failed_recovery_of_a_commit_loses_nothing, i, i + 1);
    tcase_add_test(tests, a_failed_migration_of_format_1_loses_nothing);
    tcase_add_test(tests, a_failed_recovery_of_torn_edits_loses_nothing);
}
