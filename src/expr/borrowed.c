#include "expr/borrowed.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/sys.h"
#include "stage/staged_file.h"

/* What the file was when it was borrowed. Its size and mtime are the staged file's. */
struct loan {
    uint64_t samples;
    _Atomic uint64_t sampled_state; /* the file's identity and ctime when they last agreed */
    char original[];
};

static bool hash_samples(struct file file, uint64_t size, uint64_t *hash)
{
    enum { SAMPLES = 64 };
    char sample[1024];
    *hash = 0;
    for (uint64_t i = 0; i < SAMPLES && i * sizeof sample < size; i++) {
        uint64_t offset = i * max_u64(size / SAMPLES, sizeof sample);
        size_t length = bytes_within(size, offset, sizeof sample);
        if (!file_read(file, sample, length, offset))
            return false;
        *hash = hash_bytes(sample, length, *hash);
    }
    return true;
}

static bool fail_as_changed(const struct loan *loan)
{
    return FAIL(EIO, "%s has been changed since it was merged in", loan->original);
}

/* A moved ctime proves nothing, as each link moves it, but it is a reason to look closer. */
static bool check_unchanged(const struct staged_file *staged, struct file file)
{
    struct loan *loan = staged->loan;
    struct stat now;
    if (!file_stat(file, &now))
        return false;
    if ((uint64_t)now.st_size != staged->size || time_from_spec(now.st_mtim) != staged->mtime)
        return fail_as_changed(loan);
    uint64_t parts[] = {now.st_dev, now.st_ino, (uint64_t)time_from_spec(now.st_ctim)};
    uint64_t state = hash_bytes(parts, sizeof parts, 0), samples;
    if (state == loan->sampled_state)
        return true;
    if (!hash_samples(file, staged->size, &samples))
        return false;
    if (samples != loan->samples)
        return fail_as_changed(loan);
    loan->sampled_state = state;
    return true;
}

bool borrowed_open(struct staged_file *staged, struct file *file)
{
    struct stat ignored;
    if (staged->path ? staged_open(staged, file)
                     : file_open_regular(file, staged->loan->original, &ignored))
        return true;
    last_error()->code = EIO;
    return FAIL_IN("%s was merged in, and is out of reach", staged->loan->original);
}

bool borrowed_close(const struct staged_file *staged, struct file file)
{
    bool is_unchanged = check_unchanged(staged, file);
    if (!staged->path)
        file_close(&file);
    return is_unchanged;
}

static bool read_borrowed(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    struct file file;
    if (!borrowed_open(expr->staged, &file))
        return false;
    bool read = file_read(file, data, size, offset);
    return borrowed_close(expr->staged, file) && read;
}

bool expr_check_borrowed(const struct expr *expr)
{
    for (size_t i = 0; expr && i < expr->staged_count; i++) {
        struct staged_file *staged = expr->staged_files[i];
        struct file file;
        if (!staged->loan)
            continue;
        staged_hold(staged);
        bool is_intact = borrowed_open(staged, &file) && borrowed_close(staged, file);
        staged_release(staged);
        if (is_intact)
            continue;
        if (last_error()->code != ENOMEM)
            last_error()->code = EINVAL;
        return FAIL_HINT("put it back as it was, or take the merge back with `stfs undo`");
    }
    return true;
}

static struct expr *expr_of_loan(struct staged_file *staged, const char *original, uint64_t samples)
{
    if (!staged->loan) {
        size_t size = strlen(original) + 1;
        if (!(staged->loan = mem_zeroed(1, sizeof *staged->loan + size)))
            return NULL;
        staged->loan->samples = samples;
        memcpy(staged->loan->original, original, size);
    }
    return expr_new((struct expr_recipe){&borrowed_kind, sizeof(struct expr), .staged = staged});
}

static void describe_borrowed(const struct expr *expr, struct buf *record)
{
    record_word(record, expr->staged->loan->original);
    record_number(record, expr->staged->loan->samples);
}

static struct expr *restore_borrowed(const struct stored_expr *stored)
{
    const char *original = record_next_word(stored->words);
    if (!stored->staged || !stored->staged->borrowed || stored->input_count)
        return FAIL_NULL(EINVAL, "a malformed borrowed file");
    return expr_of_loan(stored->staged, original, record_next_number(stored->words));
}

const struct expr_kind borrowed_kind = {"borrowed", read_borrowed, NULL, describe_borrowed,
                                        restore_borrowed};

static bool try_clone(const struct source_file *original, const char *path)
{
    AUTO_CLOSE struct file clone = NO_FILE;
    if (!file_open(&clone, path, O_WRONLY | O_CREAT | O_EXCL, 0600))
        return false;
    /* A length of 0 reaches to the end of the file. */
    if (sys_clone_range(original->file.fd, 0, clone.fd, 0, 0) == 0 &&
        sys_set_mtime(clone.fd, original->status.st_mtim) == 0)
        return true;
    sys_remove(path);
    return false;
}

/* Leaves the staged file without a file if the filesystem can neither clone nor link this one. */
static bool keep_in_stage(struct staged_file *staged, const struct source_file *original,
                          bool may_link)
{
    struct stage *stage = staged->store->stage;
    char path[PATH_MAX], real[PATH_MAX];
    if (!stage_create(stage) || !stage_borrowed_path(stage, staged->id, path) || !io_remove(path))
        return false;
    if (!path_real(real, original->path))
        return false;
    stage->names_synced = false;
    if (!try_clone(original, path) && !(may_link && sys_link(real, path) == 0))
        return true;
    staged->synced = false;
    if ((staged->path = mem_strdup(path)))
        return true;
    sys_remove(path);
    return false;
}

struct expr *expr_borrow(struct staged_store *store, const struct source_file *original,
                         bool may_link)
{
    uint64_t size = (uint64_t)original->status.st_size, samples;
    if (!hash_samples(original->file, size, &samples) || !source_file_check(original))
        return NULL;
    struct staged_file *staged = staged_new(store, ++store->last_id, size, 0);
    if (!staged)
        return NULL;
    staged->borrowed = true;
    staged->sealed = true;
    staged->mtime = time_from_spec(original->status.st_mtim);
    AUTO_EXPR struct expr *expr = NULL;
    if (keep_in_stage(staged, original, may_link))
        expr = expr_of_loan(staged, original->path, samples);
    staged_unref(staged);
    /* The name may have led to another file by the time that it was linked. */
    return expr && expr_check_borrowed(expr) ? expr_ref(expr) : NULL;
}

bool borrowed_is_kept(const struct expr *borrowed)
{
    return borrowed->staged->path;
}

const char *borrowed_in_place(const struct staged_file *staged)
{
    return staged->loan && !staged->path ? staged->loan->original : NULL;
}
