/*
 * A stage in format 1, which every later release must open. These texts stand for stages on users'
 * disks: if a change breaks this test, it is the change that is wrong.
 */
#include "support/actions.h"
#include "support/harness.h"
#include "support/models.h"
#include "workspace/internal.h"
#include "workspace/open.h"

#define STAGE ".model.safetensors.stfs"

static const char journal[] = "133933f5 stfs-stage 1\n"
                              "0e73dc8f boot 5e1f0c1a-7d52-4b0e-9a41-2f6c8d3b7e90\n"
                              "a46dc827 model source flat\n"
                              "5e8d55af source 5427839564976773774\n"
                              "ad6909cf edit x.w.bin 1\n"
                              "1ea9b5f3 state 1 9 40000 40000 1700000100000000000\n"
                              "39a57cae state 1 12 40000 40000 1700000100000000000 1 2\n"
                              "aae8a8eb rename y.bin v.bin\n"
                              "3b0d2d03 rename y.json v.json\n"
                              "cddbbc64 remove z.bin\n"
                              "89e5b682 restore z\n"
                              "bc81a68e symlink tie.bin v.bin\n"
                              "dde4dc25 mkdir .keep 493\n"
                              "46145a82 create .keep/my%20notes 420 2\n"
                              "397f3108 state 2 12 5 0 1700000100000000000\n"
                              "a0f62787 create half 420 3\n"
                              "3fc81fba state 3 1 0 0 1700000100000000000\n"
                              "583b474a switch-layout\n"
                              "7218d806 synced\n";

/* Of edits to the folder `out`, which an earlier commit made. */
static const char journal_on_output[] =
    "133933f5 stfs-stage 1\n"
    "0e73dc8f boot 5e1f0c1a-7d52-4b0e-9a41-2f6c8d3b7e90\n"
    "58d7458f model output flat model.safetensors\n"
    "5e8d55af source 5427839564976773774\n"
    "ca336149 cast y.bin 1 {\"dtype\":\"F16\",\"shape\":[1]} F8_E5M2\n"
    "cdfaaa51 create work 420 2\n"
    "397f3108 state 2 12 5 0 1700000100000000000\n"
    "13daf2b6 assign work z.bin {\"dtype\":\"U8\",\"shape\":[5]}\n"
    "4d45567f create parked 420 3\n"
    "8b9e0e35 state 3 12 2 0 1700000100000000000\n"
    "442901fc spec parked {\"dtype\":\"I16\",\"shape\":[1]}\n"
    "abb5e39f create input 420 4\n"
    "9ae349a2 state 4 60 2 0 1700000100000000000\n"
    "7218d806 synced\n";

/* What may follow that: the file "input" becomes input to a view. */
static const char moves_into_view[] = "3f1187c3 mkdir .as 493\n"
                                      "6e4ceaa9 mkdir .as/npy 493\n"
                                      "6562683f rename input .as/npy/z.npy\n";

static const char failed_cast[] = "9a88523a cast v.bin 9 {\"dtype\":\"F16\",\"shape\":[1]} F99\n"
                                  "10ca2cc9 state 9 4 2 2 5\n"
                                  "7218d806 synced\n";

/* Of a commit with a backup, which was cut off after it had renamed the model into place. */
static const char note[] =
    "08971078 swap 305419896 1 0 1 1 0 0 40195 1700000000000000000 write model.safetensors\n";

static void make_stage(void)
{
    write_pinned_model("model.safetensors");
    REQUIRE(mkdir(STAGE, 0700) == 0);

    char data[PINNED_SIZE] = {0};
    memset(data + PINNED_BLOCK, 'n', PINNED_BLOCK);
    write_file(STAGE "/data-1", data, sizeof data);
    write_file(STAGE "/data-2", "hello", 5);
    write_file(STAGE "/journal", journal, strlen(journal));
}

START_TEST(journal_of_file_edits_is_resumed)
{
    char edited[PINNED_SIZE + 1] = "";
    memset(edited, 'o', PINNED_SIZE);
    memset(edited + PINNED_BLOCK, 'n', PINNED_BLOCK);
    make_stage();
    struct workspace *ws =
        open_workspace("model.safetensors", (struct model_options){.tree = true});
    SUCCEEDS(ws);
    check_file(ws, "x/w.bin", edited, false);
    check_file(ws, "v.bin", "yy", false);
    check_file(ws, "tie.bin", "yy", false);
    check_file(ws, "z.bin", "zz", false);
    check_file(ws, ".keep/my notes", "hello", false);
    check_file(ws, "half", "", true);
    ck_assert_ptr_null(tree_find(&ws->draft.tree, ws->draft.tree.root, "y.bin"));
    workspace_close(ws);
}
END_TEST

static struct workspace *resume_on_output(const char *tail)
{
    AUTO_BUF struct buf records = {0};
    buf_printf(&records, "%s%s", journal_on_output, tail);
    REQUIRE(mkdir("out", 0700) == 0 && mkdir(".out.stfs", 0700) == 0);
    write_pinned_model("model.safetensors");
    write_pinned_model("out/model.safetensors");
    write_pinned_model("out/another.safetensors");
    write_file(".out.stfs/data-2", "hello", 5);
    write_file(".out.stfs/data-3", "pp", 2);
    write_file(".out.stfs/data-4", "ii", 2);
    write_file(".out.stfs/journal", records.data, records.length);
    struct workspace *ws =
        open_workspace("model.safetensors", (struct model_options){.output = "out"});
    SUCCEEDS(ws);
    return ws;
}

START_TEST(journal_that_changes_dtypes_of_an_output_is_resumed)
{
    struct workspace *ws = resume_on_output("");
    ck_assert(ends_with(ws->draft.source->path, "/out/model.safetensors"));
    check_file(ws, "y.bin", "y", false);
    check_file(ws, "y.json", "{\"dtype\": \"F8_E5M2\", \"shape\": [1]}\n", false);
    check_file(ws, "z.bin", "hello", false);
    check_file(ws, "z.json", "{\"dtype\": \"U8\", \"shape\": [5]}\n", false);
    check_file(ws, "parked", "pp", false);
    ck_assert_str_eq(face_spec(&find_node(ws, "parked")->face, ws->draft.source)->dtype->name,
                     "I16");
    check_file(ws, "input", "ii", false);
    workspace_close(ws);
}
END_TEST

START_TEST(input_to_a_view_is_still_spent_and_still_a_copy)
{
    struct workspace *ws = resume_on_output(moves_into_view);
    check_file(ws, ".as/npy/z.npy", "ii", false);
    const struct face *input = &find_node(ws, ".as/npy/z.npy")->face;
    ck_assert(input->nature == NATURE_SPENT_INPUT && face_detail(input).basis);
    workspace_close(ws);
}
END_TEST

START_TEST(state_of_a_cast_that_failed_is_damage)
{
    AUTO_BUF struct buf records = {0};
    buf_printf(&records, "%s%s", journal, failed_cast);
    make_stage();
    write_file(STAGE "/journal", records.data, records.length);
    struct workspace *ws =
        open_workspace("model.safetensors", (struct model_options){.tree = true, .salvage = true});
    SUCCEEDS(ws);
    ck_assert(ws->standing.is_salvaged);
    check_file(ws, "v.bin", "yy", false);
    workspace_close(ws);
}
END_TEST

START_TEST(note_of_a_commit_is_finished)
{
    AUTO_BUF struct buf backup = {0};
    make_stage();
    write_file(STAGE "/commit", note, strlen(note));
    write_file(STAGE "/journal.next", "", 0);
    write_file(".stfs-123f34a2-12345678-old0", "old", 3);
    struct workspace *ws = open_workspace("model.safetensors", (struct model_options){0});
    SUCCEEDS(ws);
    check_file(ws, "y.bin", "yy", false);
    workspace_close(ws);
    ck_assert(!path_exists(STAGE) && read_file("model.safetensors.bak", &backup));
    ck_assert_str_eq(backup.data, "old");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, journal_of_file_edits_is_resumed);
    tcase_add_test(tests, journal_that_changes_dtypes_of_an_output_is_resumed);
    tcase_add_test(tests, input_to_a_view_is_still_spent_and_still_a_copy);
    tcase_add_test(tests, state_of_a_cast_that_failed_is_damage);
    tcase_add_test(tests, note_of_a_commit_is_finished);
}
