#include "support/trial.h"

#include "commit/commit.h"
#include "support/format_1.h"
#include "support/harness.h"
#include "support/loader.h"
#include "workspace/internal.h"
#include "workspace/open.h"

bool commit_scenario(const struct scenario *scenario, struct workspace *ws, bool last)
{
    char output[PATH_MAX];
    SUCCEEDS(!scenario->save_as || path_in_real_folder(output, scenario->save_as));
    return commit(ws, (struct commit_request){.accepted = warning_bit(WARNING_SHARING),
                                              .last = last,
                                              .output = scenario->save_as ? output : NULL});
}

static void make_edits(struct workspace *ws, const struct action *actions, size_t count)
{
    for (size_t i = 0; i < count && actions[i].verb != END; i++)
        SUCCEEDS(act_on_workspace(ws, &actions[i]));
}

static size_t count_inherited(const struct scenario *scenario)
{
    return scenario->from_format_1 ? scenario->prepared : 0;
}

static void lay_out(const struct scenario *scenario, enum model_form form)
{
    empty_folder();
    make_model(form);
    if (scenario->from_format_1)
        write_format_1_stage();
    seam.filesystem = scenario->filesystem;
}

static struct workspace *mount(const struct scenario *scenario)
{
    struct workspace *ws = open_workspace(model_path(scenario->form), scenario->options);
    SUCCEEDS(ws);
    if (scenario->earlier) {
        make_edits(ws, scenario->earlier, SIZE_MAX);
        SUCCEEDS(commit_scenario(scenario, ws, false));
    }
    return ws;
}

struct workspace *stage_part(const struct scenario *scenario, size_t count)
{
    size_t inherited = count_inherited(scenario);
    lay_out(scenario, scenario->form);
    struct workspace *ws = mount(scenario);
    make_edits(ws, scenario->steps + inherited, count - inherited);
    return ws;
}

struct workspace *stage_scenario(const struct scenario *scenario)
{
    return stage_part(scenario, SIZE_MAX);
}

static void predict_states(struct trial *trial)
{
    const struct scenario *scenario = trial->scenario;
    struct snapshot *start = &trial->wanted.states[0];
    enum model_form intact = scenario->form == LARGE_FILE  ? LARGE_FILE
                             : scenario->form >= GGUF_FILE ? GGUF_FILE
                                                           : ONE_FILE;
    lay_out(scenario, intact);
    REQUIRE(load_model(model_path(intact), start));
    for (const struct action *action = scenario->earlier; action && action->verb != END; action++)
        act_on_snapshot(start, action);
    predict(&trial->wanted, scenario->steps);
}

static size_t height_of_pile(struct workspace *ws)
{
    return find_node(ws, "a.bin")->face.bytes->staged_count;
}

static void act(struct workspace *ws, const struct scenario *scenario, const struct action *action)
{
    bool must_squash = scenario->squashes && action[1].verb == END;
    size_t height = must_squash ? height_of_pile(ws) : 0;
    SUCCEEDS(act_on_workspace(ws, action));
    REQUIRE(!must_squash || height_of_pile(ws) < height / 2);
}

static bool has_synced(const struct tape *tape, const char *ending)
{
    VEC_EACH (event, &tape->events)
        if (event->kind == EVENT_SYNC && ends_with(event->synced_path, ending))
            return true;
    return false;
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
    size_t inherited = count_inherited(scenario);
    /* Taking up an old stage writes it afresh, so then accidents begin before the mount. */
    for (size_t done = 0; done <= inherited; done++)
        trial->reached[done] = inherited ? trial->tape.settled : trial->tape.events.count;
    for (size_t done = inherited + 1; done <= trial->wanted.action_count; done++) {
        act(ws, scenario, &scenario->steps[done - 1]);
        trial->reached[done] = trial->tape.events.count;
        trial->forgotten[done] = ws->history.forgotten;
    }
    REQUIRE(ws->history.forgotten == scenario->forgets);
    SUCCEEDS(commit_scenario(scenario, ws, !scenario->live));
    seam.tape = NULL;
    workspace_close(ws);
    REQUIRE(!scenario->options.in_place || has_synced(&trial->tape, "/redo"));
    REQUIRE(scenario->filesystem != CLONING || seam.clones);
}

void trial_free(struct trial *trial)
{
    tape_free(&trial->tape);
    snapshot_free(&trial->originals);
    prediction_free(&trial->wanted);
}

struct allowance allowance_after(const struct trial *trial, struct crash crash)
{
    const struct action *actions = trial->scenario->steps;
    size_t count = trial->wanted.action_count, done = 0, synced = 0;
    for (; done < count && trial->reached[done + 1] <= crash.step; done++)
        if (actions[done].verb == SYNC || is_command(&actions[done]))
            synced = done + 1;
    bool editing = crash.step > trial->reached[done] && done < count;
    bool writing = editing && !is_command(&actions[done]);
    return (struct allowance){.earliest = crash.loss == KILLED ? done : synced,
                              .latest = done + editing,
                              .saved = crash.step == trial->tape.events.count,
                              .torn_files = writing || crash.loss != KILLED};
}
