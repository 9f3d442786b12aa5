#include "format/companions/references.h"

#include <limits.h>
#include <strings.h>

#include "base/json.h"
#include "base/text.h"

#define SPACE " \t\r\n"

/* The length of the words that a link's target follows, if `at` starts with them. */
static size_t lead_length(const char *at)
{
    static const char *const leads[] = {
        "](", "]:", "src=", "srcset=", "href=", "poster=", "url:", "src:", "thumbnail:", "_link:"};
    for (size_t i = 0; i < COUNT_OF(leads); i++)
        if (strncasecmp(at, leads[i], strlen(leads[i])) == 0)
            return strlen(leads[i]);
    return 0;
}

/* Markdown allows brackets in a target, if they are closed. */
static size_t bare_length(const char *at)
{
    size_t length = 0;
    for (int depth = 0; !strchr(SPACE ">", at[length]); length++) {
        depth += (at[length] == '(') - (at[length] == ')');
        if (depth < 0)
            break;
    }
    return length;
}

static bool visit_target(const char *at, size_t length, reference_visitor *visit, void *context)
{
    AUTO_BUF struct buf path = {0};
    size_t end = 0;
    while (end < length && at[end] != '?' && at[end] != '#')
        end++;
    buf_percent_decoded(&path, at, end);
    return buf_ok(&path) && (!path.length || visit(context, path.data));
}

/* Moves `*at` over a target. In YAML, one may have spaces without quotes. */
static bool read_target(const char **at, bool is_yaml, reference_visitor *visit, void *context)
{
    const char *start = *at + strspn(*at, SPACE);
    /* YAML folds a long value onto the next line. */
    if (starts_with(start, ">-"))
        start += 2 + strspn(start + 2, SPACE);
    const char *ends = *start == '"'    ? "\"\n"
                       : *start == '\'' ? "'\n"
                       : *start == '<'  ? ">\n"
                                        : NULL;
    start += ends != NULL;
    if (!ends && is_yaml)
        ends = "\r\n";
    size_t length = ends ? strcspn(start, ends) : bare_length(start);
    *at = start + length;
    while (length && start[length - 1] == ' ')
        length--;
    return visit_target(start, length, visit, context);
}

bool card_references(const char *text, reference_visitor *visit, void *context)
{
    for (const char *at = text; *at;) {
        size_t length = lead_length(at);
        bool is_yaml = length && *at != ']' && at[length - 1] == ':';
        at += length ? length : 1;
        if (length && !read_target(&at, is_yaml, visit, context))
            return false;
    }
    return true;
}

static bool visit_pieces(const char *text, const char *separators, reference_visitor *visit,
                         void *context)
{
    for (const char *at = text; *(at += strspn(at, separators));) {
        AUTO_ARENA struct arena arena = {0};
        char piece[PATH_MAX];
        struct json_span span = {at, strcspn(at, separators)};
        at += span.length;
        if (span.length >= sizeof piece)
            continue;
        *(char *)mempcpy(piece, span.at, span.length) = '\0';
        /* Python writes other letters than ASCII into JSON as escapes. */
        bool is_escaped = strchr(piece, '\\') && span.at > text && span.at[-1] == '"' && *at == '"';
        const char *decoded =
            is_escaped ? json_decode((struct json_span){span.at - 1, span.length + 2}, &arena)
                       : NULL;
        if (!visit(context, decoded ? decoded : piece))
            return false;
    }
    return true;
}

bool settings_references(const char *text, reference_visitor *visit, void *context)
{
    return visit_pieces(text, "\"'\n", visit, context) &&
           visit_pieces(text, SPACE "\"'`,:;=()[]{}<>", visit, context);
}
