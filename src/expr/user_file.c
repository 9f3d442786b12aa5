#include "expr/leaves.h"

struct file_expr {
    struct expr expr;
    char path[];
};

/* A folder can hold more files than a process may have open. */
static bool read_file(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    AUTO_CLOSE struct file file = NO_FILE;
    if (!file_open(&file, expr_as_file(expr), O_RDONLY, 0))
        return false;
    return file_read(file, data, size, offset);
}

static const struct expr_kind file_kind = {"file", read_file};

struct expr *expr_of_file(const char *path, uint64_t size)
{
    size_t length = strlen(path);
    struct expr *expr =
        expr_new((struct expr_recipe){&file_kind, sizeof(struct file_expr) + length + 1, size});
    if (expr)
        memcpy(((struct file_expr *)expr)->path, path, length + 1);
    return expr;
}

const char *expr_as_file(const struct expr *expr)
{
    return expr->kind == &file_kind ? ((const struct file_expr *)expr)->path : NULL;
}
