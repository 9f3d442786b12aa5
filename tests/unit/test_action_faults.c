/* Fails the Nth call of each edit and each command, for every N. */
#include <stdio.h>

#include "support/harness.h"
#include "support/injections.h"
#include "support/verdict.h"
#include "workspace/internal.h"
#include "workspace/open.h"

/* An action that failed may have been made all the same only if the user hears of it. */
static bool may_have_been_made(const struct workspace *ws, const struct action *action)
{
    return changes_bytes(action) || ws->standing.frozen || ws->stage.sync_failed ||
           strstr(last_error()->message, "may not survive power loss");
}

static void check_mount(const struct trial *trial, struct workspace *ws, struct allowance allowance)
{
    AUTO_SNAPSHOT struct snapshot mount = snapshot_of_workspace(ws);
    REQUIRE(same_model(&mount, &trial->wanted.states[allowance.earliest]) ||
            same_model(&mount, &trial->wanted.states[allowance.latest]));
}

/* False once the action has fewer calls than that. */
static bool fail_call(const struct trial *trial, size_t done, struct injection injection,
                      size_t nth)
{
    const struct action *action = &trial->scenario->steps[done];
    bool struck;
    describe_case("%s, action %zu: %s, at call %zu", trial->scenario->name, done, injection.name,
                  nth);
    struct workspace *ws = stage_part(trial->scenario, done);
    bool made = act_with_fault(ws, action, injection, nth, &struck);
    SUCCEEDS(made || (struck && injection.failure != SHORT_WRITE));
    struct allowance allowance = {
        .earliest = done + made,
        .latest = done + (made || may_have_been_made(ws, action)),
        .torn_files = !made && changes_bytes(action),
        .false_alarms = seam.struck_staged_data,
        .gives_way = injection.failure == DISK_FULL || injection.failure == TORN_WRITE,
    };
    if (!ws->standing.frozen && !allowance.torn_files)
        check_mount(trial, ws, allowance);
    /* What was refused must leave nothing behind that spoils a second attempt. */
    if (injection.lasting && allowance.latest == done && !allowance.false_alarms) {
        SUCCEEDS(act_on_workspace(ws, action));
        allowance.earliest = allowance.latest = done + 1;
    }
    workspace_close(ws);
    SUCCEEDS(guarantees_hold(trial, allowance, NULL));
    return struck;
}

START_TEST(a_failed_action_is_all_or_nothing_and_keeps_every_step)
{
    CLEANUP(trial_free) struct trial trial;
    trial_run(&trial, &scenarios[_i]);
    size_t count = 0;
    for (size_t done = trial.scenario->prepared; done < trial.wanted.action_count; done++)
        for (size_t i = 0; i < COUNT_OF(injections); i++)
            for (size_t nth = 0; fail_call(&trial, done, injections[i], nth); nth++)
                count++;
    ck_assert_uint_gt(count, 0);
    printf("%zu fault points: %s\n", count, trial.scenario->name);
}
END_TEST

void add_tests(TCase *tests)
{
    for (int i = 0; i < scenario_count; i++)
        if (scenarios[i].judges_history)
            tcase_add_loop_test(tests, a_failed_action_is_all_or_nothing_and_keeps_every_step, i,
                                i + 1);
}
