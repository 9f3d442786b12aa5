#include "cli/advice.h"

#include <ctype.h>

#include "base/report.h"

static void buf_shell_word(struct buf *out, const char *word)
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

static void buf_option(struct buf *list, const char *spelling)
{
    if (list->length)
        buf_char(list, ',');
    for (; *spelling; spelling++) {
        if (*spelling == ',' || *spelling == '\\')
            buf_char(list, '\\');
        buf_char(list, *spelling);
    }
}

void advise_commit(const struct invocation *invocation)
{
    const char *source = invocation->operands.items[0];
    AUTO_BUF struct buf options = {0};
    AUTO_BUF struct buf command = {0};
    VEC_EACH (given, &invocation->options)
        buf_option(&options, given->spelling);
    buf_printf(&command, "stfs commit %s", *source == '-' ? "./" : "");
    buf_shell_word(&command, source);
    if (options.length && !options.failed) {
        buf_str(&command, " -o ");
        buf_shell_word(&command, options.data);
    }
    notice("nothing is saved yet; `%s` saves what is staged",
           options.failed || command.failed ? "stfs commit" : command.data);
}
