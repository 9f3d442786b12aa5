/* Piles of overlays, against a plain buffer for each. */
#include "expr/copy.h"
#include "expr/leaves.h"
#include "expr/overlay.h"
#include "expr/weave.h"
#include "support/harness.h"
#include "support/seam.h"

enum { SIZE_LIMIT = 6 * STAGED_BLOCK, ROUNDS = 120 };

struct version {
    struct expr *bytes; /* held */
    struct buf plain;
};

struct pile {
    uint64_t random;
    struct stage stage;
    struct staged_store store;
    struct version top;
    VEC(struct version) sealed; /* these must never change again */
};

/* How often each way of tidying gave another expression. */
static struct {
    size_t squashed, flattened, unhidden;
} tally;

/* Half of them at or next to the edge of a block. */
static size_t random_position(struct pile *pile, size_t limit)
{
    size_t position = random_below(&pile->random, limit + 1);
    if (random_below(&pile->random, 2))
        return position;
    size_t past_edge = position / STAGED_BLOCK * STAGED_BLOCK + random_below(&pile->random, 3);
    return min_u64(max_u64(past_edge, 1) - 1, limit);
}

static void check_range(const struct version *version, size_t offset, size_t size)
{
    static char found[2 * SIZE_LIMIT];
    REQUIRE(expr_size(version->bytes) == version->plain.length);
    REQUIRE(!expr_is_suspect(version->bytes));
    SUCCEEDS(expr_read(version->bytes, found, size, offset));
    REQUIRE(!size || memcmp(found, version->plain.data + offset, size) == 0);
}

/* A commit finds the bytes by another way than a read does. */
static void check_copy(const struct version *version)
{
    AUTO_CLOSE struct file file = NO_FILE;
    AUTO_BUF struct buf copy = {0};
    SUCCEEDS(file_open(&file, "copy", O_WRONLY | O_CREAT | O_TRUNC, 0600));
    SUCCEEDS(file_resize(file, version->plain.length));
    SUCCEEDS(expr_copy(version->bytes, 0, version->plain.length, file, 0));
    SUCCEEDS(read_file("copy", &copy));
    REQUIRE(same_bytes(&copy, &version->plain));
}

/* Takes over the reference, and says whether it is another expression. */
static bool show(struct pile *pile, struct expr *bytes)
{
    SUCCEEDS(bytes);
    AUTO_HELD struct expr *before = pile->top.bytes;
    pile->top.bytes = expr_hold(bytes);
    expr_unref(bytes);
    return bytes != before;
}

static void seal(struct pile *pile)
{
    struct version kept = {expr_hold(pile->top.bytes)};
    expr_seal(kept.bytes);
    buf_add(&kept.plain, pile->top.plain.data, pile->top.plain.length);
    SUCCEEDS(buf_ok(&kept.plain) && VEC_PUSH(&pile->sealed, kept));
}

/* A sealed overlay must refuse a change, which then goes to a new one. */
static void make_writable(struct pile *pile)
{
    struct expr *top = pile->top.bytes;
    if (top->staged && !top->staged->sealed)
        return;
    REQUIRE(!top->staged || overlay_write(top, "x", 1, 0) == WRITE_SEALED);
    REQUIRE(!top->staged || overlay_truncate(top, 0) == WRITE_SEALED);
    tally.squashed += show(pile, overlay_squash(&pile->store, top));
    show(pile, overlay_new(&pile->store, pile->top.bytes));
}

static void resize_plain(struct buf *plain, size_t size)
{
    buf_fill(plain, '\0', size - min_u64(size, plain->length));
    buf_truncate(plain, size);
    SUCCEEDS(buf_ok(plain));
}

static void write_randomly(struct pile *pile, size_t size_limit)
{
    AUTO_BUF struct buf data = {0};
    struct buf *plain = &pile->top.plain;
    size_t offset = random_position(pile, SIZE_LIMIT);
    buf_random(&data, 1 + random_position(pile, size_limit), pile->random);
    make_writable(pile);
    SUCCEEDS(overlay_write(pile->top.bytes, data.data, data.length, offset) == WRITE_DONE);
    resize_plain(plain, max_u64(plain->length, offset + data.length));
    memcpy(plain->data + offset, data.data, data.length);
}

static void truncate_randomly(struct pile *pile)
{
    size_t size = random_position(pile, SIZE_LIMIT);
    make_writable(pile);
    SUCCEEDS(overlay_truncate(pile->top.bytes, size) == WRITE_DONE);
    resize_plain(&pile->top.plain, size);
}

static void flatten(struct pile *pile)
{
    seal(pile);
    tally.flattened += show(pile, overlay_flatten(&pile->store, pile->top.bytes));
    REQUIRE(pile->top.bytes->staged_count == 1 && !overlay_base(pile->top.bytes));
}

/* Tidying keeps a pile low, so only one that is left alone grows enough to be squashed. */
static void change_randomly(struct pile *pile, bool tidies)
{
    uint64_t choice = random_below(&pile->random, tidies ? 20 : 16);
    if (choice < 6)
        write_randomly(pile, 100);
    else if (choice < 8)
        write_randomly(pile, SIZE_LIMIT - 1);
    else if (choice < 9)
        truncate_randomly(pile);
    else if (choice < 16)
        seal(pile);
    else if (choice == 16)
        flatten(pile);
    else if (pile->top.bytes->staged)
        tally.unhidden += show(pile, overlay_without_hidden(pile->top.bytes));
}

static void check_and_free(struct version *version)
{
    check_range(version, 0, version->plain.length);
    check_copy(version);
    expr_release(version->bytes);
    buf_free(&version->plain);
}

static void try_seed(uint64_t seed)
{
    struct pile pile = {seed, .store.stage = &pile.stage};
    describe_case("seed %" PRIu64, seed);
    empty_folder();
    seam.filesystem = (enum filesystem)random_below(&pile.random, BARE + 1);
    SUCCEEDS(stage_locate(&pile.stage, "./model", NULL) && stage_create(&pile.stage));
    buf_random(&pile.top.plain, random_position(&pile, SIZE_LIMIT), seed);
    show(&pile, expr_of_text(&pile.top.plain));
    for (int round = 0; round < ROUNDS; round++) {
        change_randomly(&pile, seed % 2);
        size_t size = pile.top.plain.length, offset = random_position(&pile, size);
        check_range(&pile.top, 0, size);
        check_range(&pile.top, offset, random_position(&pile, size - offset));
    }
    check_and_free(&pile.top);
    VEC_EACH (version, &pile.sealed)
        check_and_free(version);
    free(pile.sealed.items);
    stage_close(&pile.stage);
}

START_TEST(every_version_of_a_pile_keeps_its_bytes)
{
    for (uint64_t seed = 0; seed < (is_thorough() ? 5000 : 60); seed++)
        try_seed(seed);
    ck_assert(tally.squashed && tally.flattened && tally.unhidden);
}
END_TEST

/* Only a damaged journal can do that to a sealed file. */
START_TEST(a_weave_of_a_file_that_has_shrunk_cannot_be_read)
{
    struct pile pile = {.store.stage = &pile.stage};
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    char found[8];
    empty_folder();
    SUCCEEDS(stage_locate(&pile.stage, "./model", NULL) && stage_create(&pile.stage));
    buf_str(&pile.top.plain, "12345678");
    AUTO_EXPR struct expr *text = expr_of_text(&pile.top.plain);
    show(&pile, overlay_new(&pile.store, text));
    SUCCEEDS(weave_add(&builder, pile.top.bytes, (struct cells){7, 1, 8, -1}));
    AUTO_EXPR struct expr *reversed = weave_finish(&builder);
    SUCCEEDS(reversed && expr_read(reversed, found, sizeof found, 0));
    ck_assert_mem_eq(found, "87654321", sizeof found);
    for (uint64_t size = 0; size < sizeof found; size++) {
        pile.top.bytes->staged->size = size;
        ck_assert(!expr_read(reversed, found, sizeof found, 0));
    }
    pile.top.bytes->staged->size = sizeof found;
    check_and_free(&pile.top);
    stage_close(&pile.stage);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_version_of_a_pile_keeps_its_bytes);
    tcase_add_test(tests, a_weave_of_a_file_that_has_shrunk_cannot_be_read);
}
