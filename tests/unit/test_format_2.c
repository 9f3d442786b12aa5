/*
 * A stage in format 2, which every later release must open. These texts stand for stages on users'
 * disks: if a change breaks this test, it is the change that is wrong.
 */
#include "support/actions.h"
#include "support/harness.h"
#include "support/models.h"
#include "workspace/internal.h"
#include "workspace/open.h"

#define STAGE ".model.safetensors.stfs"

/* Of five steps: the first has been forgotten, and the last undone. */
static const char steps[] =
    "0b617771 stfs-stage 2\n"
    "0e73dc8f boot 5e1f0c1a-7d52-4b0e-9a41-2f6c8d3b7e90\n"
    "a46dc827 model source flat\n"
    "5e8d55af source 5427839564976773774\n"
    "709f85b9 change step rm % remove __metadata__.json\n"
    "fa8a1a50 forget\n"
    "0dccd149 bytes 1 tensor 0 0 x.w\n"
    "1ea9b5f3 state 1 9 40000 40000 1700000100000000000\n"
    "25bd45dc bytes 2 overlay 1 1 1\n"
    "27351393 change step dd % set x.w.bin 1 1 420 1700000100000000000 origin=x.w bytes=2\n"
    "39a57cae state 1 12 40000 40000 1700000100000000000 1 2\n"
    "95a3d575 change step mv % move y.bin v.bin\n"
    "7d0e9a81 change more move y.json v.json set tie.bin 3 0 511 7 target=v.bin key=tie entry=y\n"
    "de473392 bytes 3 text 0 0 a{\n"
    "2ae9d7fd bytes 4 cast 0 1 3 F16 F8_E5M2\n"
    "f0ef7ffc change step stfs cast%20it set z.bin 1 1 420 7 origin=z bytes=4 "
    "spec={\"dtype\":\"F8_E5M2\",\"shape\":[1]} size=1 note=it%20overflowed set z.json 1 2 420 7 "
    "origin=z spec={\"dtype\":\"F8_E5M2\",\"shape\":[1]}\n"
    "99f0fd64 change step rm % remove v.bin\n"
    "3dbc9af5 change travel undo set v.bin 1 1 420 7 origin=y\n"
    "1d2628ee change travel redo remove v.bin\n"
    "3dbc9af5 change travel undo set v.bin 1 1 420 7 origin=y\n"
    "7218d806 synced\n";

/* What may follow that: changes that are no steps. */
static const char others[] =
    "397f3108 state 2 12 5 0 1700000100000000000\n"
    "a6ed4554 bytes 5 overlay 2 0\n"
    "a9c5a57b change aside set .keep 2 0 448 7 set .keep/my%20notes 1 0 384 7 bytes=5\n"
    "3fc81fba state 3 1 0 0 1700000100000000000\n"
    "14709fac bytes 6 overlay 3 0\n"
    "89b8e1a2 change quiet set half 1 0 420 7 bytes=6\n"
    "3fbf9a6b bytes 7 text 0 0 ii\n"
    "3709303e change unkept set .as/npy/z.npy 1 4 420 7 bytes=7 basis=99\n"
    "1bac9b21 change unkept set parked 1 1 420 7 bytes=7 spec={\"dtype\":\"I16\",\"shape\":[1]} "
    "size=2 name=a%20long%20name\n"
    "7218d806 synced\n";

static struct workspace *resume(const char *tail)
{
    AUTO_BUF struct buf journal = {0};
    char data[PINNED_SIZE] = {0};
    memset(data + PINNED_BLOCK, 'n', PINNED_BLOCK);
    buf_printf(&journal, "%s%s", steps, tail);
    write_pinned_model("model.safetensors");
    REQUIRE(mkdir(STAGE, 0700) == 0);
    write_file(STAGE "/data-1", data, sizeof data);
    write_file(STAGE "/data-2", "hello", 5);
    write_file(STAGE "/journal", journal.data, journal.length);
    struct workspace *ws = open_workspace("model.safetensors", (struct model_options){0});
    SUCCEEDS(ws);
    return ws;
}

static bool has_file(const struct workspace *ws, const char *path)
{
    return tree_find(&ws->draft.tree, ws->draft.tree.root, path);
}

static struct detail detail_of(struct workspace *ws, const char *path)
{
    return face_detail(&find_node(ws, path)->face);
}

static void check_large_tensor(struct workspace *ws, char second_block)
{
    char expected[PINNED_SIZE + 1] = "";
    memset(expected, 'o', PINNED_SIZE);
    memset(expected + PINNED_BLOCK, second_block, PINNED_BLOCK);
    check_file(ws, "x.w.bin", expected, false);
}

START_TEST(steps_are_resumed)
{
    struct workspace *ws = resume("");
    check_large_tensor(ws, 'n');
    check_file(ws, "v.bin", "yy", false);
    check_file(ws, "tie.bin", "yy", false);
    /* Rounding the F16 0x7B61 to its upper byte leaves that as it is. */
    check_file(ws, "z.bin", "{", false);
    check_file(ws, "z.json", "{\"dtype\": \"F8_E5M2\", \"shape\": [1]}\n", false);
    ck_assert_str_eq(detail_of(ws, "z.bin").note, "it overflowed");
    ck_assert_str_eq(detail_of(ws, "tie.bin").key, "tie");
    ck_assert_str_eq(detail_of(ws, "tie.bin").entry, "y");
    ck_assert(!has_file(ws, "y.bin") && !has_file(ws, "y.json") && !has_file(ws, METADATA_FILE));
    workspace_close(ws);
}
END_TEST

START_TEST(history_is_resumed)
{
    struct workspace *ws = resume("");
    const struct history *history = &ws->history;
    ck_assert(history->forgotten == 1 && history_undoable(history) == 3 &&
              history->undone.count == 1);
    const struct step *last = &history->done.items[history->done.count - 1];
    ck_assert_str_eq(last[-2].program, "dd");
    ck_assert_str_eq(last->summary, "cast it");

    SUCCEEDS(act_on_workspace(ws, &(struct action){REDO, .size = 1}));
    ck_assert(!has_file(ws, "v.bin"));
    SUCCEEDS(act_on_workspace(ws, &(struct action){UNDO, .size = 4}));
    check_large_tensor(ws, 'o');
    check_file(ws, "y.bin", "yy", false);
    check_file(ws, "z.bin", "zz", false);
    ck_assert(!has_file(ws, "v.json") && !has_file(ws, "tie.bin") && !has_file(ws, METADATA_FILE));
    workspace_close(ws);
}
END_TEST

START_TEST(changes_that_are_no_steps_are_resumed)
{
    struct workspace *ws = resume(others);
    check_large_tensor(ws, 'n');
    check_file(ws, ".keep/my notes", "hello", false);
    check_file(ws, "half", "", true);
    check_file(ws, "parked", "ii", false);
    ck_assert_uint_eq(find_node(ws, ".keep")->face.mode, 0700);
    ck_assert_str_eq(detail_of(ws, "parked").spec->dtype->name, "I16");
    ck_assert_str_eq(detail_of(ws, "parked").true_name, "a long name");
    const struct face *input = &find_node(ws, ".as/npy/z.npy")->face;
    ck_assert(input->nature == NATURE_SPENT_INPUT && face_detail(input).basis);
    ck_assert(history_is_empty(&ws->history));
    workspace_close(ws);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, steps_are_resumed);
    tcase_add_test(tests, history_is_resumed);
    tcase_add_test(tests, changes_that_are_no_steps_are_resumed);
}
