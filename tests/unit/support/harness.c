#include "support/harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/report.h"
#include "support/seam.h"

/* With the usual 256 MB, a sweep spends much of its time on page faults. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=8:allocator_release_to_os_interval_ms=-1";
}

static char current_case[256];
static size_t descriptors_at_start;

void describe_case(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(current_case, sizeof current_case, format, args);
    va_end(args);
}

void fail_at(const char *file, int line, const char *what, const char *why)
{
    ck_abort_msg("%s:%d: [%s] %s: %.1000s", path_name(file), line, current_case, what, why);
    abort();
}

void check_failure(bool failed, const char *words, const char *file, int line)
{
    if (!failed || !strstr(last_error()->message, words))
        fail_at(file, line, words, failed ? last_error()->message : "it succeeded");
}

bool is_thorough(void)
{
    return getenv("STFS_THOROUGH");
}

/* SplitMix64, so that a seed means the same everywhere. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t value = *state += 0x9E3779B97F4A7C15;
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    return next_random(state) % limit;
}

void buf_random(struct buf *buf, size_t size, uint64_t seed)
{
    size_t start = buf->length;
    buf_fill(buf, '\0', size + sizeof seed);
    SUCCEEDS(buf_ok(buf));
    for (size_t at = 0; at < size; at += sizeof seed) {
        uint64_t word = htole64(next_random(&seed) | 0x0101010101010101);
        memcpy(buf->data + start + at, &word, sizeof word);
    }
    buf_truncate(buf, start + size);
}

void empty_folder(void)
{
    CLEANUP(listing_free) struct listing listing = {0};
    SUCCEEDS(io_list(".", &listing));
    VEC_EACH (name, &listing.names)
        SUCCEEDS(unlink(*name) == 0 || io_remove_tree(*name));
}

void write_file(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    REQUIRE(fd >= 0 && (!size || write(fd, data, size) == (ssize_t)size));
    close(fd);
}

bool read_file(const char *path, struct buf *bytes)
{
    buf_free(bytes);
    return io_slurp(path, 16 * MIB, bytes);
}

bool same_bytes(const struct buf *a, const struct buf *b)
{
    return a->length == b->length && (!a->length || memcmp(a->data, b->data, a->length) == 0);
}

static size_t count_descriptors(void)
{
    CLEANUP(listing_free) struct listing listing = {0};
    SUCCEEDS(io_list("/proc/self/fd", &listing));
    return listing.names.count;
}

static void ignore_notice(void *context, const char *line)
{
}

static void ignore_progress(void *context, const char *label, uint64_t done, uint64_t total)
{
}

static void set_up(void)
{
    static const struct reporter silent = {ignore_notice, ignore_progress, NULL};
    report_redirect(&silent);
    seam_reset();
    empty_folder();
    descriptors_at_start = count_descriptors();
}

static void tear_down(void)
{
    ck_assert_uint_eq(count_descriptors(), descriptors_at_start);
}

/* The sweeps make and remove files by the hundred thousand, so memory is the better place. */
static const char *temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen ? chosen : access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
}

int main(void)
{
    char folder[PATH_MAX];
    if (!path_join(folder, temporary_folder(), "stfs-unit-XXXXXX") || !mkdtemp(folder) ||
        !path_real(folder, folder) || chdir(folder) != 0) {
        perror("cannot make a folder to work in");
        return EXIT_FAILURE;
    }
    /* The user's list of stages lies outside the simulated disk. */
    unsetenv("XDG_STATE_HOME");
    unsetenv("HOME");
    TCase *tests = tcase_create("all");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_set_timeout(tests, 0); /* meson has the timeout */
    add_tests(tests);
    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) && !srunner_ntests_failed(runner);
    srunner_free(runner);
    return io_remove_tree(folder) && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
