#include "cli/glob_paths.h"

#include "base/path.h"
#include "draft/names.h"

static void buf_literal(struct buf *pattern, const char *text)
{
    for (; *text; text++) {
        if (strchr("*?[\\", *text))
            buf_char(pattern, '\\');
        buf_char(pattern, *text);
    }
}

/*
 * Resolves as many leading folders as exist, and returns the rest, or NULL. The last part is left
 * alone, since a tie goes by its own name and a removed tensor has no file.
 */
static const char *resolve_folders(PATH_OUT(real), const char *given)
{
    char folder[PATH_MAX];
    if (strlen(given) >= PATH_MAX)
        return NULL;
    if (path_is_folder(given))
        return path_real(real, given) ? "" : NULL;
    for (const char *rest = path_name(given); rest > given; rest--) {
        if (rest[-1] != '/')
            continue;
        if (path_format(folder, "%.*s", (int)(rest - given), given) && path_real(real, folder))
            return rest;
    }
    return path_real(real, ".") ? given : NULL;
}

/* Takes .as/VIEW/ off `path`, and gives the ending of that view's files. */
static const char *skip_view(const char *path, PATH_OUT(ending))
{
    *ending = '\0';
    if (!starts_with(path, VIEWS_FOLDER "/") || starts_with(path, VIEWS_FOLDER "/model/"))
        return path;
    const char *view = path + strlen(VIEWS_FOLDER "/");
    const char *slash = strchr(view, '/');
    if (!slash || !path_format(ending, ".%.*s", (int)(slash - view), view))
        return path;
    return slash + 1;
}

/* The lone dot is where completion stops, between NAME.bin and NAME.json. */
static size_t ending_length(const char *path, const char *view_ending)
{
    const char *const endings[] = {DATA_SUFFIX, SPEC_SUFFIX, ".", view_ending};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(path, endings[i]))
            return strlen(endings[i]);
    return 0;
}

/* For a shell inside the mount every word leads into it, and most are meant as names. */
static bool looks_like_path(const char *given, const char *point, const char *view_ending)
{
    char here[PATH_MAX];
    if (!path_real(here, ".") || !path_within(here, point))
        return strchr(given, '/');
    if (*given == '/' || starts_with(given, "./") || starts_with(given, "../"))
        return true;
    if (starts_with(given, VIEWS_FOLDER "/") || ends_with(given, "/"))
        return true;
    return ending_length(given, view_ending) > 0;
}

/* Returns `given` if it is no such path, and NULL without memory. */
static const char *translate(const char *given, const char *point, struct arena *arena)
{
    char folder[PATH_MAX], view_ending[PATH_MAX];
    const char *rest = resolve_folders(folder, given);
    if (!rest || !path_within(folder, point))
        return given;

    AUTO_BUF struct buf pattern = {0};
    buf_literal(&pattern, folder + strlen(point));
    buf_char(&pattern, '/');
    if (path_exists(given))
        buf_literal(&pattern, rest);
    else
        buf_str(&pattern, rest);
    if (!buf_ok(&pattern))
        return NULL;

    const char *path = skip_view(pattern.data + (*pattern.data == '/'), view_ending);
    if (!looks_like_path(given, point, view_ending))
        return given;
    if (str_eq(path_name(path), METADATA_FILE))
        return arena_strdup(arena, path);
    if (starts_with(path, COMPANIONS_FOLDER "/"))
        return arena_printf(arena, "%s%s", path, ends_with(path, "/") ? "*" : "");
    if (!*path || ends_with(path, "/"))
        return arena_printf(arena, "%s*" DATA_SUFFIX, path);
    size_t ending = ending_length(path, view_ending);
    return arena_printf(arena, "%.*s%s", (int)(strlen(path) - ending), path,
                        ending ? DATA_SUFFIX : "");
}

bool translate_glob_paths(string_list *globs, const char *point, struct arena *arena)
{
    VEC_EACH (glob, globs) {
        *glob = translate(*glob, point, arena);
        if (!*glob)
            return false;
    }
    return true;
}

const char *translate_part_path(const char *given, const char *point, struct arena *arena)
{
    char folder[PATH_MAX], whole[PATH_MAX], view_ending[PATH_MAX];
    const char *rest = resolve_folders(folder, given);
    if (!rest || !*rest || !path_within(folder, point) ||
        !path_format(whole, "%s/%s", folder + strlen(point), rest))
        return "";
    const char *path = skip_view(whole + (*whole == '/'), view_ending);
    /* The shell completes NAME.bin, and the selector is typed behind that. */
    const char *completed = strstr(path, DATA_SUFFIX "@");
    if (completed)
        return arena_printf(arena, "%.*s%s" DATA_SUFFIX, (int)(completed - path), path,
                            completed + strlen(DATA_SUFFIX));
    bool has_ellipsis = ends_with(given, "...");
    if (!looks_like_path(given, point, view_ending) || (has_ellipsis && !strchr(given, '/')))
        return "";
    size_t ending = has_ellipsis ? 0 : ending_length(path, view_ending);
    return arena_printf(arena, "%.*s" DATA_SUFFIX, (int)(strlen(path) - ending), path);
}
