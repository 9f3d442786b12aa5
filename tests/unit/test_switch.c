/* Faults and power loss in a commit that changes the weights and their companions together. */
#include <stdio.h>

#include "commit/commit.h"
#include "support/actions.h"
#include "support/crash.h"
#include "support/harness.h"
#include "support/injections.h"
#include "support/loader.h"
#include "support/models.h"
#include "workspace/files.h"
#include "workspace/folder.h"
#include "workspace/internal.h"
#include "workspace/open.h"

#define BROKEN(...) FAIL(EINVAL, __VA_ARGS__)
#define STAGE "m/.model.safetensors.index.json.stfs"
#define NEW_CONFIG "{\"layers\": 2}\n"

enum { WEIGHTS = 1, CONFIG = 2, ADDITION = 4, REMOVAL = 8, ALL = 15 };

static const struct switching {
    const char *name;
    unsigned edits;
    enum model_form form;
    enum filesystem filesystem;
    struct model_options options;
} jobs[] = {
    {"shards", ALL, SHARDS},
    {"no links", ALL, SHARDS, BARE},
    {"one file, with a backup", WEIGHTS | CONFIG, ONE_FILE, .options.backup = true},
    {"no links, companions alone", ALL & ~WEIGHTS, ONE_FILE, BARE},
    {"an addition alone", ADDITION},
    {"a removal alone", REMOVAL},
    {"a pipeline", WEIGHTS | CONFIG, PIPELINE},
};

struct sweep {
    const struct switching *job;
    struct tape tape;
    struct snapshot old, new; /* as a loader reads them */
    struct snapshot old_model, new_model;
    struct buf old_names, new_names;
    struct map judged;
    struct arena arena;
};

static void sweep_free(struct sweep *sweep)
{
    tape_free(&sweep->tape);
    snapshot_free(&sweep->old);
    snapshot_free(&sweep->new);
    snapshot_free(&sweep->old_model);
    snapshot_free(&sweep->new_model);
    buf_free(&sweep->old_names);
    buf_free(&sweep->new_names);
    map_free(&sweep->judged);
    arena_free(&sweep->arena);
}

/* Follows symlinks, and passes over what is hidden, a backup, or a shard without tensors. */
static struct snapshot read_as_loader(void)
{
    AUTO_SNAPSHOT struct snapshot folder = snapshot_of_folder();
    struct snapshot seen = {0};
    VEC_EACH (item, &folder.items) {
        AUTO_BUF struct buf bytes = {0};
        item->path[strcspn(item->path, "@")] = '\0';
        if (strstr(item->path, ".stfs") || ends_with(item->path, "/") ||
            ends_with(item->path, ".bak") || !read_file(item->path, &bytes))
            continue;
        if (bytes.length != 16 || !starts_with(bytes.data + 8, "{} "))
            buf_add(&snapshot_add(&seen, "%s", item->path)->bytes, bytes.data, bytes.length);
    }
    return seen;
}

static bool shows(const struct snapshot *wanted)
{
    AUTO_SNAPSHOT struct snapshot seen = read_as_loader();
    VEC_EACH (item, &wanted->items) {
        const struct item *found = snapshot_find(&seen, item->path);
        if (!found || !same_bytes(&found->bytes, &item->bytes))
            return false;
    }
    return seen.items.count == wanted->items.count;
}

static struct buf list_names(void)
{
    AUTO_SNAPSHOT struct snapshot folder = snapshot_of_folder();
    struct buf names = {0};
    VEC_EACH (item, &folder.items)
        if (!strstr(item->path, ".stfs/"))
            buf_printf(&names, "%s ", item->path);
    SUCCEEDS(buf_ok(&names));
    return names;
}

static void edit_companions(struct workspace *ws, unsigned edits)
{
    CLEANUP(companions_free) struct companions companions;
    SUCCEEDS(workspace_companions(ws, ws->draft.source, &companions));
    struct model_folder folder = {ws, &companions};
    workspace_enter_gate(ws);
    SUCCEEDS(!(edits & CONFIG) || folder_take_over(folder, "config.json", NULL, false, NULL));
    SUCCEEDS(!(edits & REMOVAL) || folder_remove(folder, "old/notes.txt"));
    SUCCEEDS(!(edits & ADDITION) || (folder_make(folder, "new", S_IFDIR | 0755) &&
                                     folder_make(folder, "new/inner", S_IFDIR | 0755) &&
                                     folder_make(folder, "new/inner/vocab.txt", S_IFREG | 0644)));
    workspace_leave_gate(ws);
}

static void act(struct workspace *ws, struct action action)
{
    SUCCEEDS(act_on_workspace(ws, &action));
}

static void edit_weights(struct workspace *ws, enum model_form form)
{
    bool is_pipeline = form == PIPELINE;
    act(ws, (struct action){WRITE, is_pipeline ? "unet/a.bin" : "a.bin", 0, 10});
    act(ws, (struct action){REMOVE, is_pipeline ? "unet/d.bin" : "d.bin"});
    act(ws, (struct action){REMOVE, is_pipeline ? "unet/d.json" : "d.json"});
    if (is_pipeline)
        act(ws, (struct action){WRITE, "vae/c.bin", 0, 10});
}

/* A pipeline's other files are judged by their bytes. */
static bool load_by_index(const struct switching *job, struct snapshot *model)
{
    const char *unet = "m/unet/model.safetensors.index.json";
    return load_model(job->form == PIPELINE ? unet : model_path(job->form), model);
}

static struct workspace *stage_job(const struct switching *job)
{
    empty_folder();
    make_model(job->form);
    write_file("m/config.json", "{}\n", 3);
    REQUIRE(mkdir("m/old", 0755) == 0);
    write_file("m/old/notes.txt", "notes", 5);
    seam.filesystem = job->filesystem;
    struct workspace *ws = open_workspace(model_path(job->form), job->options);
    SUCCEEDS(ws);
    edit_companions(ws, job->edits);
    if (job->edits & CONFIG)
        act(ws, (struct action){WRITE, ".as/model/config.json", .text = NEW_CONFIG});
    if (job->edits & ADDITION)
        act(ws, (struct action){WRITE, ".as/model/new/inner/vocab.txt", .text = "words"});
    if (job->edits & WEIGHTS)
        edit_weights(ws, job->form);
    workspace_enter_gate(ws);
    SUCCEEDS(files_sync_all(ws));
    workspace_leave_gate(ws);
    return ws;
}

static bool save(struct workspace *ws)
{
    return commit(ws, (struct commit_request){.last = true});
}

static void require_file(const struct snapshot *folder, const char *path, const char *text)
{
    const struct item *item = snapshot_find(folder, path);
    REQUIRE(text ? item && str_eq(item->bytes.data, text) : !item);
}

static void run_without_accident(struct sweep *sweep, const struct switching *job)
{
    *sweep = (struct sweep){job};
    describe_case("%s", job->name);
    struct workspace *ws = stage_job(job);
    sweep->old = read_as_loader();
    sweep->old_names = list_names();
    REQUIRE(load_by_index(job, &sweep->old_model));
    tape_begin(&sweep->tape);
    seam.tape = &sweep->tape;
    SUCCEEDS(save(ws));
    seam.tape = NULL;
    workspace_close(ws);
    sweep->new = read_as_loader();
    sweep->new_names = list_names();
    REQUIRE(load_by_index(job, &sweep->new_model));
    REQUIRE(!snapshot_find(&sweep->new_model, "d.bin") == !!(job->edits & WEIGHTS));
    require_file(&sweep->new, "m/config.json", job->edits & CONFIG ? NEW_CONFIG : "{}\n");
    require_file(&sweep->new, "m/old/notes.txt", job->edits & REMOVAL ? NULL : "notes");
    require_file(&sweep->new, "m/new/inner/vocab.txt", job->edits & ADDITION ? "words" : NULL);
    REQUIRE(!strstr(sweep->new_names.data, "@") && !strstr(sweep->new_names.data, "stfs-"));
}

/* Without links the promise is only that of whole weights, for a loader that follows the index. */
static bool loaders_find_a_whole_model(const struct sweep *sweep)
{
    AUTO_SNAPSHOT struct snapshot indexed = {0};
    AUTO_SNAPSHOT struct snapshot globbed = {0};
    if (!load_by_index(sweep->job, &indexed) ||
        !(same_model(&indexed, &sweep->old_model) || same_model(&indexed, &sweep->new_model)))
        return BROKEN("the index leads to neither model");
    if (sweep->job->filesystem == BARE)
        return true;
    const char *folder = sweep->job->form == PIPELINE ? "m/unet" : "m";
    if (!load_by_glob(folder, &globbed) || !same_model(&globbed, &indexed))
        return BROKEN("a glob finds another model than the index");
    return shows(&sweep->old) || shows(&sweep->new) || BROKEN("old and new files are mixed");
}

static bool is_tidy(const struct snapshot *files, const struct buf *wanted_names)
{
    AUTO_BUF struct buf names = list_names();
    if (!shows(files))
        return BROKEN("the files are not all of the right model");
    return same_bytes(&names, wanted_names) || BROKEN("the folder holds %s", names.data);
}

static bool guarantees_hold(const struct sweep *sweep, bool saved)
{
    if (!loaders_find_a_whole_model(sweep))
        return false;
    bool is_old = shows(&sweep->old);
    if (is_old && saved)
        return BROKEN("the model was saved, but is the old one");
    struct workspace *ws = open_workspace(model_path(sweep->job->form), sweep->job->options);
    if (!ws)
        return FAIL_IN("recovery failed");
    bool ok = true;
    if (is_old || shows(&sweep->old))
        ok = is_tidy(&sweep->old, &sweep->old_names) && save(ws);
    workspace_close(ws);
    return ok && is_tidy(&sweep->new, &sweep->new_names);
}

static void survive(struct sweep *sweep, struct tape *tape, struct crash crash, bool saved)
{
    const char *key =
        arena_printf(&sweep->arena, "%" PRIx64 " %d", crash_digest(tape, crash), saved);
    SUCCEEDS(key);
    if (map_get(&sweep->judged, key) != NOT_FOUND)
        return;
    describe_case("%s, step %zu, loss %d, choice %" PRIu64, sweep->job->name, crash.step,
                  crash.loss, crash.choice);
    crash_restore(tape, crash);
    SUCCEEDS(guarantees_hold(sweep, saved) && map_add(&sweep->judged, key, 0, NULL));
}

static void survive_every_loss(struct sweep *sweep, struct tape *tape, size_t step, bool saved)
{
    size_t unsafe = count_unsafe_events(tape, step);
    const size_t choices[] = {
        [KILLED] = 1,        [KEEP_ALL] = 1,      [DROP_ALL] = 1,
        [DROP_ONE] = unsafe, [KEEP_ONE] = unsafe, [DROP_SOME] = is_thorough() ? 200 : 2};
    for (enum loss loss = KILLED; loss <= DROP_SOME; loss++)
        for (size_t choice = 0; choice < choices[loss]; choice++)
            survive(sweep, tape, (struct crash){step, loss, choice}, saved);
}

static void interrupt_recovery(struct sweep *sweep, size_t killed_at)
{
    CLEANUP(tape_free) struct tape tape;
    tape_branch(&tape, &sweep->tape, killed_at);
    crash_restore(&tape, (struct crash){killed_at, KILLED});
    seam.tape = &tape;
    struct workspace *ws = open_workspace(model_path(sweep->job->form), sweep->job->options);
    seam.tape = NULL;
    SUCCEEDS(ws);
    workspace_free(ws);
    for (size_t step = killed_at + 1; step <= tape.events.count; step++)
        survive_every_loss(sweep, &tape, step, false);
}

static size_t find_switch(struct sweep *sweep)
{
    size_t step = sweep->tape.settled;
    do
        crash_restore(&sweep->tape, (struct crash){++step, KILLED});
    while (shows(&sweep->old));
    return step;
}

START_TEST(power_loss_leaves_all_old_files_or_all_new_ones)
{
    CLEANUP(sweep_free) struct sweep sweep;
    run_without_accident(&sweep, &jobs[_i]);
    size_t end = sweep.tape.events.count, turn = find_switch(&sweep);
    for (size_t step = sweep.tape.settled; step <= end; step++) {
        survive_every_loss(&sweep, &sweep.tape, step, step == end);
        /* Just before the switch there is the most to undo, and just after it the most to finish.
         */
        if (is_thorough() || step == turn || step + 1 == turn)
            interrupt_recovery(&sweep, step);
    }
    printf("%zu crash states: %s\n", sweep.judged.count, jobs[_i].name);
}
END_TEST

START_TEST(a_failed_call_leaves_all_old_files_or_all_new_ones)
{
    CLEANUP(sweep_free) struct sweep sweep;
    run_without_accident(&sweep, &jobs[_i]);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(injections); i++) {
        /* The other sweeps have the lasting kinds for the code that they share with this one. */
        bool struck = is_thorough() || !injections[i].lasting || injections[i].failure == IO_ERROR;
        for (size_t nth = 0; struck; nth++, count++) {
            describe_case("%s: %s, at call %zu", jobs[_i].name, injections[i].name, nth);
            struct workspace *ws = stage_job(&jobs[_i]);
            seam_arm(injections[i], nth);
            bool saved = save(ws);
            struck = seam_disarm();
            SUCCEEDS(saved || struck);
            workspace_close(ws);
            SUCCEEDS(guarantees_hold(&sweep, saved));
        }
    }
    printf("%zu fault points: %s\n", count, jobs[_i].name);
}
END_TEST

/* The hidden files are then the only model there is. */
START_TEST(a_cut_off_switch_is_settled_without_its_stage)
{
    CLEANUP(sweep_free) struct sweep sweep;
    run_without_accident(&sweep, &jobs[0]);
    for (size_t step = sweep.tape.settled; step <= sweep.tape.events.count; step++) {
        describe_case("step %zu", step);
        crash_restore(&sweep.tape, (struct crash){step, KILLED});
        bool is_old = shows(&sweep.old);
        REQUIRE(path_exists(STAGE) || !is_old);
        SUCCEEDS(io_remove_tree(STAGE));
        struct workspace *ws = open_workspace("m", jobs[0].options);
        SUCCEEDS(ws);
        workspace_close(ws);
        SUCCEEDS(is_old ? is_tidy(&sweep.old, &sweep.old_names)
                        : is_tidy(&sweep.new, &sweep.new_names));
    }
}
END_TEST

static void write_with_time(const char *path, const struct buf *bytes, time_t seconds)
{
    write_file(path, bytes->data, bytes->length);
    REQUIRE(utimensat(AT_FDCWD, path, (struct timespec[]){{0}, {seconds, 0}}, 0) == 0);
}

/* The files and the note are as stfs 0.1.0 has them just before its switch, or just after. */
START_TEST(a_commit_that_the_first_release_left_cut_off_is_recovered)
{
    static const struct switching job = {"released", WEIGHTS, SHARDS};
    CLEANUP(sweep_free) struct sweep sweep;
    AUTO_BUF struct buf interim = {0};
    AUTO_BUF struct buf note = {0};
    run_without_accident(&sweep, &job);
    workspace_close(stage_job(&job));

    const struct buf *old = &snapshot_find(&sweep.old, MODEL_INDEX)->bytes;
    const struct buf *new = &snapshot_find(&sweep.new, MODEL_INDEX)->bytes;
    for (const char *at = new->data; *at; at++) {
        buf_str(&interim, starts_with(at, "1.safetensors") ? "stfs-0000abcd-" : "");
        buf_char(&interim, *at);
    }
    write_with_time("m/stfs-0000abcd-1.safetensors",
                    &snapshot_find(&sweep.new, "m/1.safetensors")->bytes, 3);
    write_with_time("m/.stfs-c187bc95-0000abcd-new2", new, 2);
    write_with_time(_i ? MODEL_INDEX : "m/.stfs-c187bc95-0000abcd-interim2", &interim, 1);
    size_t begin = record_begin(&note, "swap");
    buf_printf(&note, " 43981 0 0 %zu %d000000000 %zu 1000000000 %zu 2000000000", old->length,
               FIXED_TIME, interim.length, new->length);
    buf_str(&note, " write 1.safetensors drop 3.safetensors write model.safetensors.index.json");
    record_end(&note, begin);
    write_file(STAGE "/commit", note.data, note.length);
    write_file(STAGE "/journal.next", "", 0);

    struct workspace *ws = open_workspace(MODEL_INDEX, job.options);
    SUCCEEDS(ws);
    SUCCEEDS(_i || (is_tidy(&sweep.old, &sweep.old_names) && save(ws)));
    workspace_close(ws);
    SUCCEEDS(is_tidy(&sweep.new, &sweep.new_names));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, power_loss_leaves_all_old_files_or_all_new_ones, 0, COUNT_OF(jobs));
    tcase_add_loop_test(tests, a_failed_call_leaves_all_old_files_or_all_new_ones, 0,
                        is_thorough() ? COUNT_OF(jobs) : 2);
    tcase_add_test(tests, a_cut_off_switch_is_settled_without_its_stage);
    tcase_add_loop_test(tests, a_commit_that_the_first_release_left_cut_off_is_recovered, 0, 2);
}
