#include "draft/names.h"

#include <limits.h>

#include "base/hash.h"
#include "base/text.h"

/* No escaped name holds this, since a % there is always followed by two hexadecimal digits. */
#define STAND_IN_MARK "%~"

enum {
    STEM_MAX = NAME_MAX - (sizeof SPEC_SUFFIX - 1),
    STAND_IN_TAIL = sizeof STAND_IN_MARK - 1 + 16,
    STAND_IN_PREFIX_MAX = 160,
};

static bool needs_escape(char c, bool leading)
{
    return (unsigned char)c < 0x20 || c == 0x7F || c == '/' || c == '%' || (leading && c == '.');
}

bool name_needs_stand_in(const char *name)
{
    size_t length = strlen(name), escaped = length;
    for (size_t i = 0; length > STEM_MAX / 3 && i < length && escaped <= STEM_MAX; i++)
        escaped += needs_escape(name[i], i == 0) ? 2 : 0;
    return !length || escaped > STEM_MAX;
}

static void add_stand_in(struct buf *path, const char *name)
{
    size_t start = path->length;
    for (const char *at = name; *at && !path->failed; at++) {
        bool inside_character = (*at & 0xC0) == 0x80;
        if (path->length - start >= STAND_IN_PREFIX_MAX + (inside_character ? 3u : 0u))
            break;
        if (needs_escape(*at, at == name))
            buf_percent(path, *at);
        else
            buf_char(path, *at);
    }
    buf_printf(path, "%s%016" PRIx64, STAND_IN_MARK, hash_string(name, 0));
}

/* Most names are. The loop has no early way out, so that it is vectorised. */
static bool is_own_path(const char *name, size_t length, struct naming naming)
{
    if (naming.tree || needs_escape(*name, true))
        return false;
    unsigned char escapes = 0;
    for (size_t i = 0; i < length; i++)
        escapes |= needs_escape(name[i], false);
    return !escapes;
}

void buf_tensor_path(struct buf *path, const char *name, struct naming naming)
{
    size_t prefix = component_prefix_length(naming.source, name);
    bool stands_in = name_needs_stand_in(name);
    buf_add(path, name, prefix);
    name += prefix;
    if (stands_in) {
        add_stand_in(path, name);
        return;
    }
    size_t length = strlen(name);
    if (is_own_path(name, length, naming)) {
        buf_add(path, name, length);
        return;
    }
    const char *part = name, *plain = name, *at = name;
    for (; *at; at++) {
        if (*at > '/' && *at != 0x7F)
            continue;
        /* A dot that would leave an empty part on either side stays a dot. */
        bool splits = naming.tree && *at == '.' && at > part && at[1];
        if (!splits && !needs_escape(*at, at == part))
            continue;
        buf_add(path, plain, (size_t)(at - plain));
        plain = at + 1;
        if (splits) {
            buf_char(path, '/');
            part = at + 1;
        } else {
            buf_percent(path, *at);
        }
    }
    buf_add(path, plain, (size_t)(at - plain));
}

void buf_tensor_name(struct buf *name, const char *path, size_t length, const struct source *source)
{
    const char *end = path + length, *slash;
    size_t prefix = (size_t)min_u64(component_prefix_length(source, path), length);
    buf_add(name, path, prefix);
    for (path += prefix;; path = slash + 1) {
        slash = memchr(path, '/', (size_t)(end - path));
        buf_percent_decoded(name, path, (size_t)((slash ? slash : end) - path));
        if (!slash)
            break;
        buf_char(name, '.');
    }
}

bool path_is_stand_in(const char *path, size_t length)
{
    if (length < STAND_IN_TAIL || !starts_with(path + length - STAND_IN_TAIL, STAND_IN_MARK))
        return false;
    return strspn(path + length - 16, "0123456789abcdef") >= 16;
}

const char *usual_path(const char *name, struct naming naming, const char *suffix,
                       struct arena *arena)
{
    AUTO_BUF struct buf path = {0};
    buf_tensor_path(&path, name, naming);
    buf_str(&path, suffix);
    return buf_ok(&path) ? arena_strdup(arena, path.data) : NULL;
}

const char *sibling_path(const char *path, const char *suffix, struct arena *arena)
{
    return arena_printf(arena, "%.*s%s", stem_length(path), path, suffix);
}

const char *moved_path(const char *path, const char *from, const char *to, struct arena *arena)
{
    if (!path || !path_within(path, from))
        return path;
    return arena_printf(arena, "%s%s", to, path + strlen(from));
}

void buf_relative_path(struct buf *text, const char *link, const char *target)
{
    size_t common = 0;
    for (size_t i = 0; link[i] && link[i] == target[i]; i++)
        if (link[i] == '/')
            common = i + 1;
    for (const char *at = link + common; (at = strchr(at, '/')); at++)
        buf_str(text, "../");
    buf_str(text, target + common);
}

/* Takes the last part off a path that is not empty. */
static void drop_last_part(struct buf *path)
{
    const char *slash = strrchr(path->data, '/');
    buf_truncate(path, slash ? (size_t)(slash - path->data) : 0);
}

bool buf_spelled_path(struct buf *path, const char *link, const char *text)
{
    buf_str(path, link);
    if (*text == '/' || path->failed)
        return false;
    drop_last_part(path);
    for (size_t length; *text && !path->failed; text += length + (text[length] == '/')) {
        length = strcspn(text, "/");
        if (length == 2 && starts_with(text, "..")) {
            if (!path->length)
                return false;
            drop_last_part(path);
        } else if (length > 1 || (length == 1 && *text != '.')) {
            buf_str(path, path->length ? "/" : "");
            buf_add(path, text, length);
        }
    }
    return !path->failed;
}
