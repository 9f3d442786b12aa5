#include "cli/options.h"

#include "base/report.h"
#include "cli/option_table.h"

/* Gives the same text for every way to type one path or number. Returns NULL without memory. */
static const char *spell(struct invocation *invocation, const struct mount_option *option,
                         const char *whole)
{
    enum value_kind kind = option->setting.kind;
    const void *field = (char *)invocation + option->setting.field;
    struct arena *arena = &invocation->arena;
    if (kind == AS_UMASK)
        return arena_printf(arena, "%s=%03" PRIo64, option->name, *(const uint64_t *)field);
    if (kind >= FIRST_NUMBER)
        return arena_printf(arena, "%s=%" PRIu64, option->name, *(const uint64_t *)field);
    const struct dtype *dtype = kind == AS_DENSE_DTYPE ? *(const struct dtype *const *)field : NULL;
    if (dtype)
        return arena_printf(arena, "%s=%s", option->name, dtype->name);
    if (kind != AS_PATH)
        return whole;
    char real[PATH_MAX];
    const char *path = *(const char *const *)field;
    bool resolved = path_is_folder(path) ? path_real(real, path) : path_in_real_folder(real, path);
    return arena_printf(arena, "%s=%s", option->name, resolved ? real : path);
}

/* mount(8) leaves the quotes around a value, which only the kernel wants to see. */
static const char *unquote(const char *value, struct arena *arena)
{
    size_t length = strlen(value);
    if (length < 2 || value[0] != '"' || value[length - 1] != '"')
        return value;
    return arena_copy(arena, value + 1, length - 2);
}

static bool apply(struct invocation *invocation, const struct mount_option *option,
                  const char *whole)
{
    const char *value = strchr(whole, '=');
    if (value && !(value = unquote(value + 1, &invocation->arena)))
        return false;
    if (!setting_apply(option->setting, invocation, value))
        return false;
    if (option->setting.kind == FOR_LIBFUSE &&
        !VEC_PUSH(&invocation->session.libfuse_options, whole))
        return false;
    const char *spelling = spell(invocation, option, whole);
    return spelling && VEC_PUSH(&invocation->options, (struct given_option){option, spelling});
}

static bool parse_option(struct invocation *invocation, const char *whole, bool follows_path)
{
    const char *name = arena_copy(&invocation->arena, whole, strcspn(whole, "="));
    const char *similar;
    if (!name)
        return false;
    const struct mount_option *option = option_find(name, &similar);
    if (option)
        return apply(invocation, option, whole) || FAIL_IN("-o %s", name);
    /* Without a mistyped output=, the edits would go to the source. */
    if (invocation->sloppy && !(similar && str_eq(similar, "output"))) {
        notice("left out the unknown option -o %s", whole);
        return true;
    }
    error_set(EINVAL, "unknown option -o %s", whole);
    if (similar)
        error_append("did you mean %s?", similar);
    else if (follows_path)
        error_append("write a comma in a path as \\, (inside quotes)");
    return false;
}

/* Copies the first option of `list`, and returns what follows it. */
static const char *take_option(const char *list, char *option)
{
    const char *equals = list + strcspn(list, "=,");
    if (*equals == '=' && equals[1] == '"') {
        const char *closing = strchr(equals + 2, '"');
        if (closing && (closing[1] == ',' || !closing[1])) {
            size_t length = (size_t)(closing + 1 - list);
            memcpy(option, list, length);
            option[length] = '\0';
            return list + length;
        }
    }
    for (; *list && *list != ','; list++) {
        list += *list == '\\' && (list[1] == ',' || list[1] == '\\');
        *option++ = *list;
    }
    *option = '\0';
    return list;
}

bool parse_options(struct invocation *invocation, const char *list)
{
    for (bool follows_path = false; *list; list += *list == ',') {
        char *option = arena_strdup(&invocation->arena, list);
        if (!option)
            return false;
        list = take_option(list, option);
        if (*option && !parse_option(invocation, option, follows_path))
            return false;
        follows_path = starts_with(option, "output=") || starts_with(option, "stage=");
    }
    return true;
}
