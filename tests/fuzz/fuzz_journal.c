/*
 * A journal of either format, without its checksums. Whatever resumes must be readable, and must
 * show the same when it resumes again, by when one of format 1 has been written afresh.
 *
 * The harness supplies what no mutation would hit: the checksums, the source's fingerprint, this
 * boot's id for `boot now`, and a file for each `state`. A line that starts with ! stays damaged.
 */
#include <unistd.h>

#include "base/clock.h"
#include "base/sys.h"
#include "files.h"
#include "journal/head.h"

#define STAGE ".model.safetensors.stfs"

/* The recorded stages among the seeds edit tensors of these names. */
static const char sketch[] = "=\tformat\tpt\n=\th.w\te.w\n=\tt\ta.b\n"
                             "a.w\tF32\t0\t2\t3\n"
                             "a.b\tF32\t4\t3\n"
                             "b.w\tF32\t8\t3\n"
                             "c\tF16\t<\t4\n"
                             "c.x\tI32\t@\t2\n"
                             "e.w\tF32\tD\t2\t3\n"
                             "odd name/5%\tF32\tH\t3\n"
                             "big\tF32\tL\t3000\n";

static char model[PATH_MAX];
static struct buf source_line;

static void set_up(void)
{
    put_model(model, "model.safetensors", sketch, strlen(sketch));
    AUTO_SOURCE struct source *source = source_open(model);
    REQUIRE(source && head_describe_source(&source_line, source));
}

static void put_staged_file(struct record *state)
{
    enum { HAS_FILE = 8, BORROWED = 64 };
    static char content[32 * KIB];
    char name[NAME_MAX], path[PATH_MAX];
    uint64_t id = record_next_number(state), flags = record_next_number(state);
    size_t size = bytes_within(record_next_number(state), 0, sizeof content);
    record_next_number(state);
    struct timespec mtime = time_to_spec((int64_t)(record_next_number(state) & INT64_MAX));
    if (!(flags & HAS_FILE))
        return;
    memset(content, '0' + (int)(id % 10), size);
    snprintf(name, sizeof name, STAGE "/%s-%" PRIu64, flags & BORROWED ? "borrowed" : "data", id);
    put_file(path, name, content, size);
    REQUIRE(utimensat(AT_FDCWD, path, (struct timespec[]){mtime, mtime}, 0) == 0);
}

/* A borrowed file is opened by its path, which must not lead out of the scratch folder. */
static bool borrows_from_outside(struct record *bytes)
{
    record_next_word(bytes);
    if (!str_eq(record_next_word(bytes), "borrowed"))
        return false;
    while (*bytes->rest)
        if (strchr(record_next_word(bytes), '/'))
            return true;
    return false;
}

static void add_line(struct buf *journal, const char *words)
{
    char boot[40];
    AUTO_BUF struct buf line = {0};
    size_t begin = record_begin(&line, str_eq(words, "boot now") ? "boot" : words);
    if (str_eq(words, "boot now")) {
        sys_boot_id(boot);
        record_word(&line, boot);
    }
    record_end(&line, begin);
    REQUIRE(buf_ok(&line));
    size_t length = journal->length;
    buf_add(journal, line.data, line.length);

    struct record record;
    if (!record_open(&record, line.data, line.length - 1))
        return;
    if (str_eq(record.verb, "state"))
        put_staged_file(&record);
    else if (str_eq(record.verb, "bytes") && borrows_from_outside(&record))
        buf_truncate(journal, length);
}

static void put_stage(const uint8_t *data, size_t size)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0}, journal = {0};
    make_empty_folder(path, "model.safetensors.unsaved");
    make_empty_folder(path, STAGE);
    REQUIRE(chdir(path) == 0);
    buf_add(&text, data, size);
    REQUIRE(buf_ok(&text));
    for (char *rest = text.data; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        if (str_eq(line, "source"))
            buf_str(&journal, source_line.data);
        else if (*line == '!')
            buf_printf(&journal, "%s\n", line);
        else
            add_line(&journal, line);
    }
    REQUIRE(buf_ok(&journal));
    put_file(path, STAGE "/journal", journal.data, journal.length);
}

static bool resume(bool salvage, uint64_t *digest)
{
    struct opening opening = {model, {.salvage = salvage}, OPEN_TO_MANAGE};
    struct workspace *ws = workspace_open(&opening);
    if (!ws) {
        check_refusal();
        return false;
    }
    *digest = check_files(ws);
    workspace_close(ws);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t first, second;
    if (!*model)
        set_up();
    /* libFuzzer's own paths may be relative. */
    AUTO_CLOSE struct file start = NO_FILE;
    REQUIRE(file_open(&start, ".", O_PATH, 0));
    put_stage(data, size);
    if (resume(false, &first)) {
        REQUIRE(resume(false, &second) && first == second);
    } else {
        resume(true, &first);
        /* Whatever is in it, the user must be able to get rid of it. */
        REQUIRE(workspace_drop_stage(&(struct opening){model, .purpose = OPEN_TO_MANAGE}));
    }
    REQUIRE(fchdir(start.fd) == 0);
    return 0;
}
