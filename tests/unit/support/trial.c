#include "support/trial.h"

#include "commit/commit.h"
#include "support/harness.h"
#include "support/loader.h"
#include "workspace/open.h"

bool commit_scenario(const struct scenario *scenario, struct workspace *ws, bool last)
{
    char output[PATH_MAX];
    SUCCEEDS(!scenario->save_as || path_in_real_folder(output, scenario->save_as));
    return commit(
        ws, (struct commit_request){.last = last, .output = scenario->save_as ? output : NULL});
}

static void make_edits(struct workspace *ws, const struct action *steps)
{
    for (const struct action *step = steps; step->verb != END; step++)
        SUCCEEDS(act_on_workspace(ws, step));
}

static void lay_out(const struct scenario *scenario, enum model_form form)
{
    empty_folder();
    make_model(form);
    seam.filesystem = scenario->filesystem;
}

static struct workspace *mount(const struct scenario *scenario)
{
    struct workspace *ws = open_workspace(model_path(scenario->form), scenario->options);
    SUCCEEDS(ws);
    if (scenario->earlier) {
        make_edits(ws, scenario->earlier);
        SUCCEEDS(commit_scenario(scenario, ws, false));
    }
    return ws;
}

struct workspace *stage_scenario(const struct scenario *scenario)
{
    lay_out(scenario, scenario->form);
    struct workspace *ws = mount(scenario);
    make_edits(ws, scenario->steps);
    return ws;
}

/* Without stfs, so that it cannot agree with itself on a wrong result. */
static void predict_states(struct trial *trial)
{
    const struct scenario *scenario = trial->scenario;
    enum model_form intact = scenario->form == LARGE_FILE ? LARGE_FILE : ONE_FILE;
    lay_out(scenario, intact);
    REQUIRE(load_model(model_path(intact), &trial->states[0]));
    for (const struct action *step = scenario->earlier; step && step->verb != END; step++)
        act_on_snapshot(&trial->states[0], step);
    for (const struct action *step = scenario->steps; step->verb != END; step++) {
        size_t done = ++trial->step_count;
        REQUIRE(done <= STEPS_MAX);
        trial->states[done] = snapshot_copy(&trial->states[done - 1]);
        act_on_snapshot(&trial->states[done], step);
    }
}

void trial_run(struct trial *trial, const struct scenario *scenario)
{
    *trial = (struct trial){scenario};
    describe_case("%s", scenario->name);
    predict_states(trial);
    lay_out(scenario, scenario->form);
    tape_begin(&trial->tape);
    seam.tape = &trial->tape;
    struct workspace *ws = mount(scenario);
    trial->originals = snapshot_of_folder();
    for (size_t done = 0; done <= trial->step_count; done++) {
        SUCCEEDS(!done || act_on_workspace(ws, &scenario->steps[done - 1]));
        trial->reached[done] = trial->tape.events.count;
    }
    SUCCEEDS(commit_scenario(scenario, ws, !scenario->live));
    seam.tape = NULL;
    workspace_close(ws);
    REQUIRE(scenario->filesystem != CLONING || seam.clones);
}

void trial_free(struct trial *trial)
{
    tape_free(&trial->tape);
    snapshot_free(&trial->originals);
    for (size_t i = 0; i <= trial->step_count; i++)
        snapshot_free(&trial->states[i]);
}

struct allowance allowance_after(const struct trial *trial, struct crash crash)
{
    size_t done = 0, synced = 0;
    while (done < trial->step_count && trial->reached[done + 1] <= crash.step)
        if (trial->scenario->steps[done++].verb == SYNC)
            synced = done;
    bool editing = crash.step > trial->reached[done] && done < trial->step_count;
    return (struct allowance){.earliest = crash.loss == KILLED ? done : synced,
                              .latest = done + editing,
                              .saved = crash.step == trial->tape.events.count,
                              .torn_files = editing || crash.loss != KILLED};
}
