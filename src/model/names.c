#include "model/names.h"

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

void buf_tensor_path(struct buf *path, const char *name, bool tree)
{
    if (name_needs_stand_in(name)) {
        add_stand_in(path, name);
        return;
    }
    const char *part = name, *plain = name, *at = name;
    for (; *at; at++) {
        if (*at > '/' && *at != 0x7F)
            continue;
        /* A dot that would leave an empty part on either side stays a dot. */
        bool splits = tree && *at == '.' && at > part && at[1];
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

void buf_tensor_name(struct buf *name, const char *path, size_t length)
{
    for (const char *end = path + length, *slash;; path = slash + 1) {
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
