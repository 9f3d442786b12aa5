/* Fails the Nth call of a commit, for every N. */
#include <stdio.h>

#include "support/harness.h"
#include "support/injections.h"
#include "support/verdict.h"
#include "workspace/internal.h"
#include "workspace/open.h"

/* The mount stays up after a failure, and must show the edits and be able to try again. */
static bool retry_in_place(const struct trial *trial, struct workspace *ws)
{
    /* Once it has begun to write in place, it can show nothing of the old files. */
    if (ws->standing.frozen && trial->scenario->options.in_place)
        return false;
    AUTO_SNAPSHOT struct snapshot mount = snapshot_of_workspace(ws);
    REQUIRE(same_model(&mount, &trial->wanted.states[trial->wanted.action_count]));
    REQUIRE(find_outcome(trial) != BROKEN_MODEL);
    SUCCEEDS(ws->standing.frozen || touch_all(ws));
    bool saved = commit_scenario(trial->scenario, ws, !trial->scenario->live);
    SUCCEEDS(saved || strstr(last_error()->message, "mount again"));
    return saved;
}

/* False once the commit has fewer calls than that. */
static bool fail_call(const struct trial *trial, struct injection injection, size_t nth, bool retry)
{
    const struct scenario *scenario = trial->scenario;
    describe_case("%s: %s, at call %zu%s", scenario->name, injection.name, nth,
                  retry ? ", retried" : "");
    struct workspace *ws = stage_scenario(scenario);
    seam_arm(injection, nth);
    bool saved = commit_scenario(scenario, ws, !scenario->live);
    bool struck = seam_disarm();
    SUCCEEDS(saved || (struck && injection.failure != SHORT_WRITE));
    if (!saved && retry)
        saved = retry_in_place(trial, ws);
    workspace_close(ws);
    struct allowance allowance = {trial->wanted.action_count, trial->wanted.action_count,
                                  .saved = saved, .false_alarms = seam.struck_staged_data};
    SUCCEEDS(guarantees_hold(trial, allowance, NULL));
    return struck;
}

static size_t fail_each_call(const struct trial *trial, struct injection injection, bool retry)
{
    size_t count = 0;
    while (fail_call(trial, injection, count, retry))
        count++;
    REQUIRE(count > 0);
    return count;
}

START_TEST(a_failed_commit_leaves_old_or_new_and_loses_nothing)
{
    CLEANUP(trial_free) struct trial trial;
    trial_run(&trial, &scenarios[_i]);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(injections); i++) {
        count += fail_each_call(&trial, injections[i], false);
        if (is_thorough() || (injections[i].failure == IO_ERROR && injections[i].lasting))
            count += fail_each_call(&trial, injections[i], true);
    }
    printf("%zu fault points: %s\n", count, trial.scenario->name);
}
END_TEST

/* These fail in the same calls as those for safetensors. */
static bool is_variation(const struct scenario *scenario)
{
    return starts_with(scenario->name, "GGUF, ") && !is_thorough();
}

void add_tests(TCase *tests)
{
    for (int i = 0; i < scenario_count; i++)
        if (sweeps_commit(&scenarios[i]) && !is_variation(&scenarios[i]))
            tcase_add_loop_test(tests, a_failed_commit_leaves_old_or_new_and_loses_nothing, i,
                                i + 1);
}
