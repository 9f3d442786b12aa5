#include "cli/offers.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "cli/reading.h"
#include "cli/serving.h"
#include "format/locate/folder.h"

/* A name from a model must not steer the terminal, or pass for several lines. */
static bool is_printable(const char *text)
{
    AUTO_BUF struct buf shown = {0};
    buf_printable(&shown, text);
    return buf_ok(&shown) && str_eq(shown.data, text);
}

void offer(struct offers *offers, const char *text, const char *description)
{
    if (!starts_with(text, offers->typed) || !is_printable(text))
        return;
    buf_printf(&offers->lines, "%s%s", offers->word, text + strlen(offers->typed));
    if (description && *description)
        buf_printf(&offers->lines, "\t%s", description);
    buf_char(&offers->lines, '\n');
}

void offer_choices(struct offers *offers, const char *choices)
{
    size_t typed = strlen(offers->typed);
    bool is_lower = islower((unsigned char)*offers->typed);
    for (size_t length; *choices; choices += length + (choices[length] == ' ')) {
        length = strcspn(choices, " ");
        if (length < typed || strncasecmp(choices, offers->typed, typed) != 0)
            continue;
        if (!is_lower && strncmp(choices, offers->typed, typed) != 0)
            continue;
        buf_str(&offers->lines, offers->word);
        for (size_t i = typed; i < length; i++)
            buf_char(&offers->lines, (char)(is_lower ? tolower(choices[i]) : choices[i]));
        buf_char(&offers->lines, '\n');
    }
}

/* What follows the typed text in a name. After a *, the typed text may stand anywhere in it. */
static const char *rest_of(const char *name, const char *typed)
{
    const char *star = strrchr(typed, '*');
    if (!star)
        return starts_with(name, typed) ? name + strlen(typed) : NULL;
    const char *found = star[1] ? strstr(name, star + 1) : NULL;
    bool starts_alike = strncmp(name, typed, strcspn(typed, "*")) == 0;
    return found && starts_alike ? found + strlen(star + 1) : NULL;
}

static bool add_rest(string_list *rests, const char *name, const char *typed)
{
    const char *rest = rest_of(name, typed);
    return !rest || VEC_PUSH(rests, rest);
}

/* The length up to the next dot and with it, or with the NUL if the name ends first. */
static size_t length_of_next_part(const char *rest, size_t shared)
{
    return shared + strcspn(rest + shared, "./") + 1;
}

static void offer_next_parts(struct offers *offers, string_list *rests)
{
    AUTO_BUF struct buf text = {0};
    size_t shared = 0;
    VEC_SORT(rests, compare_strings);
    const char *first = rests->items[0], *last = rests->items[rests->count - 1];
    while (first[shared] && first[shared] == last[shared])
        shared++;
    for (size_t at = 0, end = 0; at < rests->count; at = end) {
        const char *rest = rests->items[at];
        size_t length = length_of_next_part(rest, shared);
        while (end < rests->count && strncmp(rest, rests->items[end], length) == 0)
            end++;
        bool is_alone = str_eq(rest, rests->items[end - 1]);
        buf_truncate(&text, 0);
        buf_str(&text, offers->typed);
        buf_add(&text, rest, is_alone ? strlen(rest) : length);
        if (buf_ok(&text))
            offer(offers, text.data, NULL);
    }
}

/* The shell hands over ~/model as it is typed. Unlike a command, this waits for no commit. */
static struct source *open_quietly(const char *given, struct source_options options)
{
    char expanded[PATH_MAX], path[PATH_MAX];
    const char *home = starts_with(given, "~/") ? getenv("HOME") : NULL;
    struct mount_entry mount;
    if (!path_format(expanded, "%s%s", home ? home : "", given + (home != NULL)))
        return NULL;
    bool is_found = find_mount_at(expanded, &mount)
                        ? locate_staged(path, &mount)
                        : locate_variant(path, expanded, options.variant);
    return is_found ? source_open_with(path, options) : NULL;
}

void offer_names(struct offers *offers, enum names which, const char *given,
                 struct source_options options)
{
    AUTO_SOURCE struct source *source = open_quietly(given, options);
    AUTO_VEC string_list rests = {0};
    if (!source)
        return;
    const struct model *model = &source->model;
    for (size_t i = 0; which == TENSOR_NAMES && i < model->tensors.count; i++)
        if (!add_rest(&rests, model->tensors.items[i].name, offers->typed))
            return;
    VEC_EACH (pair, &model->metadata.pairs) {
        bool is_tie = model_find_tied(model, pair->key);
        if (is_tie == (which == TENSOR_NAMES) && !add_rest(&rests, pair->key, offers->typed))
            return;
    }
    if (rests.count)
        offer_next_parts(offers, &rests);
}
