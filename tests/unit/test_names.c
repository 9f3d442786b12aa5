#include <limits.h>

#include "base/map.h"
#include "base/text.h"
#include "draft/names.h"
#include "support/harness.h"

static struct buf path_of(const char *name, bool tree)
{
    struct buf path = {0};
    buf_tensor_path(&path, name, (struct naming){tree});
    SUCCEEDS(buf_ok(&path));
    return path;
}

START_TEST(paths_are_spelled_as_documented)
{
    static const char *const cases[][3] = {
        {"a.b.c", "a.b.c", "a/b/c"}, {"a/b%\n", "a%2Fb%25%0A", "a%2Fb%25%0A"},
        {".a", "%2Ea", "%2Ea"},      {"a..b.", "a..b.", "a/%2Eb."},
        {"é x", "é x", "é x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUF struct buf flat = path_of(cases[i][0], false);
        AUTO_BUF struct buf tree = path_of(cases[i][0], true);
        ck_assert_str_eq(flat.data, cases[i][1]);
        ck_assert_str_eq(tree.data, cases[i][2]);
    }
}
END_TEST

static bool gets_stand_in(char letter, size_t count)
{
    AUTO_BUF struct buf name = {0};
    buf_fill(&name, letter, count);
    SUCCEEDS(buf_ok(&name));
    AUTO_BUF struct buf path = path_of(name.data, false);
    return path_is_stand_in(path.data, path.length);
}

START_TEST(only_names_that_cannot_fit_get_a_stand_in)
{
    ck_assert(gets_stand_in('a', 0) && !gets_stand_in('a', 1));
    ck_assert(!gets_stand_in('a', 250) && gets_stand_in('a', 251));
    ck_assert(!gets_stand_in('/', 83) && gets_stand_in('/', 84));
}
END_TEST

/* Short ones are likely to collide, and long ones share a prefix and straddle the limit. */
static const char *random_name(uint64_t *random, struct arena *arena)
{
    static const char *const pieces[] = {"a",  ".",   "..", "/", "%", "%2E",  "%2F",
                                         "%~", "%00", "\n", "é", "😀", ".bin", "0123456789abcdef"};
    AUTO_BUF struct buf name = {0};
    if (!random_below(random, 3))
        buf_fill(&name, 'x', 150 + random_below(random, 3) * 45);
    for (uint64_t left = random_below(random, name.length ? 30 : 6); left; left--)
        buf_str(&name, pieces[random_below(random, COUNT_OF(pieces))]);
    return buf_ok(&name) ? arena_strdup(arena, name.data) : NULL;
}

static void check_parts(const char *path, bool tree)
{
    REQUIRE(utf8_valid(path) && (tree || !strchr(path, '/')));
    for (size_t length;; path += length + 1) {
        length = strcspn(path, "/");
        REQUIRE(length && *path != '.' && length + strlen(SPEC_SUFFIX) <= NAME_MAX);
        if (!path[length])
            return;
    }
}

START_TEST(every_name_has_a_path_of_its_own_that_leads_back)
{
    bool tree = _i;
    uint64_t random = 1;
    AUTO_ARENA struct arena arena = {0};
    AUTO_MAP struct map names = {0};
    AUTO_MAP struct map paths = {0};
    for (size_t round = 0; round < 20000; round++) {
        const char *name = random_name(&random, &arena);
        SUCCEEDS(name);
        describe_case("%s", name);
        AUTO_BUF struct buf path = path_of(name, tree);
        AUTO_BUF struct buf back = {0};
        check_parts(path.data, tree);
        buf_tensor_name(&back, path.data, path.length, NULL);
        REQUIRE(path_is_stand_in(path.data, path.length) == name_needs_stand_in(name));
        REQUIRE(name_needs_stand_in(name) || str_eq(back.data, name));

        uint32_t same_name, same_path;
        const char *key = arena_strdup(&arena, path.data);
        SUCCEEDS(key && map_add(&names, name, round, &same_name) &&
                 map_add(&paths, key, round, &same_path));
        REQUIRE(same_name == same_path);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, paths_are_spelled_as_documented);
    tcase_add_test(tests, only_names_that_cannot_fit_get_a_stand_in);
    tcase_add_loop_test(tests, every_name_has_a_path_of_its_own_that_leads_back, 0, 2);
}
