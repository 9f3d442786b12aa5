/* Opening a journal that is torn, rotten, or not this release's. */
#include "support/actions.h"
#include "support/harness.h"
#include "support/models.h"
#include "support/seam.h"
#include "workspace/internal.h"
#include "workspace/open.h"

#define JOURNAL "m/.model.safetensors.stfs/journal"

static struct workspace *mount(void)
{
    return open_workspace(MODEL_FILE, (struct model_options){0});
}

static void remove_file(struct workspace *ws, const char *path)
{
    SUCCEEDS(ws && act_on_workspace(ws, &(struct action){REMOVE, path}));
}

/* Removes a.bin and b.bin, perhaps syncs, and removes c.bin. */
static struct buf make_journal(bool sync)
{
    struct buf journal = {0};
    make_model(ONE_FILE);
    struct workspace *ws = mount();
    remove_file(ws, "a.bin");
    remove_file(ws, "b.bin");
    SUCCEEDS(!sync || act_on_workspace(ws, &(struct action){SYNC, "."}));
    remove_file(ws, "c.bin");
    workspace_close(ws);
    SUCCEEDS(read_file(JOURNAL, &journal));
    return journal;
}

static void check_remaining(const char *expected)
{
    AUTO_BUF struct buf found = {0};
    struct workspace *ws = mount();
    SUCCEEDS(ws);
    for (char path[] = "a.bin"; *path <= 'd'; ++*path)
        if (tree_find(&ws->draft.tree, ws->draft.tree.root, path))
            buf_char(&found, *path);
    workspace_close(ws);
    SUCCEEDS(buf_ok(&found));
    ck_assert_str_eq(found.data, expected);
}

static void check_refused_and_kept(const struct buf *journal, const char *words)
{
    AUTO_BUF struct buf after = {0};
    write_file(JOURNAL, journal->data, journal->length);
    FAILS_WITH(mount(), words);
    REQUIRE(read_file(JOURNAL, &after) && same_bytes(&after, journal));
}

START_TEST(torn_tail_is_dropped_and_editing_goes_on)
{
    static const char *const remaining[] = {"abc", "bc", "c", ""};
    AUTO_BUF struct buf journal = make_journal(false);
    for (size_t length = 0, removed = 0; length <= journal.length; length++) {
        removed += length >= 5 && starts_with(journal.data + length - 5, ".bin\n");
        write_file(JOURNAL, journal.data, length);
        struct workspace *ws = mount();
        remove_file(ws, "d.bin");
        workspace_close(ws);
        check_remaining(remaining[removed]);
    }
}
END_TEST

START_TEST(hole_in_unsynced_records_needs_a_restart_to_explain_it)
{
    AUTO_BUF struct buf journal = make_journal(false);
    memset(strstr(journal.data, "b.bin"), '\0', 5);
    check_refused_and_kept(&journal, "is damaged at byte");
    seam.boot++;
    check_remaining("bcd");
}
END_TEST

START_TEST(rot_in_synced_records_is_refused_and_kept)
{
    AUTO_BUF struct buf journal = make_journal(true);
    const char *last = strstr(journal.data, "b.bin\n") + strlen("b.bin");
    seam.boot++;
    for (char *at = journal.data; at < last; at++) {
        /* The space after a checksum means nothing. */
        if (*at == ' ')
            continue;
        describe_case("byte %td", at - journal.data);
        *at ^= 1;
        check_refused_and_kept(&journal, "is damaged at byte");
        *at ^= 1;
    }
}
END_TEST

START_TEST(newer_format_is_refused_and_kept)
{
    AUTO_BUF struct buf current = make_journal(true);
    AUTO_BUF struct buf newer = {0};
    record_begin(&newer, "stfs-stage");
    record_number(&newer, STAGE_FORMAT + 1);
    record_end(&newer, 0);
    buf_str(&newer, strchr(current.data, '\n') + 1);
    check_refused_and_kept(&newer, "staged by a newer stfs");
}
END_TEST

START_TEST(unknown_record_is_refused_and_kept)
{
    AUTO_BUF struct buf journal = make_journal(true);
    record_end(&journal, record_begin(&journal, "quantise"));
    check_refused_and_kept(&journal, "does not know");
}
END_TEST

START_TEST(edits_to_a_source_that_has_changed_are_refused_and_kept)
{
    AUTO_BUF struct buf journal = make_journal(true);
    REQUIRE(utimensat(AT_FDCWD, MODEL_FILE, NULL, 0) == 0);
    check_refused_and_kept(&journal, "has changed since");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, torn_tail_is_dropped_and_editing_goes_on);
    tcase_add_test(tests, hole_in_unsynced_records_needs_a_restart_to_explain_it);
    tcase_add_test(tests, rot_in_synced_records_is_refused_and_kept);
    tcase_add_test(tests, newer_format_is_refused_and_kept);
    tcase_add_test(tests, unknown_record_is_refused_and_kept);
    tcase_add_test(tests, edits_to_a_source_that_has_changed_are_refused_and_kept);
}
