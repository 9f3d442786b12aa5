/* Cuts the power at every step of editing, committing and recovering. */
#include <stdio.h>

#include "support/harness.h"
#include "support/verdict.h"
#include "workspace/internal.h"

struct sweep {
    struct trial trial;
    struct map judged; /* many crashes leave the same files, which need judging only once */
    size_t count;
    struct arena arena;
};

static void sweep_free(struct sweep *sweep)
{
    trial_free(&sweep->trial);
    map_free(&sweep->judged);
    arena_free(&sweep->arena);
}

static bool survives(struct sweep *sweep, struct tape *tape, struct crash crash,
                     struct allowance allowance)
{
    const char *key =
        arena_printf(&sweep->arena, "%" PRIx64 " %zu %zu %d %d", crash_digest(tape, crash),
                     allowance.earliest, allowance.latest, allowance.saved, allowance.torn_files);
    SUCCEEDS(key);
    if (map_get(&sweep->judged, key) != NOT_FOUND)
        return true;
    crash_restore(tape, crash);
    if (!guarantees_hold(&sweep->trial, allowance, NULL))
        return FAIL_IN("step %zu, loss %d, choice %" PRIu64, crash.step, crash.loss, crash.choice);
    SUCCEEDS(map_add(&sweep->judged, key, sweep->count++, NULL));
    return true;
}

static bool survives_every_loss(struct sweep *sweep, struct tape *tape, size_t step,
                                struct allowance allowance)
{
    size_t unsafe = count_unsafe_events(tape, step), seeds = is_thorough() ? 200 : 4;
    const size_t choices[] = {[KEEP_ALL] = 1,
                              [DROP_ALL] = 1,
                              [DROP_ONE] = unsafe,
                              [KEEP_ONE] = unsafe,
                              [DROP_SOME] = unsafe ? seeds : 0};
    for (enum loss loss = KEEP_ALL; loss <= DROP_SOME; loss++)
        for (size_t choice = 0; choice < choices[loss]; choice++)
            if (!survives(sweep, tape, (struct crash){step, loss, choice}, allowance))
                return false;
    return true;
}

static size_t last_accident(const struct trial *trial)
{
    return sweeps_commit(trial->scenario) ? trial->tape.events.count
                                          : trial->reached[trial->wanted.action_count];
}

static bool survives_every_step(struct sweep *sweep, size_t first)
{
    struct trial *trial = &sweep->trial;
    for (size_t step = first; step <= last_accident(trial); step++) {
        struct crash kill = {step, KILLED}, power_loss = {step, DROP_ALL};
        if (!survives(sweep, &trial->tape, kill, allowance_after(trial, kill)) ||
            !survives_every_loss(sweep, &trial->tape, step, allowance_after(trial, power_loss)))
            return false;
    }
    return true;
}

/* After a kill, what the first run left unsynced is still at risk while the second recovers. */
static void interrupt_recovery(struct sweep *sweep, struct crash first)
{
    struct trial *trial = &sweep->trial;
    describe_case("%s, recovering from step %zu, loss %d", trial->scenario->name, first.step,
                  first.loss);
    CLEANUP(tape_free) struct tape tape;
    tape_branch(&tape, &trial->tape, first.step);
    crash_restore(&tape, first);
    if (first.loss != KILLED) {
        tape_free(&tape);
        tape_begin(&tape);
    }
    size_t start = tape.events.count;
    seam.tape = &tape;
    struct workspace *ws = recover(trial, find_outcome(trial));
    seam.tape = NULL;
    SUCCEEDS(ws);
    workspace_free(ws);
    struct allowance allowance = allowance_after(trial, (struct crash){first.step, DROP_ALL});
    for (size_t step = start + 1; step <= tape.events.count; step++)
        SUCCEEDS(survives_every_loss(sweep, &tape, step, allowance));
}

START_TEST(power_loss_leaves_old_or_new_and_every_synced_edit)
{
    CLEANUP(sweep_free) struct sweep sweep = {0};
    trial_run(&sweep.trial, &scenarios[_i]);
    SUCCEEDS(survives_every_step(&sweep, first_accident(&sweep.trial)));
    size_t direct = sweep.count;
    /* A switch of several files has hundreds of steps, and neighbours recover alike. */
    bool is_long = scenarios[_i].form >= DAMAGED_SHARDS;
    size_t stride = is_long && !is_thorough() ? 5 : 1;
    for (size_t step = first_accident(&sweep.trial);
         sweeps_recovery(sweep.trial.scenario) && step <= sweep.trial.tape.events.count;
         step += stride) {
        interrupt_recovery(&sweep, (struct crash){step, KILLED});
        interrupt_recovery(&sweep, (struct crash){step, DROP_SOME});
    }
    ck_assert_uint_gt(direct, 0);
    printf("%zu crash states, and %zu more in recovery: %s\n", direct, sweep.count - direct,
           sweep.trial.scenario->name);
}
END_TEST

/*
 * `spare` syncs of the stage's folder guard against what these scenarios do not do. So do `idle`
 * ones beside the model: they are for storage without links, or for a stage that is lost.
 * Those of an output come from the stage's note, which only other commands read.
 */
static const struct {
    const char *scenario;
    size_t spare, idle;
} audits[] = {
    {"live commit", 1},
    {"last commit", 0},
    {"every kind of edit", 1},
    {"backup", 0},
    {"output folder", 2, 1},
    {"two shards", 0, 3},
    {"bare filesystem, shards", 0, 2},
    {"in place, shards", 1},
    {"undo and redo", 1},
    {"undo of a note", 0},
    {"cast", 0},
    {"discard", 0},
    {"forgetting", 0},
};

/* Shows that the test above can fail. */
START_TEST(leaving_out_a_sync_is_caught)
{
    CLEANUP(sweep_free) struct sweep sweep = {0};
    trial_run(&sweep.trial, scenario_named(audits[_i].scenario));
    SUCCEEDS(survives_every_step(&sweep, first_accident(&sweep.trial)));
    size_t caught = 0, spare = 0, idle = 0;
    for (size_t step = first_accident(&sweep.trial); step < last_accident(&sweep.trial); step++) {
        struct event *event = &sweep.trial.tape.events.items[step];
        if (event->kind != EVENT_SYNC)
            continue;
        describe_case("%s, without the sync of %s at step %zu", audits[_i].scenario,
                      event->synced_path, step);
        event->skipped = true;
        if (!survives_every_step(&sweep, step))
            caught++;
        else if (ends_with(event->synced_path, ".stfs"))
            REQUIRE(++spare <= audits[_i].spare);
        else
            REQUIRE(++idle <= audits[_i].idle);
        event->skipped = false;
    }
    ck_assert_uint_gt(caught, 0);
    printf("%zu of %zu missing syncs caught: %s\n", caught, caught + spare + idle,
           audits[_i].scenario);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, power_loss_leaves_old_or_new_and_every_synced_edit, 0,
                        scenario_count);
    tcase_add_loop_test(tests, leaving_out_a_sync_is_caught, 0, COUNT_OF(audits));
}
