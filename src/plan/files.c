#include "plan/files.h"

#include "arch/config.h"

bool read_companion_text(struct expr *bytes, struct buf *text)
{
    if (expr_size(bytes) > CONFIG_LIMIT)
        return FAIL(EINVAL, "it is too large to be read as JSON");
    return buf_read_expr(text, bytes);
}

bool plan_read_file(const struct plan *plan, struct companions *companions, const char *path,
                    struct buf *text)
{
    const struct planned_file *edited = plan_find_file(plan, path);
    if (!edited)
        return companion_read(companions, path, text);
    return !edited->bytes || read_companion_text(edited->bytes, text);
}

static bool check_free(const struct companions *companions, const char *path)
{
    char real[PATH_MAX];
    for (const char *end = path;; end++) {
        end = strchrnul(end, '/');
        if (!path_format(real, "%.*s", (int)(end - path), path) ||
            !companion_path(companions, real, real))
            return false;
        if (!path_exists(real))
            return true;
        if (!*end || !path_is_folder(real))
            return FAIL(ESTALE, "%s is in the way", real);
    }
}

bool planned_file_check_in_place(const struct planned_file *file,
                                 const struct companions *companions)
{
    char real[PATH_MAX];
    AUTO_BUF struct buf now = {0};
    if (!file->was)
        return check_free(companions, file->path);
    if (!companion_path(companions, file->path, real))
        return false;
    if (!companion_fingerprint(real, &now))
        return last_error()->code == ENOENT &&
               FAIL(ESTALE, "%s was removed by another program", real);
    return str_eq(now.data, file->was) || FAIL(ESTALE, "%s was changed by another program", real);
}

bool plan_check_files_in_place(const struct plan *plan, const struct companions *companions)
{
    VEC_EACH (file, &plan->files)
        if (!planned_file_check_in_place(file, companions))
            return false;
    return true;
}
