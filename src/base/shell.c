#include "base/shell.h"

#include <ctype.h>

void buf_shell_word(struct buf *out, const char *word)
{
    bool is_plain = true;
    for (const char *at = word; *at; at++)
        is_plain = is_plain && (isalnum((unsigned char)*at) || strchr("+,-./:=@_", *at));
    if (is_plain) {
        buf_str(out, word);
        return;
    }
    buf_char(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buf_str(out, "'\\''");
        else
            buf_char(out, *word);
    }
    buf_char(out, '\'');
}

static void buf_escaped(struct buf *list, const char *text)
{
    for (; *text; text++) {
        if (*text == ',' || *text == '\\')
            buf_char(list, '\\');
        buf_char(list, *text);
    }
}

void buf_option(struct buf *list, const char *name, const char *value)
{
    if (list->length)
        buf_char(list, ',');
    buf_escaped(list, name);
    if (!value)
        return;
    buf_char(list, '=');
    buf_escaped(list, value);
}

void buf_shell_options(struct buf *out, const struct buf *list)
{
    out->failed |= list->failed;
    if (!list->length || list->failed)
        return;
    buf_str(out, " -o ");
    buf_shell_word(out, list->data);
}
