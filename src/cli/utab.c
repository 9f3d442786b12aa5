#include "cli/utab.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/io.h"

#define FOLDER "/run/mount"
#define TABLE FOLDER "/utab"
#define OWN_SOURCE "stfs:"

struct selection {
    const char *point, *source;
    bool any_daemon;
};

static void buf_escaped(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr(" \t\n\\", *text))
            buf_printf(out, "\\%03o", (unsigned)*text);
        else
            buf_char(out, *text);
    }
}

/* A line is KEY=VALUE words. */
static bool get_field(PATH_OUT(value), const char *line, const char *key)
{
    for (const char *word = line; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (starts_with(word, key))
            return path_format(value, "%.*s", (int)(length - strlen(key)), word + strlen(key));
        word += length;
    }
    return false;
}

static bool is_selected(const char *line, struct selection selection)
{
    char point[PATH_MAX], source[PATH_MAX];
    AUTO_BUF struct buf wanted_point = {0};
    AUTO_BUF struct buf wanted_source = {0};
    buf_escaped(&wanted_point, selection.point);
    buf_escaped(&wanted_source, selection.source);
    if (!buf_ok(&wanted_point) || !buf_ok(&wanted_source))
        return false;
    if (!get_field(point, line, "TARGET=") || !get_field(source, line, "SRC="))
        return false;
    if (!str_eq(point, wanted_point.data))
        return false;
    if (!selection.any_daemon)
        return str_eq(source, wanted_source.data);
    /* mount(8) may have been given the model's folder. */
    return starts_with(source, OWN_SOURCE) || path_within(wanted_source.data, source);
}

/* Appends the other lines to `rest`, and returns whether any line was selected. */
static bool read_without(struct selection selection, struct buf *rest)
{
    AUTO_BUF struct buf table = {0};
    bool found = false;
    if (!io_slurp(TABLE, 64 * MIB, &table) || !buf_ok(&table)) {
        rest->failed = path_exists(TABLE);
        return false;
    }
    for (char *unread = table.data, *line; (line = strsep(&unread, "\n"));) {
        if (is_selected(line, selection))
            found = true;
        else if (*line)
            buf_printf(rest, "%s\n", line);
    }
    return found;
}

/* As libmount does it: under its lock, and by a rename, since readers take no lock. */
static bool rewrite(struct selection dropped, const char *added)
{
    AUTO_CLOSE struct file lock = NO_FILE;
    AUTO_CLOSE struct file next = NO_FILE;
    AUTO_BUF struct buf table = {0};
    if (!io_make_folder(FOLDER, 0755) ||
        !file_open(&lock, TABLE ".lock", O_RDONLY | O_CREAT, 0600) || flock(lock.fd, LOCK_EX) != 0)
        return false;
    read_without(dropped, &table);
    buf_str(&table, added);
    if (!buf_ok(&table) || !file_open(&next, TABLE ".stfs", O_WRONLY | O_CREAT | O_TRUNC, 0644))
        return false;
    if (fchmod(next.fd, 0644) != 0 || !file_write(next, table.data, table.length, 0))
        return false;
    return io_rename(next.path, TABLE);
}

static bool lists(struct selection selection)
{
    AUTO_BUF struct buf rest = {0};
    return read_without(selection, &rest);
}

static void drop(struct selection selection)
{
    if (geteuid() == 0 && lists(selection))
        rewrite(selection, "");
}

bool utab_add(struct utab_line *line, const char *mountpoint)
{
    AUTO_BUF struct buf text = {0};
    if (geteuid() != 0 || access("/sbin/umount." FILESYSTEM_TYPE, X_OK) != 0 ||
        !path_real(line->point, mountpoint))
        return false;
    snprintf(line->source, sizeof line->source, OWN_SOURCE "%d", (int)getpid());
    buf_printf(&text, "SRC=%s TARGET=", line->source);
    buf_escaped(&text, line->point);
    buf_str(&text, " ROOT=/ OPTS=helper=" FILESYSTEM_TYPE "\n");
    return buf_ok(&text) && rewrite((struct selection){line->point, line->source}, text.data);
}

void utab_remove(const struct utab_line *line)
{
    drop((struct selection){line->point, line->source});
}

bool utab_lists(const struct mount_entry *mount)
{
    return lists((struct selection){mount->point, mount->source, .any_daemon = true});
}

void utab_forget(const struct mount_entry *mount)
{
    drop((struct selection){mount->point, mount->source, .any_daemon = true});
}
