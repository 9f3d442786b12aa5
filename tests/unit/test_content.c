/* A file's content and its staging, against a flat array of bytes. */
#include "expr/copy.h"
#include "support/actions.h"
#include "support/harness.h"
#include "support/injections.h"
#include "support/models.h"
#include "workspace/internal.h"
#include "workspace/open.h"

static struct workspace *mount(void)
{
    struct workspace *ws = open_workspace(MODEL_FILE, (struct model_options){0});
    SUCCEEDS(ws);
    return ws;
}

/* Half of them at or next to the edge of a block. */
static size_t random_position(uint64_t *random, size_t limit)
{
    size_t position = random_below(random, limit);
    if (random_below(random, 2))
        return position;
    size_t past_edge = position / STAGED_BLOCK * STAGED_BLOCK + random_below(random, 3);
    return min_u64(max_u64(past_edge, 1), limit) - 1;
}

static struct action random_step(uint64_t *random, const struct item *file)
{
    size_t size = file->bytes.length, room = min_u64(size, 20 * STAGED_BLOCK) + STAGED_BLOCK;
    size_t offset = random_position(random, room);
    switch (random_below(random, 10)) {
    case 0:
        return (struct action){TRUNCATE, file->path, .size = offset};
    case 1:
        return (struct action){SYNC, file->path};
    default:
        return (struct action){WRITE, file->path, offset, 1 + random_position(random, 9000)};
    }
}

static void compare_range(struct expr *content, const struct buf *expected, uint64_t *random)
{
    size_t offset = random_position(random, expected->length + 1);
    size_t size = random_position(random, expected->length - offset + 1);
    AUTO_FREE char *bytes = mem_alloc(size);
    AUTO_HELD struct expr *held = expr_hold(content);
    SUCCEEDS(bytes && expr_read(held, bytes, size, offset));
    REQUIRE(!size || memcmp(bytes, expected->data + offset, size) == 0);
}

static void compare_copy(struct expr *content, const struct buf *expected)
{
    AUTO_CLOSE struct file file = NO_FILE;
    AUTO_BUF struct buf copy = {0};
    SUCCEEDS(file_open(&file, "copy", O_WRONLY | O_CREAT | O_TRUNC, 0600) &&
             file_resize(file, expr_size(content)) &&
             expr_copy(content, 0, expr_size(content), file, 0) && read_file("copy", &copy));
    REQUIRE(same_bytes(&copy, expected));
}

static void compare(struct workspace *ws, const struct item *file, uint64_t *random)
{
    AUTO_EXPR struct expr *content = face_expr(&find_node(ws, file->path)->face, ws->draft.source);
    SUCCEEDS(content);
    REQUIRE(expr_size(content) == file->bytes.length && !expr_is_suspect(content));
    compare_range(content, &file->bytes, random);
    compare_copy(content, &file->bytes);
}

START_TEST(random_edits_match_a_flat_array_across_remounts)
{
    static const char *const paths[] = {"c.bin", "a.bin", "b.bin", "a.json"};
    for (uint64_t seed = 0; seed < (is_thorough() ? 5000 : 60); seed++) {
        uint64_t random = seed;
        describe_case("seed %" PRIu64, seed);
        empty_folder();
        make_model(LARGE_FILE);
        seam.filesystem = (enum filesystem)random_below(&random, BARE + 1);
        struct workspace *ws = mount();
        AUTO_SNAPSHOT struct snapshot plain = snapshot_of_workspace(ws);
        const struct item *file = snapshot_find(&plain, paths[seed % COUNT_OF(paths)]);
        for (int round = 0; round < 25; round++) {
            struct action action = random_step(&random, file);
            SUCCEEDS(act_on_workspace(ws, &action));
            act_on_snapshot(&plain, &action);
            if (!random_below(&random, 6)) {
                workspace_close(ws);
                ws = mount();
            }
            compare(ws, file, &random);
        }
        workspace_close(ws);
    }
}
END_TEST

static bool fail_call(const struct action *action, struct injection injection, size_t nth)
{
    bool struck;
    describe_case("%s: %s, at call %zu", action->path, injection.name, nth);
    empty_folder();
    make_model(ONE_FILE);
    struct workspace *ws = mount();
    SUCCEEDS(act_on_workspace(ws, &(struct action){WRITE, "a.bin", 4000, 10}) &&
             act_on_workspace(ws, &(struct action){SYNC, "a.bin"}));
    AUTO_SNAPSHOT struct snapshot before = snapshot_of_workspace(ws);
    AUTO_SNAPSHOT struct snapshot after = snapshot_copy(&before);
    act_on_snapshot(&after, action);
    bool written = act_with_fault(ws, action, injection, nth, &struck);
    workspace_close(ws);

    ws = mount();
    AUTO_SNAPSHOT struct snapshot found = snapshot_of_workspace(ws);
    workspace_close(ws);
    bool flagged = snapshot_find(&found, action->path)->flagged;
    REQUIRE(same_model(&found, &after) || (!written && (flagged || same_model(&found, &before))));
    return struck;
}

START_TEST(a_failed_write_is_all_there_or_not_at_all_or_flagged)
{
    static const struct action steps[] = {
        {WRITE, "a.bin", 4090, .text = "over a staged block and a new one"},
        {WRITE, "b.bin", 90, .text = "past the end of the base"},
        {WRITE, "b.json", 2, .text = "into a text"},
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(injections); i++)
        for (size_t nth = 0; fail_call(&steps[_i], injections[i], nth); nth++)
            count++;
    ck_assert_uint_gt(count, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, random_edits_match_a_flat_array_across_remounts);
    tcase_add_loop_test(tests, a_failed_write_is_all_there_or_not_at_all_or_flagged, 0, 3);
}
