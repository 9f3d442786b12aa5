#include "ops/text_file.h"

#include <stdio.h>

#include "arch/config.h"
#include "base/text.h"

/* It may be a pipe, as from <(...) or /dev/stdin. */
static bool read_stream(struct buf *text, const char *path)
{
    char block[4096];
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return FAIL_ERRNO("cannot open %s", path);
    for (size_t got; text->length <= CONFIG_LIMIT && (got = fread(block, 1, sizeof block, stream));)
        buf_add(text, block, got);
    bool ok = !ferror(stream) || FAIL_ERRNO("cannot read %s", path);
    fclose(stream);
    return ok && buf_ok(text) && (text->length <= CONFIG_LIMIT || REFUSE("%s is too large", path));
}

bool buf_text_file(struct buf *out, const char *path)
{
    AUTO_BUF struct buf text = {0};
    if (!read_stream(&text, path))
        return false;
    if (looks_like_utf16(text.data, text.length))
        return REFUSE("%s is UTF-16; save it as UTF-8", path);
    if (strlen(text.data) != text.length || !utf8_valid(text.data))
        return REFUSE("%s is not UTF-8 text", path);
    for (const char *at = text.data + bom_length(text.data, text.length); *at; at++)
        if (!starts_with(at, "\r\n"))
            buf_char(out, *at);
    return true;
}
